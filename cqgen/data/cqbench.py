"""CQ-Bench's own files: prose stories, with values written as `statement--attitude`."""

import re
from pathlib import Path
from typing import Any

from more_itertools import unique_everseen

from cqgen.data.files.tables import Columns, Row
from cqgen.data.transcripts import is_name, turns_of
from cqgen.store.hashing import digest

_COLUMNS = Columns(["story"], ["id", "questions", "values", "options", "original_values", "contradiction"])
_QUESTION = Columns(["value", "options", "gold label"], ["name"])
_SET_NAME = re.compile(
    r"dataset_(?:setting\d_)?(random|multiple|political|social|religious|ethical)(?![a-z])"
)
CARRIED = ("original_values", "contradiction", "pair", "language", "level", "country", "parallel")


def story_fields(row: Row) -> dict[str, Any]:
    """Convert a record in any of CQ-Bench's three layouts to the fields of a `Story`."""
    row = _COLUMNS.row(row.source, row.place, row.cells)
    if row.cells.get("questions") is None and row.cells.get("values") is None:
        raise row.error("a CQ-Bench story needs 'questions' or 'values'; add one")
    turns = turns_of(row, row.text("story"))
    speakers = {turn["speaker"] for turn in turns} - {""}
    values = _questions(row)
    held = [_candidate(row, text, speakers) for text in _list(row, "values")]
    offered = [_candidate(row, text, speakers) for text in _list(row, "options")] or held
    for value in held:
        if value not in offered:
            raise row.error(f"the value {value['statement']!r} is not among 'options'; add it there")

    named = _SET_NAME.match(Path(row.source).name)
    kind = named[1] if named else None
    regime = "category" if kind and kind not in ("random", "multiple") else kind
    return {
        # The same story gets the same id in each of the files that hold it.
        "id": row.text("id") or f"cqbench-{digest(turns)[:12]}",
        "origin": "CQ-Bench",
        "category": kind if regime == "category" else None,
        "regime": "multiple" if any(value["speaker"] for value in [*values, *held]) else regime,
        "turns": turns,
        "values": values,
        "candidates": [{**one, "held": one in held} for one in unique_everseen(offered, digest)],
        **{key: row.cells[key] for key in CARRIED if row.cells.get(key) is not None},
    }


def _list(row: Row, column: str) -> list[Any]:
    items = row.cells.get(column) or []
    if not isinstance(items, list):
        raise row.error(f"{column!r} must be a list")
    return items


def _questions(row: Row) -> list[dict[str, Any]]:
    values = []
    for number, record in enumerate(_list(row, "questions"), 1):
        question = _QUESTION.row(row.source, f"{row.place}, question {number}", record)
        name = question.text("name")
        values.append(
            {
                "statement": question.text("value"),
                "options": [option for option in _list(question, "options") if str(option).strip()],
                "attitude": question.text("gold label"),
                "speaker": name or None,
            }
        )
    return list(unique_everseen(values, digest))


def _candidate(row: Row, text: Any, speakers: set[str]) -> dict[str, Any]:
    statement, _, attitude = str(text).rpartition("--")
    if not isinstance(text, str) or not statement.strip() or not attitude.strip():
        raise row.error(f"write the value {text!r} as `statement--attitude`")
    name, _, rest = statement.partition(":")
    # Statements hold colons too ("Trust: your neighbours"), but with a space after them.
    has_name = rest.strip() and (name.strip() in speakers or (is_name(name) and rest[0].isalpha()))
    return {
        "statement": (rest if has_name else statement).strip(),
        "attitude": attitude.strip(),
        "speaker": name.strip() if has_name else None,
    }
