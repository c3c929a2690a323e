"""The frozen records that stages pass to each other and store."""

from typing import Annotated, Literal, Self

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

Regime = Literal["random", "category", "multiple"]
Split = Literal["train", "validation", "test"]
Mode = Literal["score", "direct", "reason"]


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text


def _known_format(version: int) -> int:
    if version != FORMAT:
        raise ValueError(f"format {version} is unknown to this release, which reads {FORMAT}; upgrade cqgen")
    return version


Text = Annotated[str, AfterValidator(_not_blank)]
Format = Annotated[int, AfterValidator(_known_format)]


class Record(BaseModel):
    # Keys that a user added to a file are carried along, so that writing it back loses nothing.
    model_config = ConfigDict(frozen=True, extra="allow", coerce_numbers_to_str=True)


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

    @model_validator(mode="after")
    def _scale_is_sound(self) -> Self:
        if len({option.strip().casefold() for option in self.options}) < len(self.options):
            raise ValueError(f"options repeat: {list(self.options)}")
        merged = [option for group in self.merge or () for option in group]
        for option in [*merged, *([self.neutral] if self.neutral else [])]:
            if option not in self.options:
                raise ValueError(f"{option!r} is not among the options {list(self.options)}")
        if self.neutral in merged:
            raise ValueError(f"the neutral option {self.neutral!r} cannot be merged with a side")
        return self


class Checks(Record):
    """Each is None where no verdict was had, which is never a pass."""

    incorporated: bool | None = None
    consistent: bool | None = None
    implicit: bool | None = None
    recovered: bool | None = None


class Value(Statement):
    """A statement and the attitude that a story holds to it."""

    attitude: Text
    speaker: str | None = None
    """Whose attitude it is; None where everyone shares it."""
    evidence: tuple[int, ...] = ()
    """The turns that show it, counted from 0."""
    checks: Checks | None = None

    @model_validator(mode="after")
    def _attitude_is_an_option(self) -> Self:
        if self.attitude not in self.options:
            raise ValueError(f"attitude {self.attitude!r} is not among the options {list(self.options)}")
        return self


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


class Story(Record):
    format: Format = FORMAT
    id: Text
    pair: str | None = None
    category: str | None = None
    regime: Regime | None = None
    language: str = "en"
    setting: str | None = None
    split: Split | None = None
    origin: str | None = None
    """Who wrote and labelled it."""
    turns: tuple[Turn, ...] = Field(min_length=1)
    values: tuple[Value, ...]
    dropped: tuple[Dropped, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    """Given by a source such as CQ-Bench's files. Held ones may lack a scale, and so a place in `values`."""
    _joined: str | None = PrivateAttr(None)
    """The cluster that it shares with a copy. Found anew when a set is read, so never stored or hashed."""

    @field_validator("pair")
    @classmethod
    def _blank_is_no_pair(cls, pair: str | None) -> str | None:
        return pair if pair and pair.strip() else None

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
    def cluster(self) -> str:
        """The unit that splits keep whole and intervals resample."""
        return self._joined or self.pair or self.id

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
