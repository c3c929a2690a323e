"""Every JSON schema that cqgen sends is one that a strict server and the local grammar accept."""

import pytest
from llguidance import LLMatcher
from pydantic import BaseModel, Field

from cqgen.eval.benchmarks.msqa import benchmark as msqa
from cqgen.eval.benchmarks.rubric.benchmark import Draft
from cqgen.eval.benchmarks.rubric.panel import Votes
from cqgen.generate.checks.chat import Strict
from cqgen.models.json_replies import schema_of
from cqgen.tasks.extraction import Judgement


def descendants(shape):
    return [found for child in shape.__subclasses__() for found in (child, *descendants(child))]


def objects_in(node):
    if isinstance(node, dict) and node.get("type") == "object":
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from objects_in(child)


@pytest.mark.parametrize(
    "shape", [Judgement, msqa.Judgement, Draft, Votes, *descendants(Strict)], ids=lambda shape: shape.__name__
)
def test_every_object_is_closed_and_requires_every_key(shape):
    schema = schema_of(shape)

    assert schema["type"] == "object"
    for part in objects_in(schema):
        assert part["additionalProperties"] is False
        assert part["required"] == list(part["properties"])
    assert LLMatcher.validate_grammar(LLMatcher.grammar_from_json_schema(schema)) == ""


def test_titles_are_dropped_but_not_a_key_of_that_name():
    class Book(BaseModel):
        title: str = Field(description="Its name")

    assert schema_of(Book) == {
        "properties": {"title": {"type": "string"}},
        "required": ["title"],
        "type": "object",
    }
