"""The tables of Global-MMLU, MSQA and rubric judging, for one run and for a comparison."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cqgen.report.document import Cell, Table, difference, score
from cqgen.report.tables import ranks
from cqgen.report.tables.evaluation import metric_names, statuses
from cqgen.report.wording import label, task_name

Found = Mapping[str, Any]

_SLICED = {
    "global-mmlu": ("accuracy", "cs_accuracy", "ca_accuracy"),
    "msqa": ("f", "co", "cga"),
    "rubric": ("fail_rate", "explicit_fail_rate", "implicit_fail_rate"),
}
_MEANINGS = {
    "global-mmlu": "CS is culturally sensitive and CA culturally agnostic. Chance is 0.25.",
    "msqa": "CO is correct, NA not attempted, IN incorrect. CGA is CO among attempts; F joins CO and CGA.",
    "rubric": "Lower is better. Overall questions count only in their own row.",
}
_DIMENSIONS = ("knowledge", "reasoning", "safety", "language", "helpfulness", "visual")


def describe(config: Found) -> str:
    """Describe the model, how it was asked and who judged it, on one line."""
    model = config["model"]
    if model is None:
        parts = [f"replies in {config['replies']}"]
    else:
        parts = [model["name"] + (f" + {model['adapter']}" if model.get("adapter") else "")]
    if "shots" in config:
        parts += [f"mode {config['mode']}", f"{config['shots']}-shot", f"{config['template']} template"]
    roles = ("judge", "second_judge", "arbiter", "drafter")
    return ", ".join(parts + [f"{label(role)} {config[role]['name']}" for role in roles if config.get(role)])


def tables(task: str, summary: Found) -> Iterator[Table]:
    """Yield the tables of one run of a companion benchmark, from its part of metrics.json."""
    name, spoken = task_name(task), ", ".join(summary["by"]["language"]) or "none scored"
    yield Table(
        name,
        ["metric", "score [95% interval]"],
        [[label(key), score(summary[key])] for key in metric_names(summary) if summary[key]],
        f"{summary['items']:,} items: {statuses(summary)}. Languages: {spoken}. "
        f"{_criteria(summary)}{_MEANINGS[task]}",
    )
    for field, parts in summary["by"].items():
        if len(parts) > 1:
            yield Table(
                f"{name} by {label(field)}",
                [label(field), "items", *map(label, _SLICED[task])],
                [[key, one["items"], *(score(one[m]) for m in _SLICED[task])] for key, one in parts.items()],
                detail=field != "language",
                fold="" if field == "language" else f"{name}: other slices",
            )
    yield from _details(summary)


def compared(task: str, comparison: Found) -> Iterator[Table]:
    """Yield what a comparison shows beside its paired differences."""
    runs = {run["name"]: run["metrics"][task] for run in comparison["runs"]}
    later = [entry[task] for entry in comparison["against_first"]]
    if len(runs) > 2 and (languages := later[0]["by"].get("language")):
        yield Table(
            f"{task_name(task)} {label(later[0]['headline'])} by language: every run",
            ["language", *runs],
            [
                [code, score(one["before"]), *(score(run["by"]["language"][code]["after"]) for run in later)]
                for code, one in languages.items()
            ],
            style="heat" if task == "rubric" else "plain",
        )
    if found := comparison[task].get("ranks"):
        yield from ranks.by_subset(found, list(runs))
    for name, summary in runs.items():
        for table in _details(summary):
            fold = f"{task_name(task)}: {name} by itself"
            yield replace(table, title=f"{table.title}: {name}", detail=True, fold=fold)


def _criteria(summary: Found) -> str:
    if not (counts := summary.get("criteria")):
        return ""
    return (
        f"{counts['scored']:,} criteria scored and {counts['unscored']:,} unscored; "
        f"{counts['undecided_prompts']:,} judged prompts have no verdict. "
    )


def _details(summary: Found) -> Iterator[Table]:
    yield from _global_mmlu(summary)
    yield from _msqa(summary)
    if "criteria" in summary:
        yield from _rubric(summary)


def _global_mmlu(summary: Found) -> Iterator[Table]:
    if spread := summary.get("across_languages"):
        yield Table(
            "Across languages",
            ["metric", "languages", "mean", "standard deviation"],
            [[label(key), one["languages"], one["mean"], one["sd"]] for key, one in spread.items()],
        )
    if (votes := summary.get("annotators")) and votes["questions"]:
        yield Table(
            "Agreement of the data set's annotators",
            ["votes on", "questions", "Krippendorff's alpha"],
            [["required knowledge", votes["questions"], votes["alpha"]]],
            detail=True,
        )


def _msqa(summary: Found) -> Iterator[Table]:
    if errors := summary.get("errors"):
        total = sum(count for _, count in errors)
        rows: list[list[Cell]] = [[label(kind), count, count / total] for kind, count in errors]
        yield Table(
            "Kinds of error", ["kind", "replies", "share"], rows, "As sorted by the judge.", style="bars"
        )
    if found := summary.get("calibration"):
        ece = "No ECE" if found["ece"] is None else f"ECE {found['ece']:.3f}"
        yield Table(
            "Calibration",
            ["stated confidence", "replies", "mean confidence", "CO"],
            [
                [
                    f"{one['from']:.0%}–{one['from'] + 0.1:.0%}",
                    one["items"],
                    one["confidence"],
                    score(one["accuracy"]),
                ]
                for one in found["bins"]
            ],
            f"{ece} over {found['items']:,} replies. Left out: {found['no_confidence']:,} with no clear "
            f"confidence, {found['unscored']:,} with no verdict.",
        )
    if found := summary.get("sampling"):
        yield Table(
            "Best and worst of N",
            ["N", "any right", "all right"],
            [[one["n"], score(one["best"]), score(one["worst"])] for one in found["curve"]],
            f"{found['items']:,} questions. Left out: {found['unscored']:,} with an unscored sample.",
        )
    if found := summary.get("retrieval"):
        both = found["co"] or {}
        yield Table(
            "Retrieval",
            ["metric", "without", "with passages", "difference", "p"],
            [["CO", score(both.get("before")), score(both.get("after")), *difference(both)]],
            f"{found['items']:,} questions. Left out: {found['unscored']:,} with no verdict on one side. "
            f"No passage matched {found['no_passage']:,}.",
        )


def _rubric(summary: Found) -> Iterator[Table]:
    dimensions: Sequence[str] = [name for name in _DIMENSIONS if summary[f"{name}_fail_rate"]]
    if dimensions:
        yield Table(
            "Fail rate by language and dimension",
            ["language variety", *dimensions],
            [
                [code, *(score(one[f"{name}_fail_rate"]) for name in dimensions)]
                for code, one in summary["by"]["language"].items()
            ],
            style="heat",
        )
    if swings := summary["swing"]:
        yield Table(
            "Fail rate from nation to region",
            ["language", "nation", "region", "swing"],
            [
                [code, score(one["nation"]), score(one["region"]), score(one["difference"], signed=True)]
                for code, one in swings.items()
            ],
            "The two sides are different prompts.",
        )
    if found := summary.get("judges"):
        yield Table(
            "The judges' agreement",
            ["between", "votes", "agreement", "Cohen's kappa", "sent to the arbiter"],
            [
                [
                    "the two judges",
                    found["both_voted"],
                    score(found["agreement"]),
                    found["kappa"],
                    found["arbitrated"],
                ]
            ],
        )
