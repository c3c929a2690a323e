"""The base of every config section, and the errors for a wrong one."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import to_jsonable_python

from cqgen.errors import InputError


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    free: ClassVar[frozenset[str]] = frozenset()
    """Fields that may change when a run resumes: they alter no row, or an input hash covers them."""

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
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InputError(f"{source}: {explain(error)}") from None

    def fingerprint(self) -> dict[str, Any]:
        """Every setting that changes a run's rows, under its dotted name."""
        flat: dict[str, Any] = {}
        for name, plain in self.model_dump(mode="json", exclude=set(self.free)).items():
            value = getattr(self, name)
            if isinstance(value, Settings):
                flat |= {f"{name}.{key}": inner for key, inner in value.fingerprint().items()}
            else:
                flat[name] = plain
        return flat

    def defaults(self) -> dict[str, Any]:
        """The default of each setting that has one, under its name in `fingerprint`."""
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

    seed: int = 0
    prompts: Path | None = None
    """A folder of templates that replace the built-in ones of the same name."""


def explain(error: ValidationError) -> str:
    """A validation error on one line, without the input, which may be long or secret."""
    problems = []
    for problem in error.errors()[:3]:
        place = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{place}: {message}" if place else message)
    return "; ".join(problems)
