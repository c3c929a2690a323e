"""JSON schemas that strict servers accept, and the JSON inside a reply."""

import json
import re
from functools import cache
from typing import Any

from pydantic import BaseModel

_THOUGHT = r"(?:seed:)?(?:think|thinking|thought|reasoning)"
_THOUGHT_ENDS = re.compile(rf"</{_THOUGHT}>|\[/THINK\]|<\|channel\|>final<\|message\|>")
_OBJECT_OR_THOUGHT = re.compile(rf'(?P<object>\{{\s*["}}])|<{_THOUGHT}>|\[THINK\]|<\|channel\|>analysis')
_ESCAPED_HALF = re.compile(r"\\u[dD][89a-fA-F]")
_DECODER = json.JSONDecoder(strict=False)


def schema_of(shape: type[BaseModel]) -> dict[str, Any]:
    """Return a model's JSON schema without titles and descriptions, which only cost tokens."""
    return dict(json.loads(_schema_text(shape)))


@cache
def _schema_text(shape: type[BaseModel]) -> str:
    def bare(node: Any, names: bool = False) -> Any:
        if isinstance(node, list):
            return [bare(entry) for entry in node]
        if not isinstance(node, dict):
            return node
        return {
            key: bare(value, names=not names and key in ("properties", "$defs"))
            for key, value in node.items()
            if names or key not in ("title", "description")
        }

    return json.dumps(bare(shape.model_json_schema()))


def json_in(text: str) -> Any:
    """Return the one JSON object in a reply, past any thinking, prose or fence. Raises ValueError."""
    answer = text if _is_json(text) else _THOUGHT_ENDS.split(text)[-1]
    found = []
    at = 0
    while mark := _OBJECT_OR_THOUGHT.search(answer, at):
        if not mark["object"]:
            raise ValueError("the thinking never ended")
        try:
            value, at = _DECODER.raw_decode(answer, mark.start())
            if _ESCAPED_HALF.search(answer, mark.start(), at):
                # Half an emoji is valid JSON, but no record or file can hold it.
                value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="ignore"))
        except RecursionError:
            raise ValueError("its JSON is nested too deeply") from None
        found.append(value)
    if not found:
        raise ValueError("it holds no JSON object")
    if any(value != found[0] for value in found):
        raise ValueError("it holds more than one JSON object")
    return found[0]


def _is_json(text: str) -> bool:
    try:
        _DECODER.decode(text)
    except (ValueError, RecursionError):
        return False
    return True
