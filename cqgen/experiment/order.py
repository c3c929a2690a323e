"""An experiment as a flat list of stages, each with its folder and models, for preflight and the forecast."""

from dataclasses import dataclass
from pathlib import Path

from cqgen.eval.benchmarks.companion_settings import CompanionSettings
from cqgen.eval.settings import EvalSettings
from cqgen.experiment.settings import Stages
from cqgen.generate.settings import GenerateSettings
from cqgen.models.spec import FINDER, ModelSpec
from cqgen.report.tables.side_effects import folders_for
from cqgen.store.runs import MANIFEST, read_manifest
from cqgen.train.settings import DistillSettings, GrpoSettings, SftSettings

AnySettings = (
    GenerateSettings | EvalSettings | CompanionSettings | DistillSettings | SftSettings | GrpoSettings
)


@dataclass(frozen=True)
class Stage:
    name: str
    """Its folder, within the experiment's."""
    settings: AnySettings

    def is_finished(self, out: Path) -> bool:
        return (out / self.name / MANIFEST).is_file() and read_manifest(out / self.name).status == "complete"


def in_order(stages: Stages, evaluate_sft: bool) -> list[Stage]:
    """List every stage that uses a model, in the order of the run, without adapters yet to be trained."""
    listed: dict[str, AnySettings | None] = {"generate": stages.generate}
    if stages.reader:
        listed |= {f"reader/{stage.name}": stage.settings for stage in in_order(stages.reader, False)}
    listed |= {
        "before": stages.eval,
        "distill": stages.distill,
        "sft": stages.sft,
        "after-sft": stages.eval if stages.sft and stages.grpo and evaluate_sft else None,
        "grpo": stages.grpo,
        "after": stages.eval,
    }
    folders = folders_for(Path(), [benchmark.task for benchmark in stages.side_effects])
    for benchmark, folder in zip(stages.side_effects, folders, strict=True):
        listed |= {(folder / side).as_posix(): benchmark for side in ("before", "after")}
    return [Stage(name, settings) for name, settings in listed.items() if settings]


def models_of(settings: AnySettings) -> dict[str, ModelSpec]:
    """Return the models that a stage will use, by role."""
    roles: dict[str, ModelSpec | None]
    match settings:
        case GenerateSettings():
            finder = settings.finder if settings.checker.can("judge_entailment") else None
            roles = {"writer": settings.writer, "checker": settings.checker, "finder": finder}
        case EvalSettings():
            reads = settings.model.can("judge_entailment")
            finder = (settings.finder or ModelSpec(name=FINDER)) if reads else None
            roles = {"model": settings.model, "finder": finder, **settings.judges}
        case CompanionSettings():
            roles = {"model": settings.model, **settings.judges}
        case DistillSettings():
            roles = {"teacher": settings.teacher}
        case _:
            roles = {"student": settings.model}
    return {role: spec for role, spec in roles.items() if spec}
