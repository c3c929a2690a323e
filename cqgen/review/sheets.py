"""A sheet as CSV and as xlsx. Each turn has its own row, since a spreadsheet caps a row's height."""

import csv
import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from openpyxl import Workbook
from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
from openpyxl.worksheet.datavalidation import DataValidation
from rich.cells import cell_len

from cqgen.report.render.spreadsheets import inert
from cqgen.review.key import Question
from cqgen.review.questions import Blank, Heading, Line

_WIDTHS = {"item": 16, "text": 90, "choices": 34, "answer": 28, "comment": 30}
_ROW_CHARACTERS = 900
_LINE_POINTS, _ROW_POINTS = 15, 409
_LIST_CHARACTERS = 255
_NOT_XML = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ufffe\uffff]")


def cells_of(line: Line) -> list[str]:
    """Return a line's cells as a person sees them."""
    if isinstance(line, Question):
        choices = ("\n" if line.lettered else " / ").join(line.choices)
        cells = [line.id, line.text, choices, "", ""]
    else:
        cells = ["", line if isinstance(line, str) else line.text, "", "", ""]
    return [_NOT_XML.sub(" ", cell) for cell in cells]


def write_csv(path: Path, lines: Sequence[Line]) -> None:
    # Without the byte-order mark, Excel reads UTF-8 as its legacy encoding.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_WIDTHS)
        writer.writerows([inert(cell) for cell in cells_of(line)] for line in _fitted(lines))


def write_xlsx(path: Path, lines: Sequence[Line]) -> None:
    book = Workbook()
    sheet = book.active
    sheet.title, sheet.freeze_panes = "Review", "A2"
    bold, wrapped = Font(bold=True), Alignment(wrap_text=True, vertical="top")
    grey, yellow = (PatternFill("solid", fgColor=colour) for colour in ("E8E8E8", "FFF4CC"))
    ruled = Border(top=Side("thin", color="BBBBBB"), bottom=Side("thin", color="BBBBBB"))
    sheet.append(list(_WIDTHS))
    for cell, width in zip(sheet[1], _WIDTHS.values(), strict=True):
        cell.font, cell.fill = bold, grey
        sheet.column_dimensions[cell.column_letter].width = width
    lists: dict[str, DataValidation] = {}
    for number, line in enumerate(_fitted(lines), 2):
        texts = cells_of(line)
        row = [sheet.cell(number, column, text or None) for column, text in enumerate(texts, 1)]
        for cell in row:
            cell.alignment = wrapped
            if cell.value:
                # The type stops a formula from running now, the prefix once someone has edited the cell.
                cell.data_type, cell.quotePrefix = "s", True
            if isinstance(line, Heading):
                cell.font, cell.fill = bold, grey
            elif isinstance(line, Question | Blank):
                cell.border = ruled
        sheet.row_dimensions[number].height = _height(texts)
        # As text, a comment such as "- unclear" or "1/2" is taken for neither a formula nor a date.
        row[4].number_format = "@"
        if isinstance(line, Question | Blank):
            row[3].fill, row[3].number_format = yellow, "@"
        if isinstance(line, Question):
            offered = _drop_down(line)
            if offered not in lists:
                lists[offered] = DataValidation("list", formula1=f'"{offered}"', allow_blank=True)
                sheet.add_data_validation(lists[offered])
            lists[offered].add(row[3])
    book.save(path)


def _fitted(lines: Sequence[Line]) -> Iterator[Line]:
    for line in lines:
        if isinstance(line, str):
            yield from textwrap.wrap(line, _ROW_CHARACTERS, break_on_hyphens=False) or [""]
        else:
            yield line


def _height(texts: Sequence[str]) -> int:
    """Not every spreadsheet fits a row to its wrapped text when it opens the file."""
    lines = max(
        sum(math.ceil(cell_len(part) / (0.95 * width)) or 1 for part in text.split("\n"))
        for text, width in zip(texts, _WIDTHS.values(), strict=True)
    )
    return min(lines * _LINE_POINTS + 3, _ROW_POINTS)


def _drop_down(question: Question) -> str:
    """Excel's lists are short and cannot quote a comma, so options that do not fit go by letter alone."""
    whole = ",".join(question.choices)
    if len(whole) > _LIST_CHARACTERS or any(
        re.search(r'[,;"\n]', choice) or _NOT_XML.search(choice) for choice in question.choices
    ):
        return ",".join(choice[0] for choice in question.choices)
    return whole
