"""The tables of one evaluation."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cqgen.domain.records import NOT_SHOWN
from cqgen.models.spec import READER, READER_ADAPTER, model_can
from cqgen.report.document import Cell, Table, difference, score
from cqgen.report.tables import gaps
from cqgen.report.wording import label
from cqgen.tasks import TASKS, task_class

Summary = Mapping[str, Any]

CONTROLS_CAPTION = "The commonest option is picked with this set's labels in hand, so it runs a little high."
_OPEN_MATRICES = 2
_UNNAMED_SWITCHES = ("controls", "every_order", "ask_again")
"""These have tables or counts of their own. Every other switch that is on is named beside the model."""
_OF_THE_PAPER = {"distractors": "distractors", "vs_formula": "VS formula"}
_ORDERS = {"f1": "F1, mean of both", "both_right": "right in both", "same_answer": "same answer in both"}


def describe(config: Mapping[str, Any]) -> str:
    """Describe the model and how it was asked, on one line."""
    model = config["model"]
    tasks = [task_class(name) for name in config["tasks"] if name in TASKS]
    adapter = Path(model["adapter"]) if model.get("adapter") else None
    built_in = model["name"] == READER and adapter and adapter.name == READER_ADAPTER.name
    parts = [model["name"] + (f" + {adapter}" if adapter and not built_in else "")]
    parts.append(f"mode {config['mode']}")
    if model_can(model, "judge_entailment"):
        parts.pop()
    elif config["mode"] == "score" and not all(task.has_labels for task in tasks):
        direct = " and ".join(name.upper() for name in TASKS if not task_class(name).has_labels)
        parts[-1] += f" (direct for {direct})"
    parts += [f"{config['shots']}-shot"] if config.get("shots") else []
    parts += [label(key) for key, value in config.items() if value is True and key not in _UNNAMED_SWITCHES]
    parts += [f"the paper's {name}" for key, name in _OF_THE_PAPER.items() if config.get(key) == "paper"]
    parts += [f"judge {config['judge']['name']}"] if any(task.needs_judge for task in tasks) else []
    return ", ".join(parts)


def metric_names(summary: Summary) -> list[str]:
    """Return the keys that hold an estimate, or None for want of items."""
    return [
        key for key, entry in summary.items() if entry is None or (isinstance(entry, dict) and "low" in entry)
    ]


def metric_label(name: str) -> str:
    return label(name) + " ↓" * name.endswith(("ordinal_distance", "fail_rate"))


def statuses(summary: Summary) -> str:
    counts = ", ".join(f"{count:,} {label(name)}" for name, count in summary["status"].items() if count)
    return counts + (f" ({summary['asked_again']:,} asked again)" if summary.get("asked_again") else "")


def chances(summary: Summary) -> dict[str, Mapping[str, Any]]:
    """Return what each metric gives without reading, under its column's title. Some tasks have none."""
    controls = summary["controls"]
    return {label(name): controls[name] for name in ("chance", "vague_value") if name in controls}


def chance_cells(summary: Summary, metric: str) -> list[Cell]:
    return [own[metric]["value"] if own.get(metric) else None for own in chances(summary).values()]


def tables(task: str, summary: Summary) -> Iterator[Table]:
    twins = f" {summary['twins']:,} statements differ between twins." if "twins" in summary else ""
    yield Table(
        label(task),
        ["metric", "score [95% interval]", *chances(summary)],
        [
            [metric_label(name), score(summary[name]), *chance_cells(summary, name)]
            for name in metric_names(summary)
        ],
        f"{summary['items']:,} items: {statuses(summary)}. Intervals resample {summary['clusters']:,} pairs "
        f"or single stories.{twins}",
    )
    if summary["controls"]:
        yield _controls(task, summary)
    yield from gaps.tables(task, {"": summary})
    if "orders" in summary:
        rows: list[list[Cell]] = [[name, score(summary["orders"][key])] for key, name in _ORDERS.items()]
        yield Table(
            f"{task.upper()} with each scale both ways round", ["metric", "score [95% interval]"], rows
        )
    headline = summary["headline"]
    for field, parts in summary["by"].items():
        if len(parts) > 1:
            yield Table(
                f"{task.upper()} by {label(field)}",
                [label(field), "items", label(headline)],
                [[name, part["items"], score(part[headline])] for name, part in parts.items()],
                detail=field != "category",
                fold="" if field == "category" else f"{task.upper()}: other slices",
            )
    yield from matrices(task, {"": summary})


def matrices(task: str, runs: Mapping[str, Summary]) -> Iterator[Table]:
    """Yield each scale's confusion matrix, for each named run in turn."""
    by_run = {
        name: {tuple(m["options"]): m["counts"] for m in s.get("confusion", ())} for name, s in runs.items()
    }
    scales = dict.fromkeys(options for counts in by_run.values() for options in counts)
    for number, options in enumerate(scales):
        last = options[-2] if options[-1] == NOT_SHOWN else options[-1]
        for name, counts in by_run.items():
            if options in counts:
                yield Table(
                    f"{task.upper()} confusion{', ' if name else ''}{name}: {options[0]} … {last}",
                    ["gold \\ answer", *options, "no answer"],
                    [[gold, *row] for gold, row in zip(options, counts[options], strict=True)],
                    detail=True,
                    style="matrix",
                    fold="" if number < _OPEN_MATRICES else f"{task.upper()}: confusion on the other scales",
                )


def _controls(task: str, summary: Summary) -> Table:
    headline, controls = summary["headline"], summary["controls"]
    asked = any("lead" in control for control in controls.values())
    rows: list[list[Cell]] = [
        [label(name), score(control[headline]), *(difference(control.get("lead")) if asked else ())]
        for name, control in controls.items()
    ]
    captions = [CONTROLS_CAPTION] if "commonest" in controls else []
    captions += [
        f"{label(name).capitalize()}: {statuses(control)}."
        for name, control in controls.items()
        if "status" in control and (control["status"]["ok"] < control["items"] or control.get("asked_again"))
    ]
    captions += [] if asked else ["--controls also asks with no story and with the wrong story."]
    columns = ["control", label(headline), *(["the right story adds", "p"] if asked else [])]
    return Table(f"{task.upper()} controls", columns, rows, " ".join(captions))
