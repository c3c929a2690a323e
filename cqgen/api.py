"""The public Python API. Everything else in the package is internal, and may change between releases.

Each job takes its command's settings and a run folder, resumes like the command, and returns its results.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cqgen.data.stories import load_stories
from cqgen.data.surveys import load_statements
from cqgen.domain.records import Statement, Story, Turn, Value
from cqgen.errors import CqgenError, InputError, WaitingForBatch
from cqgen.eval import runner
from cqgen.eval.benchmarks.companion_settings import GlobalMmluSettings, MsqaSettings, RubricSettings
from cqgen.eval.export.items import grade_reply, metrics_of, reward
from cqgen.eval.results import compare as _compare
from cqgen.eval.results import leaderboard as _leaderboard
from cqgen.eval.settings import EvalSettings
from cqgen.experiment.settings import ExperimentSettings, read_config
from cqgen.experiment.stages import run_experiment
from cqgen.generate import check as _check
from cqgen.generate import pipeline
from cqgen.generate.calibration import calibrate as _calibrate
from cqgen.generate.settings import CalibrateSettings, CheckSettings, GenerateSettings
from cqgen.infer import runner as _infer
from cqgen.infer.settings import InferSettings
from cqgen.models import ModelSpec
from cqgen.models.scale_out.settings import RaySettings
from cqgen.report.render import export as _export
from cqgen.report.render.pages import write_page
from cqgen.review import apply as _apply
from cqgen.review.rule import Rule as _Rule
from cqgen.train import distill as _distill
from cqgen.train import grpo, sft
from cqgen.train.settings import DistillSettings, GrpoSettings, SftSettings

__all__ = [
    "CalibrateSettings",
    "CheckSettings",
    "CqgenError",
    "DistillSettings",
    "EvalSettings",
    "GenerateSettings",
    "GlobalMmluSettings",
    "GrpoSettings",
    "InferSettings",
    "InputError",
    "ModelSpec",
    "MsqaSettings",
    "RaySettings",
    "RubricSettings",
    "SftSettings",
    "Statement",
    "Story",
    "Turn",
    "Value",
    "WaitingForBatch",
    "apply_review",
    "calibrate",
    "check",
    "compare",
    "distill",
    "evaluate",
    "generate",
    "grade_reply",
    "infer",
    "leaderboard",
    "load_statements",
    "load_stories",
    "metrics_of",
    "report",
    "reward",
    "run",
    "train_grpo",
    "train_sft",
]


def run(config: str | Path, out: str | Path) -> dict[str, Any]:
    """Run a whole experiment from a YAML file or a built-in config's name. Returns the comparison."""
    return run_experiment(ExperimentSettings.parse(read_config(config), str(config)), Path(out))


def generate(settings: GenerateSettings, out: str | Path) -> dict[str, Any]:
    """Write and check stories. Returns the content of metrics.json."""
    return pipeline.generate(settings, Path(out))


def check(settings: CheckSettings, out: str | Path) -> dict[str, Any]:
    """Run the checks on any stories. Returns the content of metrics.json."""
    return _check.check(settings, Path(out))


def calibrate(settings: CalibrateSettings, out: str | Path) -> dict[str, Any]:
    """Measure a checker's error rates. Returns the content of metrics.json."""
    return _calibrate.calibrate(settings, Path(out))


def evaluate(
    settings: EvalSettings | GlobalMmluSettings | MsqaSettings | RubricSettings, out: str | Path
) -> dict[str, Any]:
    """Score a model. Returns the content of metrics.json."""
    return runner.evaluate(settings, Path(out))


def leaderboard(
    settings: Sequence[EvalSettings | GlobalMmluSettings | MsqaSettings | RubricSettings],
    out: str | Path,
    *,
    names: Sequence[str] | None = None,
    arms: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, Any]:
    """Evaluate each of `settings` in turn, and rank them. Returns the content of comparison.json.

    `names` and `arms` are as in `compare`. If a model fails or waits, the rest are compared before it raises.
    """
    return _leaderboard.leaderboard(_leaderboard.board_of(settings, names, arms), Path(out))


def compare(
    runs: Sequence[str | Path],
    out: str | Path,
    *,
    names: Sequence[str] | None = None,
    arms: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, Any]:
    """Rank evaluations of the same items, any baseline first. Returns the content of comparison.json.

    `names` has one for each run. `arms` maps a name to those of runs that are training seeds of one recipe.
    """
    return _compare.compare([Path(folder) for folder in runs], Path(out), names=names, arms=arms)


def distill(settings: DistillSettings, out: str | Path) -> dict[str, Any]:
    """Collect a teacher's traces. Returns the content of metrics.json."""
    return _distill.distill(settings, Path(out))


def train_sft(settings: SftSettings, out: str | Path) -> Path:
    """Train a LoRA adapter on traces or answers. Returns its folder."""
    return sft.train_sft(settings, Path(out))


def train_grpo(settings: GrpoSettings, out: str | Path) -> Path:
    """Train a LoRA adapter on the graders' rewards. Returns its folder."""
    return grpo.train_grpo(settings, Path(out))


def infer(settings: InferSettings, out: str | Path) -> list[dict[str, Any]]:
    """Read the attitudes in conversations that have no labels. Returns the rows of attitudes.jsonl."""
    return _infer.infer(settings, Path(out))


def apply_review(
    review: str | Path,
    sheets: Sequence[str | Path],
    out: str | Path,
    *,
    stories: str | Path | None = None,
    min_votes: int = 1,
    drop_only: bool = False,
    people: bool = False,
) -> list[Story]:
    """Correct a set by its filled review sheets, as `cqgen review apply` does with the same flags.

    Writes the corrected stories to the new file `out`, and returns them.
    """
    paths, source = [Path(sheet) for sheet in sheets], str(stories) if stories else None
    return _apply.apply(Path(review), paths, Path(out), _Rule(min_votes, drop_only), source, people).stories


def report(
    run: str | Path,
    *,
    csv: str | Path | None = None,
    markdown: str | Path | None = None,
    latex: str | Path | None = None,
    figures: str | Path | None = None,
) -> Path:
    """Write a run folder's report.html again, and any exports. Returns the path of report.html.

    `markdown` and `latex` name a file to write, and `csv` and `figures` a folder.
    """
    page = write_page(Path(run))
    for write, out in (
        (_export.write_csv, csv),
        (_export.write_markdown, markdown),
        (_export.write_latex, latex),
        (_export.write_figures, figures),
    ):
        if out:
            write(Path(run), Path(out))
    return page
