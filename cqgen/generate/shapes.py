"""The base of the JSON replies that writers and checkers are asked for."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

OrEmpty = Annotated[str, BeforeValidator(lambda text: text or ""), Field(default_factory=str)]
"""Text that a model may leave out or give as null, though a strict schema cannot say so."""


def _strictly(schema: dict[str, Any]) -> None:
    schema.update(additionalProperties=False, required=list(schema["properties"]))


class Strict(BaseModel, json_schema_extra=_strictly):
    """Strict servers want every key required and no other allowed. A reply's extra keys do no harm."""
