"""A report as a LaTeX document of booktabs tables, each of which can be pasted into a paper."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cqgen.domain.text import printable
from cqgen.report.document import Cell, Section, Table, text_of
from cqgen.report.publish.methods import methods
from cqgen.report.publish.tex_text import as_wide, declarations, escaped

# In characters and lines of the tables' type. A page is a little narrower: \resizebox does the rest.
_PAGE_WIDTH, _PAGE_LINES = 120, 52
_WIDEST_TEXT, _NARROWEST_HEADER, _GAP = 36, 16, 3
_CAPTION_WIDTH = 80
_EM_PER_CHARACTER = 0.5

_OPENING = r"""% Written by cqgen. Compile it with pdflatex.
% In another document, a table needs booktabs, graphicx and T1 font encoding.
\documentclass{article}
\usepackage[a4paper,margin=2cm]{geometry}
\usepackage{booktabs,graphicx,float,iftex}
\ifpdftex
  \usepackage[T1]{fontenc}
  \usepackage{lmodern}
\else
  \usepackage{fontspec}
  % \setmainfont{a font that has every script in this file}
\fi
% A character that the font lacks is an error, and not a gap.
\tracinglostchars=3
\floatplacement{table}{H}
\setlength{\belowcaptionskip}{4pt}
\setlength{\parskip}{4pt}
\raggedright
"""


@dataclass(frozen=True)
class _Column:
    header: list[str]
    """Its lines."""
    cells: list[Cell]
    width: int
    align: str
    """`l`, `r`, or `p` for text that wraps."""


def document(sections: Sequence[Section]) -> str:
    """Return a whole LaTeX file: each section's findings, methods and tables."""
    blocks = []
    for section in sections:
        blocks.append(rf"\section*{{{escaped(section.title)}}}")
        blocks += map(escaped, (*section.facts, *section.verdicts))
        blocks += [rf"\emph{{Note.}} {escaped(message)}" for message in section.notes]
        if paragraph := methods(section):
            blocks.append(rf"\paragraph{{Methods.}} {escaped(paragraph)}")
        blocks += [part for table in section.tables for part in tables(table)]
    body = "\n\n".join(blocks)
    return f"{_OPENING}{declarations(body)}\\begin{{document}}\n\n{body}\n\n\\end{{document}}\n"


def tables(table: Table) -> Iterator[str]:
    """Yield a table as `table` environments that each fit a page. Every part repeats the first column."""
    columns = [_column(name, [row[at] for row in table.rows]) for at, name in enumerate(table.columns)]
    room = _PAGE_LINES - len(textwrap.wrap(f"{table.title} {table.caption}", _CAPTION_WIDTH))
    parts = [(group, rows) for group in _across(columns) for rows in _down(group, room)]
    for number, (group, rows) in enumerate(parts, 1):
        title = table.title + (f" (part {number} of {len(parts)})" if len(parts) > 1 else "")
        caption = f"{title}. {table.caption}" if table.caption else title
        yield "\n".join(
            [
                r"\begin{table}",
                r"\centering\small",
                rf"\caption{{{escaped(caption)}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{''.join(map(_specifier, group))}}}",
                r"\toprule",
                _line([_header(column) for column in group]),
                r"\midrule",
                *(_line([_cell(column, row) for column in group]) for row in rows),
                r"\bottomrule",
                r"\end{tabular}}",
                r"\end{table}",
            ]
        )


def _column(name: str, cells: list[Cell]) -> _Column:
    longest = max((len(as_wide(text_of(cell))) for cell in cells), default=0)
    words = all(isinstance(cell, str) for cell in cells if cell is not None)
    align = "p" if longest > _WIDEST_TEXT else "l" if words else "r"
    width = min(longest, _WIDEST_TEXT)
    header = textwrap.wrap(printable(name), max(width, _NARROWEST_HEADER))
    return _Column(header, cells, max([width, *(len(as_wide(line)) for line in header)]), align)


def _across(columns: Sequence[_Column]) -> list[list[_Column]]:
    first, *others = columns
    groups = [[first]]
    for column in others:
        if sum(one.width + _GAP for one in (*groups[-1], column)) > _PAGE_WIDTH:
            groups.append([first])
        groups[-1].append(column)
    return groups


def _down(columns: Sequence[_Column], room: int) -> list[list[int]]:
    room -= max(len(column.header) for column in columns)
    pages: list[list[int]] = [[]]
    lines = 0
    for row in range(len(columns[0].cells)):
        height = max(_height(column, row) for column in columns)
        if pages[-1] and lines + height > room:
            pages.append([])
            lines = 0
        pages[-1].append(row)
        lines += height
    return pages


def _height(column: _Column, row: int) -> int:
    text = as_wide(text_of(column.cells[row]))
    return max(len(textwrap.wrap(text, column.width)), 1) if column.align == "p" else 1


def _specifier(column: _Column) -> str:
    return f"p{{{column.width * _EM_PER_CHARACTER:g}em}}" if column.align == "p" else column.align


def _header(column: _Column) -> str:
    lines = r" \\ ".join(map(escaped, column.header))
    if len(column.header) < 2:
        return lines
    return rf"\begin{{tabular}}[b]{{@{{}}{'r' if column.align == 'r' else 'l'}@{{}}}}{lines}\end{{tabular}}"


def _cell(column: _Column, row: int) -> str:
    cell = column.cells[row]
    text = escaped(text_of(cell))
    if column.align == "p":
        return rf"\raggedright {text}"
    return text if isinstance(cell, str) else re.sub(r"-(?=\d)", "$-$", text)


def _line(cells: Sequence[str]) -> str:
    # In a last cell, \raggedright takes \\ for a line break of its own.
    return " & ".join(cells) + (r" \tabularnewline" if cells[-1].startswith(r"\raggedright") else r" \\")
