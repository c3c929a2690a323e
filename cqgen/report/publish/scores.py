"""The scores that figures show, in one shape for an evaluation and for a comparison."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from cqgen.models.spec import READER, ModelSpec
from cqgen.report.document import Interval, Section, score
from cqgen.report.tables.comparison import is_before_and_after, tasks_of
from cqgen.report.tables.evaluation import metric_label
from cqgen.report.wording import label, task_name
from cqgen.store.runs import read_manifest
from cqgen.store.storage import read_json

Found = Mapping[str, Any]
ASKED_CONTROLS = ("no_story", "wrong_story")
_FIELDS = ("category", "language")


@dataclass(frozen=True)
class Entry:
    """A run, or an arm of several seeds."""

    name: str
    score: Interval | None
    controls: Mapping[str, Interval | None]
    """What the same model scores with no story and with the wrong one."""
    by: Mapping[str, Mapping[str, Interval | None]] = field(default_factory=dict)
    """For each field, the score of each of its values."""
    seeds: tuple["Entry", ...] = ()


@dataclass(frozen=True)
class Scores:
    task: str
    axis: str
    entries: list[Entry]
    baselines: dict[str, float]
    """Chance, and what else needs no model."""
    items: dict[str, dict[str, int]]
    """The size of each slice, for category and language where they vary."""


def scores_of(section: Section) -> Iterator[Scores]:
    """Yield the headline scores of each task of an evaluation or a comparison. Other sections have none."""
    if section.kind == "eval" and (path := section.folder / "metrics.json").is_file():
        name = _model_name(read_manifest(section.folder).config)
        for task, summary in read_json(path).items():
            headline = summary["headline"]
            by = _slices(summary["by"], headline)
            entry = Entry(name, score(summary[headline]), _asked(summary), by)
            yield _scores(task, summary, [entry], summary["by"])
    elif section.kind == "compare" and (path := section.folder / "comparison.json").is_file():
        comparison = read_json(path)
        for task in tasks_of(comparison):
            summaries = {run["name"]: run["metrics"][task] for run in comparison["runs"]}
            in_order = is_before_and_after(comparison["runs"]) and not comparison.get("arms")
            if comparison[task].get("ranking") and not in_order:
                entries = [_ranked(entry, summaries) for entry in comparison[task]["ranking"]]
            else:
                entries = list(_as_given(task, comparison, summaries))
            yield _scores(task, next(iter(summaries.values())), entries, comparison[task]["by"])


def _model_name(config: Found) -> str:
    if not (spec := config["model"]):
        return str(config["replies"])
    if spec["name"] == READER:
        return READER
    name = ModelSpec.model_construct(name=spec["name"]).target.rstrip("/").rpartition("/")[2]
    return name + " + adapter" * bool(spec["adapter"])


def _scores(task: str, summary: Found, entries: list[Entry], by: Found) -> Scores:
    headline = summary["headline"]
    baselines = {
        label(name): control[headline]["value"]
        for name, control in summary["controls"].items()
        if name not in ASKED_CONTROLS and control.get(headline)
    }
    items = {
        name: {value: part["items"] for value, part in by[name].items()}
        for name in _FIELDS
        if len(by.get(name, ())) > 1
    }
    return Scores(task, f"{task_name(task)} {metric_label(headline)}", entries, baselines, items)


def _asked(summary: Found) -> dict[str, Interval | None]:
    controls = summary["controls"]
    return {name: score(controls[name][summary["headline"]]) for name in ASKED_CONTROLS if name in controls}


def _slices(by: Found, key: str) -> dict[str, dict[str, Interval | None]]:
    return {name: {value: score(one.get(key)) for value, one in parts.items()} for name, parts in by.items()}


def _ranked(entry: Found, summaries: Mapping[str, Found]) -> Entry:
    by = {name: {value: score(one) for value, one in parts.items()} for name, parts in entry["by"].items()}
    if "seeds" not in entry:
        return Entry(entry["run"], score(entry["score"]), _asked(summaries[entry["run"]]), by)
    seeds = tuple(Entry(name, score(own), _asked(summaries[name])) for name, own in entry["seeds"].items())
    return Entry(f"{entry['run']} ({len(seeds)} seeds)", score(entry["score"]), {}, by, seeds)


def _as_given(task: str, comparison: Found, summaries: Mapping[str, Found]) -> Iterator[Entry]:
    """Yield the runs in their order, scored on the paired items as in the tables."""
    later = [entry[task] for entry in comparison["against_first"]]
    sides = [(later[0], "before"), *((found, "after") for found in later)]
    for (name, summary), (found, side) in zip(summaries.items(), sides, strict=True):
        overall = (found[found["headline"]] or {}).get(side)
        yield Entry(name, score(overall), _asked(summary), _slices(found["by"], side))
