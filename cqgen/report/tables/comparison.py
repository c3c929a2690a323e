"""The tables of a comparison."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cqgen.report.document import Cell, P, Table, difference, score
from cqgen.report.tables import companions, gaps, ranking, ranks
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


def is_before_and_after(runs: Sequence[Found]) -> bool:
    """Say whether a comparison's `runs` are one model without and with an adapter, or are called so.

    The stages of `cqgen run` are called so.
    """
    if (runs[0]["name"], runs[-1]["name"]) == ("before", "after"):
        return True
    first, last = (runs[at]["config"].get("model") or {} for at in (0, -1))
    same_base = all(first.get(key) == last.get(key) for key in ("name", "revision"))
    return len(runs) == 2 and same_base and not first.get("adapter") and bool(last.get("adapter"))


def title(comparison: Found) -> str:
    """Return the heading of a comparison's section."""
    if any(_is_leaderboard(task, comparison) for task in tasks_of(comparison)):
        return "Ranking"
    return "Before and after" if is_before_and_after(comparison["runs"]) else "Comparison"


def tables(task: str, comparison: Found) -> Iterator[Table]:
    """Yield a task's tables: the ranking's, or else those of the last run against the first."""
    summaries = {run["name"]: run["metrics"][task] for run in comparison["runs"]}
    found = comparison[task]
    ranked = _is_leaderboard(task, comparison)
    if ranked:
        yield from ranking.standings(task, found, summaries)
        yield ranking.metrics(task, found, _replies(summaries))
    else:
        yield from _last_against_first(task, comparison, summaries)
    names = list(dict.fromkeys(name for summary in summaries.values() for name in summary["controls"]))
    if names and task not in COMPANIONS:
        yield _controls(task, summaries, names)
    yield from gaps.tables(task, summaries)
    first, *_, last = summaries
    main = "language" if task in COMPANIONS else "category"
    for field in found["by"]:
        if ranked and field == main and task in COMPANIONS and not comparison["arms"]:
            continue  # The companions' own table has every run by language.
        table = ranking.by_slice(task, found, field) if ranked else _slices(task, found, field, first, last)
        yield table if field == main else replace(table, detail=True, fold=f"{task_name(task)}: other slices")
    yield from matrices(task, summaries if ranked else {name: summaries[name] for name in (first, last)})
    if "other_benchmark" in found:
        yield ranks.against_other(task, found["other_benchmark"], list(summaries))
    if task in COMPANIONS:
        yield from companions.compared(task, comparison)


def _is_leaderboard(task: str, comparison: Found) -> bool:
    several = len(comparison["runs"]) > 2 and not is_before_and_after(comparison["runs"])
    return bool(comparison[task].get("ranking") and (several or comparison["arms"]))


def _replies(summaries: Mapping[str, Found]) -> str:
    return " ".join(f"{name}: {statuses(summary)}." for name, summary in summaries.items())


def _last_against_first(task: str, comparison: Found, summaries: Mapping[str, Found]) -> Iterator[Table]:
    first, *_, last = summaries
    found = comparison[task]
    metrics = [name for name in metric_names(summaries[first]) if found[name] or task not in COMPANIONS]
    yield Table(
        label(task),
        ["metric", first, last, "difference", "p", *chances(summaries[last])],
        [
            [metric_label(name), *before_and_after(found[name]), *chance_cells(summaries[last], name)]
            for name in metrics
        ],
        f"{found['items']:,} paired items, with 95% intervals. {_replies(summaries)}",
    )
    if len(summaries) > 2 and found["items"]:
        yield _each_run(task, first, comparison["against_first"])
        if found.get("ranking"):
            yield from ranking.standings(task, found, summaries)
    if found["items"] and task not in ANY_REPLY_COUNTS:
        yield _gain(task, found, None if is_before_and_after(comparison["runs"]) else (first, last))


def _slices(task: str, found: Found, field: str, first: str, last: str) -> Table:
    return Table(
        f"{task_name(task)} {label(found['headline'])} by {label(field)}",
        [f"{label(field)} (items)", first, last, "difference", "p*"],
        [
            [f"{name} ({part['items']:,})", *before_and_after(part, "p_adjusted")]
            for name, part in found["by"][field].items()
        ],
        "p* is corrected for all of the task's slices (Holm). The intervals are not.",
    )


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


def _gain(task: str, found: Found, names: tuple[str, str] | None) -> Table:
    gain = found["gain"]
    caption = (
        f"{gain['fixed']:,} items fixed and {gain['broken']:,} broken. {gain['became_readable']:,} replies "
        f"became readable and {gain['became_unreadable']:,} unreadable."
    )
    if names:
        caption = (
            f"{names[1]} scores higher on {gain['fixed']:,} items, and {names[0]} on {gain['broken']:,}. "
            f"{gain['became_readable']:,} replies are readable in {names[1]} alone, and "
            f"{gain['became_unreadable']:,} in {names[0]} alone."
        )
    return Table(
        f"{task_name(task)}: where the difference comes from",
        ["part", label(found["headline"]), "p"],
        [
            ["replies that were unreadable or asked again", *difference(gain["format"])],
            ["answers that were readable both times", *difference(gain["answers"])],
        ],
        caption,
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
