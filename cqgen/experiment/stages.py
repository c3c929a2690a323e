"""The stages of `cqgen run`, in order. Each has a run folder of its own, and resumes by itself."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from cqgen.console import note
from cqgen.eval.answers import PREDICTIONS, UNJUDGED
from cqgen.eval.benchmarks.companion_settings import CompanionSettings
from cqgen.eval.benchmarks.rubric.benchmark import RUBRIC
from cqgen.eval.results.compare import compare
from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.eval.waiting import run_all
from cqgen.experiment import preflight
from cqgen.experiment.order import in_order
from cqgen.experiment.settings import ExperimentSettings, Stages, stages_of
from cqgen.generate.pipeline import generate
from cqgen.report.render.html import write_report
from cqgen.report.tables.side_effects import folders_for
from cqgen.store.runs import open_run
from cqgen.store.storage import read_rows
from cqgen.train.distill import distill
from cqgen.train.grpo import train_grpo
from cqgen.train.settings import GrpoSettings
from cqgen.train.sft import train_sft

S = TypeVar("S", EvalSettings, CompanionSettings, GrpoSettings)


def run_experiment(settings: ExperimentSettings, out: Path) -> dict[str, Any]:
    """Run or resume every stage in `out`, and return the content of compare/comparison.json."""
    stages = stages_of(settings, out)
    preflight.check_inputs(stages, out)
    with open_run(out, "experiment", settings, {}) as run:
        run.manifest.notes = [*_subsets(stages), *settings.notes]
        preflight.check_stages(in_order(stages, settings.evaluate_sft), out)
        if stages.generate:
            with _stage("generate"):
                generate(stages.generate, out / "generate")
        if stages.reader:
            _before_and_after(stages.reader, out / "reader", False, "reader: ")
        comparison, adapter = _before_and_after(stages, out, settings.evaluate_sft)
        # These come last, so that a batch judge holds up no training.
        folders = folders_for(out, [benchmark.task for benchmark in stages.side_effects])
        run_all(
            partial(_side_effect, benchmark, adapter, folder)
            for benchmark, folder in zip(stages.side_effects, folders, strict=True)
        )
    write_report(out)
    return comparison


def _before_and_after(
    stages: Stages, out: Path, evaluate_sft: bool, of: str = ""
) -> tuple[dict[str, Any], Path | None]:
    """Evaluate, train and evaluate again. Returns the comparison and the final adapter."""
    evaluations = [_evaluate(stages.eval, out / "before", of)]
    if stages.distill:
        with _stage(f"{of}distill"):
            distill(stages.distill, out / "distill")
    adapter = stages.eval.model.adapter
    if stages.sft:
        with _stage(f"{of}sft"):
            adapter = train_sft(stages.sft, out / "sft")
        if stages.grpo and evaluate_sft:
            evaluations.append(_evaluate(_adapted(stages.eval, adapter), out / "after-sft", of))
    if stages.grpo:
        with _stage(f"{of}grpo"):
            adapter = train_grpo(_adapted(stages.grpo, adapter), out / "grpo")
    evaluations.append(_evaluate(_adapted(stages.eval, adapter), out / "after", of))
    return compare(evaluations, out / "compare"), adapter


def _side_effect(settings: CompanionSettings, adapter: Path | None, folder: Path) -> None:
    before, after = folder / "before", folder / "after"

    def with_adapter() -> None:
        # Both sides are judged by the criteria that the first drafts, so this one waits for those.
        if any(any(read_rows(before / name)) for name in (UNJUDGED, PREDICTIONS)):
            drafted = {"source": str(before / RUBRIC)} if (before / RUBRIC).is_file() else {}
            _evaluate(_adapted(settings, adapter).model_copy(update=drafted), after, f"{folder.name}: ")

    run_all([lambda: _evaluate(settings, before, f"{folder.name}: "), with_adapter])
    compare([before, after], folder / "compare")


def _subsets(stages: Stages) -> list[str]:
    limited = {"distill": stages.distill, "sft": stages.sft, "grpo": stages.grpo, "eval": stages.eval}
    if stages.reader:
        limited |= {"reader.sft": stages.reader.sft, "reader.eval": stages.reader.eval}
    sizes = [f"{name} {stage.limit}" for name, stage in limited.items() if stage and stage.limit]
    if not sizes:
        return []
    return [f"Some stages use a seeded subset, of at most this many stories: {', '.join(sizes)}."]


def _adapted(settings: S, adapter: Path | None) -> S:
    assert settings.model
    return settings.model_copy(update={"model": settings.model.model_copy(update={"adapter": adapter})})


def _evaluate(settings: EvalSettings | CompanionSettings, out: Path, of: str = "") -> Path:
    with _stage(of + out.name):
        evaluate(settings, out)
    return out


@contextmanager
def _stage(name: str) -> Iterator[None]:
    note(f"\n== {name}")
    started = time.monotonic()
    yield
    note(f"{name} took {time.monotonic() - started:.0f} s")
