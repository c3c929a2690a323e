"""One reader for files of rows (CSV, TSV, xlsx, Parquet, JSON, JSONL, YAML), and one for configs.

The format is told from the content, never from the extension.
"""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from cqgen.data.files import documents
from cqgen.errors import InputError

MAX_TITLE_ROWS = 50
MAX_SHEET_CELLS = 20_000_000

Names = Sequence[str] | Mapping[str, Sequence[str]]
"""Column names, or each name with the other names that it goes by."""

_SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
_YAML_START = re.compile(r"""(?:[ \t]*(?:#.*)?\n)*+ *(---|%YAML|-\s|[\[{]|[\w "'-]{1,100}:(\s|$))""")
_Model = TypeVar("_Model", bound=BaseModel)


@dataclass(frozen=True)
class Row:
    source: str
    place: str
    """`line 3`, or what stands for it in a format without lines."""
    cells: dict[str, Any]
    """Columns that were asked for go by the names asked for. CSV and xlsx cells are stripped text."""

    @property
    def where(self) -> str:
        return f"{self.source}, {self.place}"

    def text(self, column: str) -> str:
        """Return a cell as stripped text, which is empty where the cell is absent or null."""
        value = self.cells.get(column)
        if isinstance(value, list | dict):
            raise self.error(f"{column!r} holds a list or mapping; give one piece of text")
        return cell_text(value)

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.where}: {problem}")

    def build(self, model: type[_Model], fields: Mapping[str, Any]) -> _Model:
        """Validate `fields` as a `model`. An error names this row and the first faulty field."""
        try:
            return model.model_validate(fields)
        except ValidationError as error:
            fault = error.errors()[0]
            field = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in fault["loc"]).lstrip(".")
            if fault["type"] == "missing":
                raise self.error(f"{field} is missing; add it") from None
            problem = re.sub(r"(valid )?\b[Tt]uple\b", "list", fault["msg"].removeprefix("Value error, "))
            raise self.error(f"{field}: {problem}" if field else problem) from None


def cell_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()


def _name_key(name: Any) -> str:
    return re.sub(r"[\W_]+", "", str(name).casefold())


class Columns:
    """The columns that a reader wants. Names match whatever their case, spacing and punctuation."""

    def __init__(self, required: Names, optional: Names = ()) -> None:
        self.required = tuple(required)
        self._last: tuple[list[str], list[str]] = [], []
        """The last record's keys, and our names for them. Most records have the keys of the one before."""
        self._known = {
            _name_key(alias): name
            for names in (required, optional)
            for name in names
            for alias in [name, *(names[name] if isinstance(names, Mapping) else ())]
        }

    def found_in(self, names: Iterable[Any]) -> set[str]:
        """Return the required columns that occur among `names`."""
        return {self._known.get(_name_key(name), "") for name in names}.intersection(self.required)

    def all_in(self, names: Iterable[Any]) -> bool:
        return len(self.found_in(names)) == len(self.required)

    def rename(self, names: Iterable[Any], where: str) -> list[str]:
        """Return `names` with each known one in our spelling. `where` starts an error."""
        given = [cell_text(name) for name in names]
        keys = [_name_key(name) for name in given]
        first: dict[str, str] = {}
        renamed = []
        for name, key in zip(given, keys, strict=True):
            ours = self._known.get(key, name)
            # Beside `statement` itself, a `question` column is something else.
            if _name_key(ours) != key and _name_key(ours) in keys:
                ours = name
            if ours and ours in first:
                raise InputError(f"{where}: {first[ours]!r} and {name!r} both give {ours!r}; rename one")
            first[ours] = name
            renamed.append(ours)
        return renamed

    def row(self, source: str, place: str, record: Any) -> Row:
        """Make a row from a mapping, which must have the required keys."""
        where = f"{source}, {place}"
        if not isinstance(record, Mapping):
            wanted = ", ".join(self.required)
            raise InputError(f"{where}: expected a record with the keys {wanted}, not {str(record)[:60]!r}")
        keys, names = self._last
        if not record or keys != list(map(repr, record)):
            if not self.all_in(record):
                raise InputError(f"{where}: {self.lacking(list(record), 'key')}")
            keys, names = self._last = list(map(repr, record)), self.rename(record, where)
        return Row(source, place, dict(zip(names, record.values(), strict=True)))

    def rows(self, source: str, records: Iterable[Any]) -> list[Row]:
        """Make a row from each record of a source that has no lines."""
        return [self.row(source, f"row {n}", record) for n, record in enumerate(records, 1)]

    def lacking(self, names: Sequence[Any], kind: str) -> str:
        """Word the error for required columns that are not among `names`."""
        missing = " or ".join(repr(name) for name in self.required if name not in self.found_in(names))
        seen = [str(name)[:30] for name in names[:12]]
        return f"no {missing} {kind} among {seen}; add or rename it"


def read_rows(path: Path, required: Names, optional: Names = ()) -> list[Row]:
    """Read a file's rows that are not empty. The header is the first row with the `required` columns."""
    columns = Columns(required, optional)
    data = documents.read_bytes(path)
    if data.startswith(b"PK\x03\x04"):
        rows = _workbook_rows(data, path, columns)
    elif data.startswith(b"PAR1"):
        rows = _parquet_rows(data, path, columns)
    elif data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or password-protected Excel file; save it as plain xlsx or CSV")
    elif data.startswith(b"\x1f\x8b"):
        raise InputError(f"{path} is compressed; unpack it with gunzip")
    else:
        rows = _text_rows(documents.decode(data, path), path, columns)
    if not rows:
        raise InputError(f"{path} has no rows; add at least one")
    return rows


def read_mapping(path: Path) -> dict[str, Any]:
    """Read a YAML or JSON file of one mapping. `yes` and `no` stay text, for the schema to interpret."""
    text = documents.decode(documents.read_bytes(path), path)
    if documents.looks_like_json(text) and text.lstrip().startswith("{"):
        values = [value for _, value in documents.json_values(text, path)]
    else:
        values, _ = documents.yaml_documents(text, path)
    if len(values) > 1:
        raise InputError(f"{path} holds {len(values)} documents; join them into one")
    if not values or not isinstance(values[0], dict):
        raise InputError(f"{path} holds no settings; write them as `key: value` lines")
    return {str(key): value for key, value in values[0].items()}


def _text_rows(text: str, path: Path, columns: Columns) -> list[Row]:
    if documents.looks_like_json(text):
        return _record_rows(list(documents.json_values(text, path)), {}, path, columns)
    line, separator, header = _find_header(text, columns)
    # Where one column is enough, YAML's `turns:` on a line of its own would pass for a header.
    is_yaml_key = sum(map(bool, header)) == 1 and ":" in "".join(header) and _YAML_START.match(text)
    if columns.all_in(header) and not is_yaml_key:
        body = list(_csv_cells(text, line, separator, path))
        return list(_grid_rows(str(path), f"line {line}", header, body, columns, separator))
    if _YAML_START.match(text) and not (columns.found_in(header) and ":" not in "".join(header)):
        values, lines = documents.yaml_documents(text, path)
        items = [item for value in values for item in (value if isinstance(value, list) else [value])]
        return _record_rows([(lines.get(id(item)), item) for item in items], lines, path, columns)
    if text.startswith(("```", "//", "/*")):
        raise InputError(f"{path}, line 1: a code fence or comment is not data; remove it")
    raise InputError(f"{path}, line {line}: {columns.lacking(header, 'column')}")


def _record_rows(
    values: Sequence[tuple[int | None, Any]], lines: Mapping[int, int], path: Path, columns: Columns
) -> list[Row]:
    records = [(f"line {line}" if line else f"item {n}", value) for n, (line, value) in enumerate(values, 1)]
    if len(records) == 1 and isinstance(whole := records[0][1], dict) and not columns.all_in(whole):
        records = [
            (f"line {lines[id(value)]}" if id(value) in lines else place, value)
            for place, value in _unwrap(whole, columns)
        ] or records
    return [columns.row(str(path), place, value) for place, value in records if value not in (None, {})]


def _unwrap(whole: dict[Any, Any], columns: Columns) -> list[tuple[str, Any]]:
    """The records of `{"items": [record, ...]}` or of `{"Q1": record, ...}`."""

    def is_record(value: Any) -> bool:
        return isinstance(value, dict) and bool(columns.found_in(value))

    lists = {k: v for k, v in whole.items() if isinstance(v, list) and any(map(is_record, v))}
    if lists:
        return [(f"item {n} of {k!r}", v) for k, items in lists.items() for n, v in enumerate(items, 1)]
    if any(map(is_record, whole.values())):
        return [(f"entry {key!r}", value) for key, value in whole.items() if isinstance(value, dict)]
    return []


def _find_header(text: str, columns: Columns) -> tuple[int, str, list[str]]:
    """The last line, separator and cells of the row that names most of the required columns."""
    csv.field_size_limit(documents.MAX_LINE_CHARS)
    top = list(islice(io.StringIO(text), MAX_TITLE_ROWS + 1))
    declared = re.fullmatch(r'"?sep=(.)"?\s*', top[0], re.IGNORECASE)
    found = []
    for separator in declared[1] if declared and declared[1] in _SEPARATORS else _SEPARATORS:
        reader = csv.reader(top, delimiter=separator, skipinitialspace=True)
        found += [(reader.line_num, separator, cells) for cells in reader]
    return max(found, key=lambda row: (len(columns.found_in(row[2])), bool(row[2]), -row[0], len(row[2])))


def _csv_cells(text: str, header_line: int, separator: str, path: Path) -> Iterator[tuple[str, list[str]]]:
    body = islice(io.StringIO(text), header_line, None)
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for cells in reader:
            yield f"line {line}", [cell.strip() for cell in cells]
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quoted cell does not close properly ({error}); "
            'put the whole cell in quotes, and write a quote inside it as ""'
        ) from None


def _grid_rows(
    source: str,
    header_place: str,
    header: Sequence[str],
    body: Sequence[tuple[str, list[str]]],
    columns: Columns,
    separator: str | None = None,
) -> Iterator[Row]:
    names = columns.rename(header, f"{source}, {header_place}")
    width = max(at for at, name in enumerate(names, 1) if name)
    # Where the last column may be blank, a stray separator shifts cells into it and leaves nothing beyond.
    may_shift = separator and any(len(c) == len(header) and any(c) and not c[width - 1] for _, c in body)
    for place, cells in body:
        if not any(cells) or cells == [name.strip() for name in header]:
            continue
        if any(cells[width:]) or (may_shift and len(cells) > len(header) and cells[width - 1]):
            fix = "give every filled column a name"
            if separator:
                fix = f"a cell probably holds an unquoted {_SEPARATORS[separator]}: put it in double quotes"
            raise InputError(f"{source}, {place}: {len(cells)} cells under a header of {width}; {fix}")
        yield Row(
            source, place, {name: cell for name, cell in zip_longest(names, cells, fillvalue="") if name}
        )


def _workbook_rows(data: bytes, path: Path, columns: Columns) -> list[Row]:
    rows: list[Row] = []
    tops: list[list[str]] = []
    for title, grid in _sheets(data, path).items():
        tops += grid[: MAX_TITLE_ROWS + 1]
        at = next((at for at, cells in enumerate(grid[: MAX_TITLE_ROWS + 1]) if columns.all_in(cells)), None)
        if at is not None:
            (place, header), *body = [(f"sheet {title!r} row {n}", c) for n, c in enumerate(grid, 1)][at:]
            rows += _grid_rows(str(path), place, header, body, columns)
    nearest = max(tops, key=lambda cells: (len(columns.found_in(cells)), any(cells)), default=[])
    if not columns.all_in(nearest):
        raise InputError(f"{path}: {columns.lacking(nearest, 'column')}")
    return rows


def _check_unpacked(size: int, path: Path) -> None:
    if size > documents.MAX_FILE_BYTES:
        raise InputError(f"{path} unpacks to more than {documents.MAX_FILE_BYTES >> 20} MiB; split it")


def _sheets(data: bytes, path: Path) -> dict[str, list[list[str]]]:
    from openpyxl import load_workbook

    sheets: dict[str, list[list[str]]] = {}
    cells = 0
    try:
        _check_unpacked(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()), path)
        # openpyxl warns of styles and extensions that it skips, none of which bear on the cells.
        with warnings.catch_warnings(action="ignore"):
            for sheet in load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
                if sheet.sheet_state != "visible":
                    continue
                sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
                grid = sheets[sheet.title] = []
                for values in sheet.iter_rows(values_only=True):
                    cells += len(values) + 1
                    if cells > MAX_SHEET_CELLS:
                        raise InputError(f"{path} has more than {MAX_SHEET_CELLS:,} cells; save it as CSV")
                    grid.append([cell_text(value).replace("_x000D_", "") for value in values])
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in zipfile, zlib, the XML parser or openpyxl.
        raise InputError(f"{path} is not a readable xlsx file ({error}); save it as xlsx or CSV") from None
    return sheets


def _parquet_rows(data: bytes, path: Path, columns: Columns) -> list[Row]:
    import pyarrow
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pyarrow.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        _check_unpacked(sum(group.total_byte_size for group in groups), path)
        records = file.read().to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file ({error}); fetch it again") from None
    return columns.rows(str(path), records)
