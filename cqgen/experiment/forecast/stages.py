"""The forecast of one command, or of every stage of an experiment."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cqgen.errors import InputError
from cqgen.experiment import preflight
from cqgen.experiment.forecast import calls, stand_ins
from cqgen.experiment.forecast.calls import Calls
from cqgen.experiment.forecast.memory import Engine, peak_and_engines
from cqgen.experiment.order import AnySettings, Stage, in_order, models_of
from cqgen.experiment.settings import ExperimentSettings, Stages, stages_of
from cqgen.generate.settings import GenerateSettings
from cqgen.models import ModelSpec
from cqgen.models.local import runtime
from cqgen.models.memory import Device
from cqgen.train.forecast import forecast_training
from cqgen.train.memory import Forecast as TrainingForecast
from cqgen.train.settings import DistillSettings, GrpoSettings, SftSettings


@dataclass(frozen=True)
class StageForecast:
    name: str
    models: dict[str, ModelSpec]
    calls: dict[str, Calls] = field(default_factory=dict)
    """By role."""
    training: TrainingForecast | None = None
    peak_gib: float | None = None
    """None where a model's config cannot be read."""
    engines: list[Engine] = field(default_factory=list)


@dataclass(frozen=True)
class Forecast:
    stages: list[StageForecast]
    notes: list[str]


def forecast(
    settings: ExperimentSettings | AnySettings, out: Path | None = None, device: Device | None = None
) -> Forecast:
    """Work out what the command with these settings would use, on `device` or else this machine.

    An experiment's stages that are finished in `out` are left out.
    """
    if isinstance(settings, ExperimentSettings):
        with TemporaryDirectory(prefix="cqgen-forecast-") as scratch:
            return _of_experiment(settings, out, Path(scratch), device)
    for spec in models_of(settings).values():
        if spec.can("load_weights"):
            runtime.revision(spec)
    names = {
        SftSettings: "sft",
        GrpoSettings: "grpo",
        DistillSettings: "distill",
        GenerateSettings: "generate",
    }
    return Forecast([_of_stage(Stage(names.get(type(settings), "eval"), settings), set(), device)], [])


def _of_experiment(
    settings: ExperimentSettings, out: Path | None, scratch: Path, device: Device | None
) -> Forecast:
    stages = stages_of(settings, scratch)
    preflight.check_inputs(stages, scratch)
    listed = in_order(_with_grpo_mode(stages), settings.evaluate_sft)
    finished = [stage.name for stage in listed if out and stage.is_finished(out)]
    notes = [f"These stages are finished, and left out: {', '.join(finished)}."] if finished else []
    left = [stage for stage in listed if stage.name not in finished]
    stood_in = {}
    for stage in listed:
        if out and stage.name in {"generate", "distill"}.intersection(finished):
            (scratch / stage.name).symlink_to((out / stage.name).resolve())
        elif isinstance(stage.settings, GenerateSettings):
            stand_ins.write_stories(stage.settings, scratch / stage.name)
            stood_in["stories"] = scratch / stage.name
        elif isinstance(stage.settings, DistillSettings):
            stand_ins.write_traces(stage.settings, scratch / stage.name)
            stood_in["traces"] = scratch / stage.name
    if stood_in:
        notes.append(
            f"The {' and '.join(stood_in)} are not written yet. The starter set's English text stands in, at "
            "the planned count and length, as if every label and trace were kept."
        )
    unreadable = _unreadable(left, notes)
    found: list[StageForecast] = []
    by_settings: dict[int, StageForecast] = {}
    for stage in left:
        # Before and after have the same settings, and differ only in the adapter.
        if id(stage.settings) not in by_settings:
            by_settings[id(stage.settings)] = _of_stage(stage, unreadable, device)
        one = replace(by_settings[id(stage.settings)], name=stage.name)
        source = Path(str(getattr(stage.settings, "stories", "")))
        found.append(_as_estimate(one) if any(map(source.is_relative_to, stood_in.values())) else one)
    return Forecast(found, notes)


def _with_grpo_mode(stages: Stages) -> Stages:
    """Fill in the mode that GRPO will take from SFT's adapter, which does not exist yet."""
    sft, grpo = stages.sft, stages.grpo
    if not sft or not grpo or grpo.mode:
        return stages
    mode = "direct" if sft.answers_only or sft.with_answers else "reason"
    return replace(stages, grpo=grpo.model_copy(update={"mode": mode}))


def _unreadable(stages: list[Stage], notes: list[str]) -> set[str]:
    """Name the models whose config cannot be read, and note each. Their stages are still priced."""
    specs = {spec.name: spec for stage in stages for spec in models_of(stage.settings).values()}
    names = set()
    for name, spec in specs.items():
        try:
            if spec.can("load_weights"):
                runtime.revision(spec)
        except InputError as error:
            names.add(name)
            notes.append(f"Steps and memory are unknown where this model is used: {error}")
    return names


def _of_stage(stage: Stage, unreadable: set[str], device: Device | None) -> StageForecast:
    settings, models = stage.settings, models_of(stage.settings)
    readable = unreadable.isdisjoint(spec.name for spec in models.values())
    match settings:
        case SftSettings() | GrpoSettings():
            training = forecast_training(settings, device) if readable else None
            return StageForecast(stage.name, models, {}, training, training.peak_gib if training else None)
        case GenerateSettings():
            asked = calls.of_generation(settings)
        case DistillSettings():
            asked = calls.of_distillation(settings)
        case _:
            asked = calls.of_evaluation(settings)
    peak, engines = peak_and_engines(models, asked, device) if readable else (None, [])
    return StageForecast(stage.name, models, asked, None, peak, engines)


def _as_estimate(stage: StageForecast) -> StageForecast:
    rough = {role: replace(its, exact_calls=False, exact_tokens=False) for role, its in stage.calls.items()}
    return replace(stage, calls=rough)
