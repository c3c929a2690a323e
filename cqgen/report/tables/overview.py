"""An experiment in a few lines: what it wrote, and each model before and after training."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cqgen.report.document import Cell, Table, score
from cqgen.report.tables.comparison import tasks_of
from cqgen.report.wording import label, task_name
from cqgen.store.storage import read_json

_CONTROLS = ("no_story", "wrong_story")


def comparisons(experiment: Path) -> list[dict[str, Any]]:
    """Read the finished comparisons: the reader's, then the language model's."""
    paths = (home / "compare" / "comparison.json" for home in (experiment / "reader", experiment))
    return [read_json(path) for path in paths if path.is_file()]


def what_was_made(experiment: Path) -> list[str]:
    """Return one sentence on the new stories; none if the experiment has written none."""
    if not (path := experiment / "generate" / "metrics.json").is_file():
        return []
    made = read_json(path)["generate"]
    planned, written = made["funnel"][0]["values"], made["stories"]["written"]
    return [f"{written} new stories kept {made['labels']} of their {planned} planned labels."]


def tables(experiment: Path) -> Iterator[Table]:
    """Yield one table a model and task: the headline score and its controls."""
    for comparison in comparisons(experiment):
        first, *_, last = comparison["runs"]
        model = first["config"]["model"]["name"].rpartition("/")[2]
        for task in tasks_of(comparison):
            headline, found = comparison[task]["headline"], comparison[task]
            controls = [run["metrics"][task]["controls"] for run in (first, last)]
            chance = _point(controls[0].get("chance", {}).get(headline))
            before, after, gain = (
                (found[headline] or {}).get(key) for key in ("before", "after", "difference")
            )
            rows: list[list[Cell]] = [
                [
                    f"{task_name(task)} {label(headline)}",
                    chance,
                    _point(before),
                    _point(after),
                    score(gain, True),
                ]
            ]
            rows += [
                [label(name), chance, *(_point(own[name][headline]) for own in controls), ""]
                for name in _CONTROLS
                if all(name in own for own in controls)
            ]
            title = f"{model} on {first['config']['stories']}, {found['items']:,} items"
            yield Table(title, ["", "chance", "before", "after", "gain [95% interval]"], rows)


def _point(estimate: dict[str, Any] | None) -> float | None:
    return float(estimate["value"]) if estimate else None
