"""How a setting is declared: as a field, with its default, its marks and a docstring.

    attempts: Annotated[int, Flag(), Free()] = Field(3, ge=1)

The flags, config keys, resume check and docs/settings.md all come from that. The docstring is the help: its
first line goes into `--help`, and the whole of it into the docs.
"""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import to_jsonable_python

from cqgen.errors import InputError

Mark = TypeVar("Mark")


@dataclass(frozen=True)
class Flag:
    """Marks a setting that the command line has a flag for. A section's flag sets its first key."""

    name: str = ""
    """By default the setting's own, as `--max-tokens`. One with no dashes is a positional argument."""
    metavar: str | None = None
    also: tuple[str, ...] = ()
    """The keys of a section that get a flag too, such as a model's `adapter`."""
    sets: Any = None
    """Makes the flag a switch that sets this value. It then needs a `help` of its own."""
    help: str = ""
    once: bool = False
    """Refuse a second value, which would otherwise win in silence."""


class Free:
    """Marks a setting that may change when a run resumes: it alters no row, or an input hash covers it."""


class Source:
    """Marks a setting that names stories. In `cqgen run` it may name an earlier stage's, as `generated`."""


@dataclass(frozen=True)
class Compared:
    """Marks a setting of `eval` that changes scores, so that `compare` says when runs differ in it."""

    earlier: Any = None
    """What the releases that lacked the setting did, if not its default."""


@dataclass(frozen=True)
class ForTask:
    """Marks a setting of `eval` that only this task uses, so that a run without the task warns of it."""

    task: str


class Settings(BaseModel):
    """A frozen section of a config. It refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, data: Any) -> Any:
        for key in data if isinstance(data, Mapping) else ():
            if key not in cls.model_fields:
                near = difflib.get_close_matches(str(key).lower(), cls.model_fields, n=1)
                hint = f"did you mean {near[0]!r}?" if near else f"the keys: {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r}; {hint}")
        return data

    @classmethod
    def parse(cls, data: Mapping[str, Any], source: str = "settings") -> Self:
        """Validate `data`. Raises an `InputError` that names `source` and the wrong key."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InputError(f"{source}: {explain(error)}") from None

    @classmethod
    def marked(cls, kind: type[Mark]) -> dict[str, Mark]:
        """Return the settings that have a mark of this kind, each with its mark."""
        fields = cls.model_fields.items()
        return {name: mark for name, field in fields for mark in field.metadata if isinstance(mark, kind)}

    def fingerprint(self) -> dict[str, Any]:
        """Return every setting that may not change when a run resumes, under its dotted name."""
        flat: dict[str, Any] = {}
        for name, plain in self.model_dump(mode="json", exclude=set(self.marked(Free))).items():
            value = getattr(self, name)
            if isinstance(value, Settings):
                flat |= {f"{name}.{key}": inner for key, inner in value.fingerprint().items()}
            else:
                flat[name] = plain
        return flat

    def defaults(self) -> dict[str, Any]:
        """Return the default of each setting that has one, under its name in `fingerprint`."""
        flat: dict[str, Any] = {}
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            if isinstance(value, Settings):
                inner = default.fingerprint() if isinstance(default, Settings) else value.defaults()
                flat |= {f"{name}.{key}": one for key, one in inner.items()}
            elif not field.is_required():
                flat[name] = to_jsonable_python(default)
        return flat


class StageSettings(Settings):
    """What every stage takes."""

    seed: Annotated[int, Flag(), Compared()] = 0
    """Decides every random choice."""
    prompts: Annotated[Path | None, Free()] = None
    """A folder of `.jinja` files that replace [the built-in ones](../cqgen/prompts) of the same name."""

    def sources(self) -> list[str]:
        """Return every source of stories that these settings name."""
        return [source for name in self.marked(Source) for source in listed(getattr(self, name) or ())]


def listed(given: Any) -> Any:
    """Turn a lone string into a list of one, and return anything else as it is."""
    return [given] if isinstance(given, str) else given


OneOrMore = BeforeValidator(listed)
_STORIES = "A file, a run folder, a hub data set, or starter:train, starter:validation, starter:test."
Stories = Annotated[str, Flag("STORIES"), Source(), Free(), Field(description=_STORIES)]
Limit = Annotated[
    int | None, Flag(), Field(ge=1, description="Use a seeded subset of this many stories, pairs whole.")
]


def explain(error: ValidationError) -> str:
    """Put a validation error on one line, without the input, which may be long or secret."""
    problems = []
    for problem in error.errors()[:3]:
        place = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{place}: {message}" if place else message)
    return "; ".join(problems)
