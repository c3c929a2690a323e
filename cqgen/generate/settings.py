"""The settings of `cqgen generate`, `check` and `calibrate`."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from cqgen.domain.records import Regime, Split
from cqgen.models import ModelSpec
from cqgen.models.scale_out.settings import ScalableSettings
from cqgen.models.spec import FINDER, READER
from cqgen.settings import StageSettings

CPU_WRITER = "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct"
SPLITS: dict[Split, float] = {"train": 0.6, "validation": 0.1, "test": 0.3}

OneOrMore = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)


class CheckerSettings(StageSettings):
    writer_may_check: ClassVar[bool] = False

    checker: ModelSpec = ModelSpec(name=READER)
    finder: ModelSpec = ModelSpec(name=FINDER)
    """For an nli: checker, the sentence encoder that finds the turns to judge."""
    votes: PositiveInt = 3
    """A check passes or fails by more than half of these. An nli: checker is deterministic and votes once."""

    @model_validator(mode="before")
    @classmethod
    def _name_the_default_models(cls, data: Any) -> Any:
        """`checker.timeout` alone changes the default checker, which for a hosted writer is that writer."""
        if not isinstance(data, dict):
            return data
        data = dict(data)
        for role in ("writer", "checker", "finder"):
            default = cls.model_fields[role].default if role in cls.model_fields else None
            if role == "checker" and cls.writer_may_check:
                writer = ModelSpec.model_validate(data["writer"])
                default = default if writer.in_process else writer
            given = data.get(role, {})
            if default and isinstance(given, dict) and "name" not in given:
                data[role] = default.model_dump(exclude_defaults=True) | given
        return data

    def with_concurrency(self, concurrency: int | None) -> Self:
        """The same settings, with this many requests in flight to each model."""
        data = self.model_dump()
        for role in ("writer", "checker"):
            if concurrency is not None and data.get(role):
                data[role]["concurrency"] = concurrency
        return self.parse(data)


class CheckSettings(CheckerSettings):
    free = frozenset({"stories", "prompts"})

    stories: str
    limit: PositiveInt | None = None


class CalibrateSettings(CheckerSettings):
    free = frozenset({"stories", "prompts"})

    votes: PositiveInt = 1
    stories: Annotated[tuple[str, ...], OneOrMore] = ("starter:validation", "starter:test")
    """Sound stories in twin pairs, with evidence turns."""
    defects: PositiveInt = 40
    """How many of each kind to plant."""
    writer: ModelSpec | None = None
    """Words the outright statements, for stories other than the starter's."""


class GenerateSettings(CheckerSettings, ScalableSettings):
    free = frozenset({"stories", "values", "exclude", "prompts", "ray"})
    writer_may_check = True

    stories: PositiveInt
    """Twins count. A larger number extends a run."""
    values: str = "bank"
    exclude: Annotated[tuple[str, ...], OneOrMore] = ()
    """STORIES whose statements are left out, such as a test set."""
    regime: Annotated[tuple[Regime, ...], OneOrMore] = Field(("random",), min_length=1)
    """Several are taken in turn."""
    test_regime: Annotated[tuple[Regime, ...], OneOrMore] = ()
    """For the test split, where it is to differ."""
    language: str = "en"
    splits: dict[Split, PositiveFloat] = Field(default_factory=dict)
    values_per_story: int = Field(5, ge=1, le=10)
    words: tuple[PositiveInt, PositiveInt] = (500, 900)
    twins: bool = True

    writer: ModelSpec = ModelSpec(name=CPU_WRITER, batch_size=96)
    method: Literal["auto", "whole", "turns"] = "auto"
    """Write a story in one go, or a turn at a time. `auto` takes `turns` for a model on the CPU."""
    candidates: PositiveInt = 4
    """For `turns`: how many are written for each turn that is kept."""
    temperature: float = Field(0.8, ge=0, le=2)
    repairs: int = Field(2, ge=0)
    require_recovered: bool = True
    """False keeps labels that pass the paper's three checks but not the blind reading."""

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.words[0] > self.words[1]:
            raise ValueError(f"words runs from the least to the most, not {list(self.words)}")
        if self.writer.is_reader:
            raise ValueError("an nli: model can check stories but not write them")
        return self
