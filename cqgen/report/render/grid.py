"""The page and the CSV of `cqgen infer`: conversations by statements."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from cqgen.domain.records import NOT_SHOWN, Statement
from cqgen.domain.scales import sides_of
from cqgen.report.document import Cell, Table
from cqgen.report.render.export import csv_text
from cqgen.report.render.html import write_page
from cqgen.report.sections import sections_of
from cqgen.store.runs import read_manifest
from cqgen.store.storage import Row, read_rows, write_text

READINGS = "readings.jsonl"
CONVERSATIONS = "conversations.jsonl"
STATEMENTS = "statements.jsonl"
_COLUMNS = ("conversation", "speaker", "statement", "attitude", "confidence", "evidence", "status")
_CELL = ("status", "attitude", "confidence", "evidence")
_SIDES = {1: "for", 0: "neutral", -1: "against"}


def write_attitudes_csv(path: Path, readings: Iterable[Row]) -> None:
    """Write a line for each reading. A failure has its `status`, and a blank attitude."""
    lines: list[list[Cell]] = []
    for row in readings:
        words = {"evidence": " ".join(map(str, row.get("evidence", ())))}
        words |= {"attitude": row["attitude"] or NOT_SHOWN} if row["status"] == "ok" else {}
        lines.append([words.get(column, row.get(column)) for column in _COLUMNS])
    # Without the byte-order mark, Excel garbles every letter outside ASCII.
    write_text(path, "\ufeff" + csv_text(Table("Attitudes", _COLUMNS, lines)))


def write_grid(folder: Path) -> Path:
    """Write `folder/report.html` from the files of an `infer` run. An unfinished one has no grid."""
    (section,) = sections_of(folder)
    # Only a complete run has all its readings, in the order of the grid.
    statements = read_rows(folder / STATEMENTS) if read_manifest(folder).status == "complete" else ()
    return write_page(
        folder,
        "grid.jinja",
        "grid.js",
        ["report.css", "grid.css"],
        section=section,
        statements=[_column(Statement.model_validate(row)) for row in statements],
        conversations=_conversations(folder),
    )


def _column(statement: Statement) -> Row:
    sides = [[option, _SIDES[side]] for side, options in sides_of(statement).items() for option in options]
    return {"text": statement.statement, "sides": sides}


def _conversations(folder: Path) -> Iterator[Row]:
    """Each conversation with its lines of the grid: one for the group, or one a speaker."""
    turns = {row["id"]: row["turns"] for row in read_rows(folder / CONVERSATIONS)}
    for name, readings in groupby(read_rows(folder / READINGS), itemgetter("conversation")):
        lines = [
            {"speaker": speaker, "cells": [[row.get(key) for key in _CELL] for row in own]}
            for speaker, own in groupby(readings, itemgetter("speaker"))
        ]
        yield {"id": name, "turns": [[turn["speaker"], turn["text"]] for turn in turns[name]], "lines": lines}
