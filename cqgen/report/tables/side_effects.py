"""An experiment's companion benchmarks, set beside its own tasks."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from cqgen.report.document import Cell, Table
from cqgen.report.tables.comparison import before_and_after, tasks_of
from cqgen.report.tables.evaluation import metric_label
from cqgen.report.wording import label
from cqgen.store.runs import read_manifest
from cqgen.store.storage import read_json


def folders_for(experiment: Path, tasks: Sequence[str]) -> list[Path]:
    """Return each companion benchmark's folder in an experiment. A repeated task gets a number."""
    repeats = [tasks[:at].count(task) for at, task in enumerate(tasks)]
    names = [f"{task}-{n + 1}" if n else task for task, n in zip(tasks, repeats, strict=True)]
    return [experiment / "side-effects" / name for name in names]


def compared(experiment: Path) -> list[Path]:
    """Return the folders of the finished comparisons of the side effects that the config lists now."""
    tasks = [entry["task"] for entry in read_manifest(experiment).config.get("side_effects", ())]
    folders = (folder / "compare" for folder in folders_for(experiment, tasks))
    return [folder for folder in folders if (folder / "comparison.json").is_file()]


def overview(experiment: Path) -> Iterator[Table]:
    """Yield one table of every task and side effect, before and after, if there are side effects."""
    if not (others := compared(experiment)):
        return
    rows: list[list[Cell]] = []
    for folder in (experiment / "compare", *others):
        if not (path := folder / "comparison.json").is_file():
            continue
        comparison = read_json(path)
        for task in tasks_of(comparison):
            found = comparison[task]
            name = label(folder.parent.name) if folder in others else task.upper()
            title = f"{name} {metric_label(found['headline'])} ({found['items']:,})"
            rows.append([title, *before_and_after(found[found["headline"]])])
    yield Table(
        "The result and its side effects",
        ["benchmark (items)", "before", "after", "difference", "p"],
        rows,
        "Each p stands by itself. ↓ marks a score for which lower is better.",
    )
