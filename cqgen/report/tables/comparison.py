"""The tables of a comparison."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cqgen.report.document import Cell, P, Table, difference, score
from cqgen.report.tables import companions, gaps, ranks
from cqgen.report.tables.evaluation import (
    CONTROLS_CAPTION,
    chance_cells,
    chances,
    matrices,
    metric_label,
    metric_names,
    statuses,
)
from cqgen.report.wording import ANY_REPLY_COUNTS, COMPANIONS, label, task_name

Found = Mapping[str, Any]


def tasks_of(comparison: Found) -> list[str]:
    return [key for key in comparison["against_first"][-1] if key != "run"]


def tables(task: str, comparison: Found) -> Iterator[Table]:
    summaries = {run["name"]: run["metrics"][task] for run in comparison["runs"]}
    first, *_, last = summaries
    found = comparison[task]
    replies = " ".join(f"{name}: {statuses(summary)}." for name, summary in summaries.items())
    companion = task in COMPANIONS
    metrics = [name for name in metric_names(summaries[first]) if found[name] or not companion]
    yield Table(
        label(task),
        ["metric", first, last, "difference", "p", *chances(summaries[last])],
        [
            [metric_label(name), *before_and_after(found[name]), *chance_cells(summaries[last], name)]
            for name in metrics
        ],
        f"{found['items']:,} paired items, with 95% intervals. {replies}",
    )
    if len(summaries) > 2 and found["items"]:
        yield _each_run(task, first, comparison["against_first"])
    if found["items"] and task not in ANY_REPLY_COUNTS:
        yield _gain(task, found)
    names = list(dict.fromkeys(name for summary in summaries.values() for name in summary["controls"]))
    if names and not companion:
        yield _controls(task, summaries, names)
    yield from gaps.tables(task, summaries)
    main = "language" if companion else "category"
    for field, parts in found["by"].items():
        yield Table(
            f"{task_name(task)} {label(found['headline'])} by {label(field)}",
            [f"{label(field)} (items)", first, last, "difference", "p*"],
            [
                [f"{name} ({part['items']:,})", *before_and_after(part, "p_adjusted")]
                for name, part in parts.items()
            ],
            "p* is corrected for all of the task's slices (Holm). The intervals are not.",
            detail=field != main,
            fold="" if field == main else f"{task_name(task)}: other slices",
        )
    yield from matrices(task, {name: summaries[name] for name in (first, last)})
    if "other_benchmark" in found:
        yield ranks.against_other(task, found["other_benchmark"], list(summaries))
    if companion:
        yield from companions.compared(task, comparison)


def before_and_after(found: Found | None, p: str = "p") -> list[Cell]:
    return [score(found and found["before"]), score(found and found["after"]), *difference(found, p)]


def _each_run(task: str, first: str, against: Sequence[Found]) -> Table:
    headline = against[0][task]["headline"]
    rows: list[list[Cell]] = [[first, score(against[0][task][headline]["before"]), None, None, None]]
    for entry in against:
        found = entry[task][headline]
        rows.append([entry["run"], score(found["after"]), *difference(found), P(found["p_adjusted"])])
    return Table(
        f"{task_name(task)}: each run against {first}",
        ["run", label(headline), "difference", "p", "p*"],
        rows,
        f"p* is corrected for {len(against)} comparisons (Holm).",
    )


def _gain(task: str, found: Found) -> Table:
    gain = found["gain"]
    return Table(
        f"{task_name(task)}: where the difference comes from",
        ["part", label(found["headline"]), "p"],
        [
            ["replies that were unreadable or asked again", *difference(gain["format"])],
            ["answers that were readable both times", *difference(gain["answers"])],
        ],
        f"{gain['fixed']:,} items fixed and {gain['broken']:,} broken. {gain['became_readable']:,} replies "
        f"became readable and {gain['became_unreadable']:,} unreadable.",
    )


def _controls(task: str, summaries: Mapping[str, Found], names: Sequence[str]) -> Table:
    headline = next(iter(summaries.values()))["headline"]
    rows: list[list[Cell]] = [["right story", *(score(summary[headline]) for summary in summaries.values())]]
    rows += [
        [
            label(name),
            *(score(summary["controls"].get(name, {}).get(headline)) for summary in summaries.values()),
        ]
        for name in names
    ]
    captions = ["A gain that also shows with no story, or the wrong one, is not reading."] * (
        "no_story" in names
    )
    captions += [CONTROLS_CAPTION] * ("commonest" in names)
    return Table(
        f"{task_name(task)} controls: {label(headline)}", ["control", *summaries], rows, " ".join(captions)
    )
