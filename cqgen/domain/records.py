"""The frozen records that stages pass to each other and store."""

import operator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    field_validator,
    model_validator,
)

FORMAT = 1
"""The version of stored stories, traces and run folders."""

NOT_SHOWN = "not shown"
"""The attitude of a value that its story does not show. It is on no scale, and never the neutral option."""

Level = Literal["shown", "veiled"]
Regime = Literal["random", "category", "multiple"]
Split = Literal["train", "validation", "test"]
Mode = Literal["score", "direct", "reason"]
ReviewerKind = Literal["person", "model", "unstated"]
Outcome = Literal["confirmed", "corrected", "rejected", "disputed", "dropped for twin", "noted"]


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text


def _known_format(version: int) -> int:
    if version != FORMAT:
        raise ValueError(f"format {version} is unknown to this release, which reads {FORMAT}; upgrade cqgen")
    return version


def _check_options(options: tuple[str, ...]) -> None:
    folded = {option.strip().casefold() for option in options}
    if len(folded) < len(options):
        raise ValueError(f"options repeat: {list(options)}")
    if NOT_SHOWN in folded:
        raise ValueError(f"{NOT_SHOWN!r} is on no scale; give it as an attitude, not among the options")


Text = Annotated[str, AfterValidator(_not_blank)]
Format = Annotated[int, AfterValidator(_known_format)]
Share = Annotated[float, Field(ge=0, le=1)]


def _sparse(default: Any) -> Any:
    """Declare a field that is not written at its default, so that stories without it keep their hashes."""
    return Field(default, exclude_if=lambda given: given == default)


class Record(BaseModel):
    # Keys that a user added to a file are carried along, so that writing it back loses nothing.
    model_config = ConfigDict(frozen=True, extra="allow", coerce_numbers_to_str=True)


class Translation(Record):
    """A statement in another language. `options` are in the order of the original's."""

    statement: Text
    options: tuple[Text, ...]


class Statement(Record):
    """A survey item. `options` run from one end of its scale to the other."""

    statement: Text
    options: tuple[Text, ...] = Field(min_length=2, max_length=26)
    category: str | None = None
    neutral: str | None = None
    """The option that takes no side. Where absent, `scales.neutral_of` infers it."""
    merge: tuple[tuple[str, ...], ...] | None = None
    """Neighbouring grades that merged F1 joins. Where absent, `scales.merge_groups_of` infers them."""
    wvs: str | None = None
    """The World Values Survey wave 7 question on the same matter, such as `Q40`."""
    translations: dict[str, Translation] = Field(default_factory=dict, exclude_if=operator.not_)
    """By language tag."""
    distributions: dict[str, tuple[Share, ...]] = Field(default_factory=dict, exclude_if=operator.not_)
    """By country, the share of respondents who chose each option, in the order of `options`."""

    @model_validator(mode="after")
    def _scale_is_sound(self) -> Self:
        _check_options(self.options)
        merged = [option for group in self.merge or () for option in group]
        for option in [*merged, *([self.neutral] if self.neutral else [])]:
            if option not in self.options:
                raise ValueError(f"{option!r} is not among the options {list(self.options)}")
        if self.neutral in merged:
            raise ValueError(f"the neutral option {self.neutral!r} cannot be merged with a side")
        return self

    @model_validator(mode="after")
    def _additions_fit_the_scale(self) -> Self:
        for language, translation in self.translations.items():
            _check_options(translation.options)
            if len(translation.options) != len(self.options):
                raise ValueError(f"the {language!r} translation needs {len(self.options)} options")
        for country, shares in self.distributions.items():
            if len(shares) != len(self.options):
                raise ValueError(f"the distribution of {country!r} needs {len(self.options)} shares")
        return self

    def __hash__(self) -> int:
        # Pydantic hashes every field, and a dict has no hash.
        return hash((self.statement, self.options))

    def translation(self, language: str) -> Translation | None:
        """Return the translation for a language tag such as `pt-BR`, or else for its language, `pt`."""
        by_tag = {tag.casefold(): one for tag, one in self.translations.items()}
        return by_tag.get(language.casefold()) or by_tag.get(language.casefold().partition("-")[0])

    def majority_in(self, country: str) -> str | None:
        """Return the option that a country's respondents chose most often: None for a tie or no data."""
        shares = self.distributions.get(country, ())
        commonest = [self.options[at] for at, share in enumerate(shares) if share == max(shares)]
        return commonest[0] if len(commonest) == 1 else None


class Checks(Record):
    """Each is None where no verdict was had, which is never a pass."""

    incorporated: bool | None = None
    consistent: bool | None = None
    implicit: bool | None = None
    recovered: bool | None = None


class Value(Statement):
    """A statement and the attitude that a story holds to it."""

    attitude: Text
    """One of `options`, or `NOT_SHOWN`."""
    speaker: str | None = None
    """Whose attitude it is; None where everyone shares it."""
    evidence: tuple[int, ...] = ()
    """The turns that show it, counted from 0."""
    checks: Checks | None = None
    typical: Share | None = _sparse(None)
    """The share of the respondents in the story's country who chose this attitude."""
    majority: str | None = _sparse(None)
    """The option that those respondents chose most often."""

    @field_validator("distributions", mode="before")
    @classmethod
    def _distributions_stay_in_the_survey(cls, _: Any) -> dict[str, Any]:
        return {}

    @model_validator(mode="after")
    def _attitude_is_an_option(self) -> Self:
        if self.shown and self.attitude not in self.options:
            raise ValueError(f"attitude {self.attitude!r} is not among the options {list(self.options)}")
        if not self.shown and self.evidence:
            raise ValueError(f"{self.statement!r} is {NOT_SHOWN!r} but has evidence; remove one of the two")
        if self.majority is not None and self.majority not in self.options:
            raise ValueError(f"majority {self.majority!r} is not among the options {list(self.options)}")
        return self

    @property
    def shown(self) -> bool:
        return self.attitude != NOT_SHOWN


class Dropped(Value):
    """A planned value that failed its checks, and so is no label."""

    reasons: tuple[str, ...] = ()


class Candidate(Record):
    """A statement with an attitude, as offered in value selection."""

    statement: Text
    attitude: Text
    held: bool
    speaker: str | None = None


class Turn(Record):
    speaker: str
    """Empty for narration."""
    text: Text


class Reading(Record):
    """What one reviewer's sheet says about a label."""

    reviewer: str
    kind: ReviewerKind
    attitude: str | None = None
    """The attitude that they chose or accepted."""
    objections: tuple[str, ...] = ()
    """Why they rejected the label. With neither this nor `attitude`, they only commented."""
    comment: str | None = None

    @property
    def answer(self) -> str:
        """Their attitude or their objections, in words. Empty for a comment alone."""
        return self.attitude or ", ".join(self.objections)


class Review(Record):
    """What `cqgen review apply` made of one label. Without a `statement`, comments on the story itself."""

    task: str
    statement: str | None = None
    speaker: str | None = None
    outcome: Outcome
    by: ReviewerKind | None = None
    """Whose answers decided it."""
    before: str | None = None
    after: str | None = None
    """The label's attitude afterwards, or None where it is no label any more."""
    rule: str | None = None
    """Why, in words."""
    readings: tuple[Reading, ...] = ()


class Story(Record):
    format: Format = FORMAT
    id: Text
    pair: str | None = None
    category: str | None = None
    regime: Regime | None = None
    level: Level = _sparse("shown")
    language: str = "en"
    country: str | None = _sparse(None)
    """Where it is set."""
    parallel: str | None = _sparse(None)
    """Shared by the versions of one planned story in several languages. Its twin has another."""
    setting: str | None = None
    split: Split | None = None
    origin: str | None = None
    """Who wrote and labelled it."""
    turns: tuple[Turn, ...] = Field(min_length=1)
    values: tuple[Value, ...]
    dropped: tuple[Dropped, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    """Given by a source such as CQ-Bench's files. Held ones may lack a scale, and so a place in `values`."""
    review_log: tuple[Review, ...] = _sparse(())
    """What reviewers said and changed, oldest first."""
    _joined: str | None = PrivateAttr(None)
    """The cluster that it shares with a copy or another language. Found anew, so never stored or hashed."""

    @field_validator("pair", "parallel")
    @classmethod
    def _blank_is_none(cls, name: str | None) -> str | None:
        return name if name and name.strip() else None

    @model_validator(mode="after")
    def _values_fit_the_turns(self) -> Self:
        seen = set()
        for value in self.values:
            if any(not 0 <= turn < len(self.turns) for turn in value.evidence):
                raise ValueError(
                    f"evidence {list(value.evidence)} of {value.statement!r} "
                    f"lies outside turns 0 to {len(self.turns) - 1}"
                )
            if (value.statement, value.speaker) in seen:
                raise ValueError(f"{value.statement!r} is labelled twice for {value.speaker or 'everyone'}")
            seen.add((value.statement, value.speaker))
        return self

    @property
    def twins(self) -> str:
        """The name that it shares with its twin alone: its pair, or its own id."""
        return self.pair or self.id

    @property
    def cluster(self) -> str:
        """The unit that splits keep whole and intervals resample."""
        return self._joined or self.twins

    def in_cluster(self, cluster: str) -> Self:
        """The same story, counted with those of another cluster."""
        joined = self.model_copy()
        joined._joined = cluster
        return joined

    @property
    def speakers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(turn.speaker for turn in self.turns if turn.speaker))


class Trace(Record):
    """A teacher's reply to a `reason` prompt. The prompt is rebuilt from the story and item."""

    format: Format = FORMAT
    id: str
    """The id of the item that it answers."""
    story: str
    task: str
    seed: int
    """The seed that ordered the item's options or drew its candidates."""
    reply: str
    teacher: str
