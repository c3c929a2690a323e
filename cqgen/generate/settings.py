"""The settings of `cqgen generate`, `check` and `calibrate`."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_serializer, field_validator, model_validator

from cqgen.domain.records import Level, Regime, Split, Text
from cqgen.models import ModelSpec
from cqgen.models.scale_out.settings import ScalableSettings
from cqgen.models.spec import FINDER, READER
from cqgen.settings import Flag, Free, Limit, OneOrMore, StageSettings, Stories

CPU_WRITER = "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct"
_SPLIT = Flag("--split", sets={"train": 0.6, "validation": 0.1, "test": 0.3}, help="Split 60/10/30.")
_KEEP = Flag("--keep-unrecovered", sets=False, help="Keep labels that fail only the blind reading.")


class CheckerSettings(StageSettings):
    writer_may_check: ClassVar[bool] = False

    checker: Annotated[ModelSpec, Flag(also=("concurrency",))] = ModelSpec(name=READER)
    """The model that checks the labels. It may be `nli:NAME_OR_DIR`."""
    finder: ModelSpec = ModelSpec(name=FINDER)
    """For an `nli:` checker, the sentence encoder that finds the turns to judge."""
    votes: Annotated[PositiveInt, Flag()] = 3
    """Votes on each check.
    It passes or fails by more than half of them. An `nli:` checker is deterministic, and votes once."""

    @model_validator(mode="before")
    @classmethod
    def _name_the_default_models(cls, data: Any) -> Any:
        """Fill in a model that is given without a name. A hosted writer is the default checker."""
        if not isinstance(data, dict):
            return data
        data = dict(data)
        for role in ("writer", "checker", "finder"):
            default = cls.model_fields[role].default if role in cls.model_fields else None
            if role == "checker" and cls.writer_may_check:
                writer = ModelSpec.model_validate(data["writer"])
                default = default if writer.can("load_weights") else writer
            given = data.get(role, {})
            if default and isinstance(given, dict) and "name" not in given:
                data[role] = default.model_dump(exclude_defaults=True) | given
        return data


class CheckSettings(CheckerSettings):
    stories: Stories
    limit: Limit = None


class CalibrateSettings(CheckerSettings):
    votes: Annotated[PositiveInt, Flag()] = 1
    """Votes on each check."""
    stories: Annotated[tuple[str, ...], OneOrMore, Flag(), Free()] = ("starter:calibration",)
    """Sound twins with evidence turns, to plant defects in."""
    defects: Annotated[PositiveInt, Flag()] = 40
    """How many of each kind to plant."""
    writer: Annotated[ModelSpec | None, Flag(also=("concurrency",))] = None
    """Words the explicit defects. Stories other than the starter's need one."""


class GenerateSettings(CheckerSettings, ScalableSettings):
    writer_may_check = True

    stories: Annotated[PositiveInt, Flag(), Free()]
    """How many to write in each language, twins included. More extends a run."""
    values: Annotated[str, Flag(metavar="SOURCE", once=True), Free()] = "bank"
    """A survey file, a hub data set, `bank` or `bank:CATEGORY`."""
    exclude: Annotated[tuple[str, ...], OneOrMore, Free()] = ()
    """Story sets whose statements are left out, reworded ones too, such as a test set."""
    regime: Annotated[tuple[Regime, ...], OneOrMore, Flag()] = Field(("random",), min_length=1)
    """`random`: any topics. `category`: one a story. `multiple`: characters hold their own attitudes.
    There are then four characters. Several regimes are taken in turn."""
    test_regime: Annotated[tuple[Regime, ...], OneOrMore] = ()
    """The regime of the test split, where it is to differ."""
    level: Annotated[Level, Flag()] = "shown"
    """`shown`: a passage shows each attitude. `veiled`: only turns that lie apart do, among decoys.
    A [veiled set](generating.md#veiled-stories) needs a chat writer and checker."""
    language: Annotated[tuple[Text, ...], OneOrMore, Flag(metavar="TAG")] = Field(("en",), min_length=1)
    """A tag such as `yo` or `en-NG`, or an English name. With several, each plan is written in each.
    The story is composed in that language, with a local setting and names. A region decides the country."""
    country: Annotated[tuple[Text, ...], OneOrMore, Flag(metavar="NAME")] = ()
    """Where the stories are set, by name or ISO code, whatever their language. Several are taken in turn."""
    scene: Annotated[tuple[Text, ...], OneOrMore, Flag(metavar="TEXT")] = ()
    """Who is talking and where, in place of the built-in scenes. Several are taken in turn."""
    cast: Annotated[tuple[Text, ...], OneOrMore, Flag(metavar="NAME")] = ()
    """A name to draw the characters from, in place of local ones. Give four or more."""
    attitudes: Annotated[Literal["balanced", "survey", "contrast"], Flag()] = "balanced"
    """`balanced`: equally often. `survey`: as the country answered. `contrast`: its majority against a twin.
    The last two need `country`, and a survey with [distributions](generating.md#attitudes-from-a-survey)."""
    splits: Annotated[dict[Split, PositiveFloat], _SPLIT] = Field(default_factory=dict)
    """The share of each [split](generating.md#splits). No two splits have a statement in common."""
    values_per_story: int = Field(5, ge=1, le=10)
    """Statements in a story, up to 10; fewer where a split or category has fewer."""
    words: tuple[PositiveInt, PositiveInt] = (500, 900)
    """The least and most. Scripts without spaces count characters: 1.6 a word in Chinese, 3.2 in Thai."""
    twins: Annotated[bool, Flag()] = True
    """Give each story a twin with other attitudes."""

    writer: Annotated[ModelSpec, Flag(also=("concurrency",))] = ModelSpec(name=CPU_WRITER, batch_size=96)
    """The model that writes the stories. A hosted one is also the default checker."""
    method: Literal["auto", "whole", "turns"] = "auto"
    """Write a story whole, or a turn at a time. `auto` is `turns` for English with transformers on a CPU."""
    candidates: PositiveInt = 4
    """For `turns`: how many lines are written for each that is kept."""
    temperature: float = Field(0.8, ge=0, le=2)
    """The writer's temperature."""
    repairs: int = Field(2, ge=0)
    """The most times that a story with faults is repaired and checked again."""
    require_recovered: Annotated[bool, _KEEP] = True
    """Drop labels that pass the paper's three checks but not the blind reading."""

    @field_validator("language", "scene", "cast")
    @classmethod
    def _each_once(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        return tuple({text.strip().casefold(): text.strip() for text in given}.values())

    @field_validator("country")
    @classmethod
    def _known_countries(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        from cqgen.data.countries import country_name

        names = []
        for text in given:
            if not (name := country_name(text)):
                raise ValueError(f"{text!r} is no known country; give its English name, or a code such as NG")
            names.append(name)
        return tuple(dict.fromkeys(names))

    @field_serializer("language")
    def _one_language_as_text(self, tags: tuple[str, ...]) -> str | list[str]:
        """Run folders hold a single language as text, and must still resume."""
        return tags[0] if len(tags) == 1 else list(tags)

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if 0 < len(self.cast) < 4:
            raise ValueError(f"a cast needs four or more different names, not {len(self.cast)}")
        if self.attitudes != "balanced" and not self.country:
            raise ValueError(f"--attitudes {self.attitudes} needs a --country whose answers to follow")
        if self.attitudes == "contrast" and not self.twins:
            raise ValueError("--attitudes contrast sets twins against each other; leave out --no-twins")
        if self.level == "veiled" and not self.require_recovered:
            raise ValueError(
                "a veiled label must be recovered from its evidence; leave out --keep-unrecovered"
            )
        if self.words[0] > self.words[1]:
            raise ValueError(f"words runs from the least to the most, not {list(self.words)}")
        if not self.writer.can("write_text"):
            raise ValueError("an nli: model can check stories but not write them")
        return self
