"""The YAML file of `cqgen run`. Each stage's section holds the settings of that stage's own command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field

from cqgen.data.files.tables import read_mapping
from cqgen.data.stories import story_file
from cqgen.domain.records import FORMAT, Format
from cqgen.errors import InputError
from cqgen.eval.benchmarks.companion_settings import SHAPES, CompanionSettings
from cqgen.eval.settings import EvalSettings
from cqgen.generate.settings import GenerateSettings
from cqgen.models.spec import ModelSpec, needs
from cqgen.settings import Settings, Source, StageSettings
from cqgen.train.settings import DistillSettings, GrpoSettings, SftSettings

S = TypeVar("S", bound=StageSettings)
Section = dict[str, Any]

BUILT_IN = Path(__file__).parents[1] / "configs"


class ReaderSection(Settings):
    """An NLI reader that is tuned and tested beside the language model."""

    model: Annotated[ModelSpec, needs("judge_entailment", "name an NLI model, as nli:NAME")]
    sft: Section
    eval: Section


class ExperimentSettings(StageSettings):
    format: Format = FORMAT
    """The version of the config format."""
    model: ModelSpec
    """The model that is evaluated, trained and evaluated again."""
    notes: tuple[str, ...] = ()
    """Sentences to print under the results and in the report."""
    generate: Section | None = None
    """The settings of [`generate`](#generate)."""
    reader: ReaderSection | None = None
    """An [NLI reader](reader.md) to tune and test as well, with a `model`, `sft` and `eval` of its own."""
    distill: Section | None = None
    """The settings of [`distill`](#distill)."""
    sft: Section | None = None
    """The settings of [`train sft`](#train-sft). A run needs this, `grpo` or both."""
    grpo: Section | None = None
    """The settings of [`train grpo`](#train-grpo)."""
    eval: Section = Field(default_factory=dict)
    """The settings of [`eval`](#eval). Here `controls` is on unless you turn it off."""
    evaluate_sft: bool = True
    """Where both trainers run, also evaluate between them."""
    side_effects: tuple[Section, ...] = ()
    """[Companion benchmarks](companions.md) to run before and after, each with its `task` and `source`."""

    def fingerprint(self) -> dict[str, Any]:
        """Nothing: each stage's folder refuses the changes that would alter its own rows."""
        return {}


@dataclass(frozen=True)
class Stages:
    generate: GenerateSettings | None
    distill: DistillSettings | None
    sft: SftSettings | None
    grpo: GrpoSettings | None
    eval: EvalSettings
    side_effects: tuple[CompanionSettings, ...] = ()
    reader: "Stages | None" = None
    """The reader's own `sft` and `eval`."""


def read_config(config: str | Path, within: tuple[Path, ...] = ()) -> Section:
    """Read a built-in config by name, or a file, with its keys laid over those of any that it `extends`."""
    names = sorted(path.stem for path in BUILT_IN.glob("*.yaml"))
    path = BUILT_IN / f"{config}.yaml" if config in names else Path(config).expanduser()
    if not path.is_file():
        raise InputError(f"no such config: {config}. Give a YAML file, or one of {', '.join(names)}.")
    if path.resolve() in within:
        raise InputError(f"{path} extends itself.")
    data = read_mapping(path)
    if base := data.pop("extends", None):
        found = str(base) if base in names else path.parent / str(base)
        return _overlaid(read_config(found, (*within, path.resolve())), data)
    return data


def _overlaid(base: Section, changes: Section) -> Section:
    return base | {
        key: _overlaid(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }


def stages_of(settings: ExperimentSettings, out: Path) -> Stages:
    """Validate every section, with the shared keys filled in and earlier stages' names made into paths."""
    if settings.sft is None and settings.grpo is None:
        raise InputError(
            "the config has neither sft nor grpo, so there is no 'after'. Add one, or use `cqgen eval`."
        )
    shared = {"seed": settings.seed, "prompts": settings.prompts}
    made: dict[str, Path] = {}

    def stage(name: str, shape: type[S], section: Section, **defaults: Any) -> S:
        if "model" in section:
            raise InputError(
                f"{name}.model: the model is set once, at the top, so that before and after match."
            )
        sources = {key: _resolved(section[key], made) for key in shape.marked(Source) if key in section}
        return shape.parse(shared | defaults | section | sources, f"config, section {name}")

    generate = distill = sft = grpo = None
    if settings.generate is not None:
        generate = stage("generate", GenerateSettings, settings.generate)
        made["generated"] = out / "generate"
        made |= {f"generated:{split}": out / "generate" / f"{split}.jsonl" for split in generate.splits}
    if settings.distill is not None:
        distill = stage("distill", DistillSettings, settings.distill)
        made["distilled"] = out / "distill"
    if settings.sft is not None:
        sft = stage("sft", SftSettings, settings.sft, model=settings.model)
    if settings.grpo is not None:
        grpo = stage("grpo", GrpoSettings, settings.grpo, model=settings.model)
    evaluation = stage("eval", EvalSettings, settings.eval, model=settings.model, controls=True)
    trained = [source for one in (sft, grpo, distill) if one for source in one.sources()]
    _refuse_leak(evaluation.stories, trained, set(made.values()))
    side_effects = []
    for number, section in enumerate(settings.side_effects):
        name = f"side_effects.{number}"
        if str(section.get("task")) not in SHAPES:
            raise InputError(f"config, section {name}: give it a task, one of {', '.join(SHAPES)}.")
        side_effects.append(stage(name, SHAPES[section["task"]], section, model=settings.model))
    reader = None
    if given := settings.reader:
        tuning = stage("reader.sft", SftSettings, given.sft, model=given.model)
        test = stage("reader.eval", EvalSettings, given.eval, model=given.model, controls=True)
        _refuse_leak(test.stories, tuning.sources(), set(made.values()))
        reader = Stages(None, None, tuning, None, test)
    return Stages(generate, distill, sft, grpo, evaluation, tuple(side_effects), reader)


def _refuse_leak(tested: str, trained: list[str], made: set[Path]) -> None:
    def place(source: str) -> Path:
        """What an earlier stage makes does not exist yet."""
        return (Path(source) if Path(source) in made else story_file(source) or Path(source)).resolve()

    test = place(tested)
    if any(test.is_relative_to(train) or train.is_relative_to(test) for train in map(place, trained)):
        raise InputError(
            f"eval.stories, {tested}, is also trained on or validated on, so a gain would be memory. "
            "Test on other stories: with generate.splits, on generated:test."
        )


def _resolved(source: Any, made: dict[str, Path]) -> Any:
    if isinstance(source, list | tuple):
        return [_resolved(entry, made) for entry in source]
    if not isinstance(source, str) or source.partition(":")[0] not in ("generated", "distilled"):
        return source
    if source not in made:
        raise InputError(
            f"no earlier stage makes {source!r}; this config makes {', '.join(made) or 'nothing'}. "
            "Add the stage, or for a split set generate.splits."
        )
    return str(made[source])
