"""From a run folder of any kind to the sections of its report."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cqgen.errors import InputError
from cqgen.report import losses, training
from cqgen.report.document import Section
from cqgen.report.tables import companions, comparison, evaluation, overview, side_effects, stages
from cqgen.report.tables.paper import PAPER
from cqgen.report.wording import COMPANIONS, label
from cqgen.store.runs import MANIFEST, Manifest, read_manifest
from cqgen.store.storage import read_json

_TITLES = {
    "experiment": "Experiment",
    "compare": "Comparison",
    "eval": "Evaluation",
    "generate": "Generation",
    "check": "Checks",
    "calibrate": "Calibration",
    "distill": "Distillation",
    "sft": "Supervised training",
    "grpo": "GRPO",
    "infer": "Attitudes",
}
_EVALUATIONS = ("before", "after-sft", "after")
_STAGES = ("generate", "calibrate", "distill", "sft", "grpo")


def sections_of(folder: Path) -> list[Section]:
    """The folder's own section, then one for each stage of an experiment, results first."""
    sections = [_section(folder)]
    if sections[0].kind == "experiment":
        others = side_effects.compared(folder)
        for stage in _stages(folder, others):
            section = _section(stage)
            if stage in others:
                section.title = f"Side effect: {label(stage.parent.name)}"
            if stage.parent == folder / "reader":
                section.title = f"Reader: {section.title.lower()}"
            section.title += f": {stage.name}" if section.kind == "eval" else ""
            section.notes = [note for note in section.notes if note not in sections[0].notes]
            sections.append(section)
        sections[0].facts += overview.what_was_made(folder)
        sections[0].tables += [*side_effects.overview(folder), *overview.tables(folder)]
    results = [
        section
        for section in sections
        if section.kind in ("eval", "compare")
        and section.tables
        and (section.folder / "stories.jsonl").is_file()
    ]
    if results:
        results[-1].tables.append(PAPER)
    for section in sections:
        section.tables += stages.usage(read_manifest(section.folder))
    return sections


def _stages(folder: Path, others: Sequence[Path]) -> Iterator[Path]:
    homes = [folder / "reader", folder]
    # A comparison repeats all that its evaluations say.
    results = [
        home / name
        for home in homes
        for name in (["compare"] if (home / "compare" / "comparison.json").is_file() else _EVALUATIONS)
    ]
    stages = [*results, *others, *(folder / name for name in _STAGES), folder / "reader" / "sft"]
    return (stage for stage in stages if (stage / MANIFEST).is_file())


def _section(folder: Path) -> Section:
    manifest = read_manifest(folder)
    section = Section(
        _TITLES.get(manifest.kind, manifest.kind), folder, manifest.kind, notes=[*manifest.notes]
    )
    curves = training.read_curves(folder)
    # GRPO stops for good when its rewards never differ, and leaves the cause in this file.
    if (stopped := folder / "no-signal.txt").is_file():
        section.notes.insert(0, stopped.read_text(encoding="utf-8").strip())
    elif manifest.status != "complete" and not curves.diverged:
        section.notes.insert(
            0, f"This run is unfinished (status: {manifest.status}). Its command resumes it."
        )
    path = folder / ("comparison.json" if manifest.kind == "compare" else "metrics.json")
    results = {}
    if path.is_file():
        try:
            _fill(section, manifest, results := read_json(path))
        except (KeyError, TypeError, AttributeError, IndexError) as error:
            raise InputError(
                f"{path} is not as cqgen writes it ({error!r}). Repeat the command that made the run."
            ) from error
    section.verdicts += training.verdicts(manifest.kind, curves, results.get(manifest.kind, {}))
    return section


def _source(config: dict[str, Any]) -> str:
    return f"Source: {config['source']}" if "task" in config else f"Stories: {config['stories']}"


def _describe(config: dict[str, Any]) -> str:
    return companions.describe(config) if "task" in config else evaluation.describe(config)


def _fill(section: Section, manifest: Manifest, results: dict[str, Any]) -> None:
    if manifest.kind == "eval":
        section.facts = [_source(manifest.config), f"Model: {_describe(manifest.config)}"]
        for task, found in results.items():
            section.tables += (companions.tables if task in COMPANIONS else evaluation.tables)(task, found)
    elif manifest.kind == "compare":
        section.title = comparison.title(results)
        section.facts = [_source(results["runs"][0]["config"])]
        section.facts += [f"{run['name']}: {_describe(run['config'])}" for run in results["runs"]]
        for task in comparison.tasks_of(results):
            section.verdicts.append(results[task]["verdict"])
            section.tables += comparison.tables(task, results)
    elif manifest.kind in stages.TABLES:
        metrics = results[manifest.kind]
        section.facts = [
            f"{role.capitalize()}: {m['model']}" for role, m in manifest.models.items() if "model" in m
        ]
        section.tables = list(stages.TABLES[manifest.kind](metrics))
        if too_small := metrics.get("shortcuts", {}).get("too_small"):
            section.facts.append(too_small)
        # While a run grows, its metrics are those of its earlier size.
        if "funnel" in metrics and manifest.status == "complete":
            section.verdicts.append(losses.headline(manifest.kind, metrics, section.folder))
        if manifest.kind in ("generate", "check") and not metrics.get("calibration"):
            section.notes += [] if any("uncalibrated" in n for n in section.notes) else [stages.UNCALIBRATED]
