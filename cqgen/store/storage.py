"""Files that survive an interruption: whole-file replacement, and append-only rows."""

import json
import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from cqgen.errors import InputError

Row = dict[str, Any]

# JSON allows these in a string, but `str.splitlines` and some editors end a line at them.
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")


def _encode(data: Any, indent: int | None = None) -> bytes:
    plain = data.model_dump(mode="json") if isinstance(data, BaseModel) else data
    text = json.dumps(plain, ensure_ascii=False, allow_nan=False, indent=indent)
    text = _LINE_BREAKS.sub(lambda mark: f"\\u{ord(mark[0]):04x}", text)
    return text.encode(errors="backslashreplace") + b"\n"


def write_bytes(path: Path, chunks: Iterable[bytes]) -> None:
    """Replace a file in one step, so that it is never seen half written."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            # Without this, a power cut can leave the new name on an empty file.
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, [text.encode(errors="replace")])


def write_json(path: Path, data: Any) -> None:
    write_bytes(path, [_encode(data, indent=2)])


def write_rows(path: Path, rows: Iterable[Mapping[str, Any] | BaseModel]) -> None:
    write_bytes(path, map(_encode, rows))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}. Restore it, or run again in a new folder.") from None


def read_rows(path: Path) -> Iterator[Row]:
    """Yield the rows of a file that cqgen wrote, or none if it is absent. Skips a torn last line."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if (row := _row_in(line)) is not None:
                yield row
            elif line.strip() and line.endswith(b"\n"):
                raise InputError(f"{path}, line {number} is damaged. Delete it to redo that row.")


def compact(data: Any) -> Any:
    """Copy JSON data with its strings shared, to save memory: rows repeat their keys and statements."""
    if isinstance(data, dict):
        return {sys.intern(key): compact(value) for key, value in data.items()}
    if isinstance(data, list):
        return [compact(value) for value in data]
    return sys.intern(data) if isinstance(data, str) else data


def _row_in(line: bytes) -> Row | None:
    try:
        row = json.loads(line)
    except ValueError:
        return None
    return row if isinstance(row, dict) else None


class Rows:
    """An append-only file of rows, each with an `id`. A row is on disk when `append` returns."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.exists():
            _mend_last_line(path)
        try:
            self._ids = {row["id"] for row in read_rows(path)}
        except KeyError:
            raise InputError(f"{path} holds a row without an id. Delete that line to redo it.") from None

    def __contains__(self, row_id: str) -> bool:
        return row_id in self._ids

    def __iter__(self) -> Iterator[Row]:
        return read_rows(self.path)

    def append(self, row: Mapping[str, Any] | BaseModel) -> None:
        """Add a row, unless its id is there already."""
        plain = row.model_dump(mode="json") if isinstance(row, BaseModel) else row
        if plain["id"] not in self._ids:
            try:
                with self.path.open("ab") as file:
                    file.write(_encode(plain))
            except OSError:
                # A later row must not be joined to the part of this one that fitted on the disk.
                with suppress(OSError):
                    _mend_last_line(self.path)
                raise
            self._ids.add(plain["id"])


def _mend_last_line(path: Path) -> None:
    """Cut a torn line off in place, which works on a full disk too."""
    with path.open("rb") as file:
        last = b"".join(deque(file, maxlen=1))
        size = file.tell()
    if not last or last.endswith(b"\n"):
        return
    if _row_in(last) is None:
        os.truncate(path, size - len(last))
    else:
        with path.open("ab") as file:
            file.write(b"\n")
