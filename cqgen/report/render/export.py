"""A report as files to take elsewhere: CSV, Markdown, LaTeX and figures."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from cqgen.console import warn
from cqgen.domain.text import printable
from cqgen.errors import InputError
from cqgen.report.document import Cell, Interval, P, Table, text_of
from cqgen.report.publish.methods import methods
from cqgen.report.render.spreadsheets import inert
from cqgen.report.sections import sections_of
from cqgen.store.storage import write_bytes

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~]")


def write_csv(folder: Path, out: Path) -> list[Path]:
    """Write each table of the run in `folder` to a numbered CSV file in `out`, and return the files."""
    _refuse_a_file(out, "--csv")
    tables = [(section, table) for section in sections_of(folder) for table in section.tables]
    files = {
        out / f"{number:02}-{section.kind}-{slug(table.title)}.csv": csv_text(table)
        for number, (section, table) in enumerate(tables, 1)
    }
    _write_new(files, "--csv")
    return list(files)


def write_markdown(folder: Path, out: Path) -> Path:
    """Write the whole report of the run in `folder` to the file `out`."""
    _refuse_a_folder(out, "--markdown")
    blocks = []
    for section in sections_of(folder):
        blocks.append(f"## {_escaped(section.title)}")
        blocks += [_escaped(line) for line in (*section.facts, *section.verdicts)]
        blocks += [f"> {_escaped(message)}" for message in section.notes]
        if paragraph := methods(section):
            blocks += ["### Methods", _escaped(paragraph)]
        for table in section.tables:
            blocks += [f"### {_escaped(table.title)}", _markdown(table), _escaped(table.caption)]
    _write_new({out: "\n\n".join(filter(None, blocks)) + "\n"}, "--markdown")
    return out


def write_latex(folder: Path, out: Path) -> Path:
    """Write the whole report of the run in `folder` to the file `out`, as a LaTeX document."""
    from cqgen.report.publish.latex import document

    _refuse_a_folder(out, "--latex")
    _write_new({out: document(sections_of(folder))}, "--latex")
    return out


def write_figures(folder: Path, out: Path) -> list[Path]:
    """Write each figure of the run in `folder` to `out` as PDF and PNG, and return the files."""
    from cqgen.report.publish.figures import figure_files

    _refuse_a_file(out, "--figures")
    files = {
        # An experiment's files start with their stage's folder.
        out / "-".join([*section.folder.relative_to(folder).parts, name]): content
        for section in sections_of(folder)
        for name, content in figure_files(section).items()
    }
    if not files:
        warn(f"{folder} has no scores and no training curves, so there is no figure to draw.")
    _write_new(files, "--figures")
    return list(files)


def _refuse_a_file(out: Path, flag: str) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give {flag} a folder.")


def _refuse_a_folder(out: Path, flag: str) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give {flag} a file name.")


def _write_new(files: Mapping[Path, str | bytes], flag: str) -> None:
    """Write all the files, or none if one exists already with other content."""
    contents = {
        path: content.encode(errors="replace") if isinstance(content, str) else content
        for path, content in files.items()
    }
    for path, content in contents.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise InputError(f"{path} is already there, and is left as it is. Give {flag} a new name.")
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, [content])


def slug(title: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", title.lower()))[:50].strip("-")


def csv_text(table: Table) -> str:
    """Return a table as CSV. An interval takes three columns, and numbers keep their full precision."""
    wide = [any(isinstance(row[at], Interval) for row in table.rows) for at in range(len(table.columns))]
    header: list[Cell] = []
    for name, is_wide in zip(table.columns, wide, strict=True):
        name = name.removesuffix(" [95% interval]")
        header += [name, f"{name} low", f"{name} high"] if is_wide else [name]
    lines = [header] + [
        [part for cell, is_wide in zip(row, wide, strict=True) for part in _parts(cell, is_wide)]
        for row in table.rows
    ]
    text = io.StringIO()
    csv.writer(text).writerows([inert(c) if isinstance(c, str) else c for c in line] for line in lines)
    return text.getvalue()


def _parts(cell: Cell, wide: bool) -> Sequence[Cell]:
    if isinstance(cell, Interval):
        return cell.value, cell.low, cell.high
    plain = cell.value if isinstance(cell, P) else cell
    return (plain, None, None) if wide else (plain,)


def _markdown(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rows = [line(_escaped(c) if isinstance(c, str) else text_of(c) for c in row) for row in table.rows]
    rule = line(["---", *["--:"] * (len(table.columns) - 1)])
    return "\n".join([line(map(_escaped, table.columns)), rule, *rows])


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))
