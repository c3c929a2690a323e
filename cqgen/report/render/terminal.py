"""A run's tables on standard output."""

import re
from collections.abc import Iterator
from pathlib import Path

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from cqgen.domain.records import Story
from cqgen.report.document import Section, Table, text_of
from cqgen.report.sections import sections_of
from cqgen.report.tables import overview
from cqgen.store.storage import read_rows

# Names come from users' files, and a control character among them could drive the terminal.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_SAMPLE_LABELS = 3
_GAP = 2
_NAME = 10
"""The width down to which a name may be folded."""


def show(folder: Path, full: bool = False) -> None:
    """Print the main tables of any run folder; with `full`, all of them."""
    own, *stages = sections_of(folder)
    # A terminal is read from the bottom, so results and the experiment's own notes come last.
    for section in [*sorted(stages, key=lambda stage: stage.kind in ("eval", "compare")), own]:
        if section.tables or section.notes or section.verdicts:
            print_section(section, full)


def show_summary(experiment: Path) -> None:
    """Print an experiment on one screen: a new story's labels, the results, and the notes on those."""
    console = Console(markup=False, highlight=False, emoji=False)
    own = sections_of(experiment)[0]
    console.rule(_text("Result", "bold"), align="left", style="dim")
    for fact in own.facts:
        console.print(_text(fact))
    for line, style in _sample(experiment / "generate" / "stories.jsonl"):
        # A label is never cut; a turn may be.
        console.print(_text(line, style), no_wrap=bool(style), overflow="ellipsis")
    for table in own.tables:
        console.print()
        console.print(_text(table.title, "bold"))
        for grid in _grids(table, console.width):
            grid.box = None
            console.print(grid)
    console.print()
    cautions = [message for found in overview.comparisons(experiment) for message in found["notes"]]
    for message in dict.fromkeys([*cautions, *own.notes]):
        console.print(_text(message, "yellow" if message in cautions else ""))


def _sample(stories: Path) -> Iterator[tuple[str, str]]:
    """The first labelled story's labels, each over the last answer in its evidence, with their styles."""
    story = next((Story.model_validate(row) for row in read_rows(stories) if row["values"]), None)
    for value in story.values[:_SAMPLE_LABELS] if story else ():
        yield f"  {value.statement} → {value.attitude}", ""
        if story and value.evidence:
            turns = [story.turns[number] for number in value.evidence]
            turn = next((one for one in reversed(turns) if not one.text.endswith("?")), turns[-1])
            yield f"    {turn.speaker}: {turn.text}", "dim"


def print_section(section: Section, full: bool) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.print()
    console.rule(_text(section.title, "bold"), align="left", style="dim")
    for fact in section.facts:
        console.print(_text(fact), soft_wrap=True)
    for table in section.tables:
        if full or not table.detail:
            console.print()
            console.print(_text(table.title, "bold"))
            for grid in _grids(table, console.width):
                console.print(grid)
            if table.caption:
                console.print(_text(table.caption, "dim"))
    for message in section.notes:
        console.print(_text(f"\nNote: {message}", "yellow"))
    for verdict in section.verdicts:
        console.print(_text(f"\n{verdict}", "bold"))


def _grids(table: Table, width: int) -> Iterator[RichTable]:
    """The table, with intervals under their values if need be, and then in several parts if need be."""
    cells = [[text_of(cell) for cell in row] for row in table.rows]
    widths = [max(map(cell_len, column)) for column in zip(table.columns, *cells, strict=True)]
    if sum(widths) + _GAP * (len(widths) - 1) > width:
        cells = [[text_of(cell, between="\n") for cell in row] for row in table.rows]
    # A column of numbers never gives way, so that no figure is folded or cut.
    least = [
        max([cell_len(line) for row in cells for line in row[at].splitlines()] + [min(cell_len(name), _NAME)])
        for at, name in enumerate(table.columns)
    ]
    least[0] = min(least[0], _NAME)
    parts = [[0]]
    for at in range(1, len(least)):
        if len(parts[-1]) > 1 and sum(least[taken] + _GAP for taken in parts[-1]) + least[at] > width:
            parts.append([0])
        parts[-1].append(at)
    for part in parts:
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        spare = width - sum(least[at] + _GAP for at in part[1:])
        grid.add_column(_text(table.columns[0]), overflow="fold", max_width=max(spare, least[0]))
        spare -= min(widths[0], spare)
        for at in part[1:]:
            extra = min(max(cell_len(table.columns[at]) - least[at], 0), spare)
            spare -= extra
            grid.add_column(
                _text(table.columns[at]), justify="right", overflow="fold", width=least[at] + extra
            )
        for row in cells:
            grid.add_row(*(_text(row[at]) for at in part))
        yield grid


def _text(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub(" ", text), style)
