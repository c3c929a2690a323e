"""report.html: one page that needs nothing else, not even a network."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from cqgen.report.document import Interval, Table, text_of
from cqgen.report.render.browser import browser_data
from cqgen.report.render.curves import curves
from cqgen.report.render.export import csv_text, slug
from cqgen.report.render.reliability import reliability
from cqgen.report.sections import sections_of
from cqgen.store.storage import write_bytes

_PAGE = Path(__file__).parent / "page"


def write_report(folder: Path) -> Path:
    """Write `folder/report.html` from the files of a run of any kind."""
    sections = [
        (section, curves(section.folder) | reliability(section), browser_data(section))
        for section in sections_of(folder)
    ]
    return write_page(folder, "report.jinja", "browser.js", ["report.css"], sections=sections)


def write_page(folder: Path, template: str, script: str, styles: Sequence[str], **content: object) -> Path:
    """Write `folder/report.html` from files of `page/`, with the script and the styles inside it."""
    code = (_PAGE / script).read_text(encoding="utf-8")
    environment = Environment(
        loader=FileSystemLoader(_PAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters.update(
        text=text_of, csv=csv_text, slug=slug, base64=_base64, groups=_groups, reach=_reach
    )
    environment.tests["interval"] = lambda cell: isinstance(cell, Interval)
    page = environment.get_template(template).generate(
        content,
        name=folder.resolve().name,
        folder=folder,
        style="".join((_PAGE / name).read_text(encoding="utf-8") for name in styles),
        script=code,
        # The page's policy allows this script alone, should any text ever slip past the escaping.
        script_hash=base64.b64encode(hashlib.sha256(code.encode()).digest()).decode(),
    )
    path = folder / "report.html"
    write_bytes(path, (part.encode(errors="replace") for part in page))
    return path


def _base64(text: str) -> str:
    return base64.b64encode(text.encode(errors="replace")).decode()


def _groups(tables: Sequence[Table]) -> Iterator[tuple[str, bool, list[Table]]]:
    """Neighbouring tables that fold together, or that stand side by side as matrices."""
    for (fold, matrices), group in groupby(tables, lambda table: (table.fold, table.style == "matrix")):
        yield fold, matrices, list(group)


def _reach(table: Table) -> float:
    """Half the width of the axis that a table's differences share."""
    ends = [max(-c.low, c.high) for row in table.rows for c in row if isinstance(c, Interval) and c.signed]
    return max([*ends, 0.05])
