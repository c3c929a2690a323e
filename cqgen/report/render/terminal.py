"""A run's tables on standard output."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import fill

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from cqgen.domain.records import Story
from cqgen.report.document import Section, Table, text_of
from cqgen.report.sections import sections_of
from cqgen.report.tables import overview
from cqgen.store.storage import Row, read_rows

# Names come from users' files, and a control character among them could drive the terminal.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_SAMPLE_LABELS = 3
_NARROW = 10
"""The width to which headings and names may be folded, in a table that does not fit otherwise."""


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
    for line in _sample(experiment / "generate" / "stories.jsonl"):
        console.print(line)
    for table in own.tables:
        console.print()
        console.print(_text(table.title, "bold"))
        for grid in _grids(table, range(1, len(table.columns)), console):
            grid.box = None
            console.print(grid)
    console.print()
    cautions = [message for found in overview.comparisons(experiment) for message in found["notes"]]
    for message in dict.fromkeys([*cautions, *own.notes]):
        console.print(_text(message, "yellow" if message in cautions else ""))


def _sample(stories: Path) -> Iterator[Padding]:
    """The labels of the story with the most varied ones, each over the last answer in its evidence."""
    if not (row := max(read_rows(stories), key=_attitudes, default=None)):
        return
    story = Story.model_validate(row)
    for value in story.values[:_SAMPLE_LABELS]:
        yield Padding.indent(_text(f"{value.statement} → {value.attitude}"), 2)
        if turns := [story.turns[number] for number in value.evidence]:
            turn = next((one for one in reversed(turns) if not one.text.endswith("?")), turns[-1])
            said = _text(f"{turn.speaker}: {turn.text}", "dim")
            # A label is never cut; a turn may be.
            said.no_wrap, said.overflow = True, "ellipsis"
            yield Padding.indent(said, 4)


def _attitudes(row: Row) -> int:
    return len({value["attitude"] for value in row["values"][:_SAMPLE_LABELS]})


def print_section(section: Section, full: bool) -> None:
    """Print a section's facts, tables, notes and verdicts; with `full`, its detailed tables too."""
    console = Console(markup=False, highlight=False, emoji=False)
    console.print()
    console.rule(_text(section.title, "bold"), align="left", style="dim")
    for fact in section.facts:
        console.print(_text(fact), soft_wrap=True)
    for table in section.tables:
        if full or not table.detail:
            console.print()
            console.print(_text(table.title, "bold"))
            for grid in _grids(table, range(1, len(table.columns)), console):
                console.print(grid)
            if table.caption:
                console.print(_text(table.caption, "dim"))
    for message in section.notes:
        console.print(_text(f"\nNote: {message}", "yellow"))
    for verdict in section.verdicts:
        console.print(_text(f"\n{verdict}", "bold"))


def _grids(table: Table, columns: Sequence[int], console: Console) -> Iterator[RichTable]:
    """Lay out the names and these columns: on one line a row, else narrowly, else in two halves."""
    for narrow in (False, True):
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        grid.add_column(_text(table.columns[0]), overflow="fold", max_width=_NARROW if narrow else None)
        for at in columns:
            heading = fill(table.columns[at], _NARROW) if narrow else table.columns[at]
            grid.add_column(_text(heading), justify="right", overflow="fold", no_wrap=len(columns) > 1)
        for row in table.rows:
            grid.add_row(*(_text(text_of(row[at], "\n" if narrow else " ")) for at in (0, *columns)))
        fits = console.measure(grid, options=console.options.update_width(10**6)).maximum <= console.width
        if fits or (narrow and len(columns) < 2):
            grid.columns[0].max_width = None  # The names get whatever room the figures leave.
            yield grid
            return
    half = len(columns) // 2
    yield from _grids(table, columns[:half], console)
    yield from _grids(table, columns[half:], console)


def _text(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub(" ", text), style)
