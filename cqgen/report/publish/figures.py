"""Figures for a paper, as PDF and PNG. Shapes and dashes tell things apart, so they need no colour."""

import io
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, product
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from cqgen.console import warn
from cqgen.domain.text import printable
from cqgen.report.document import Interval, Section
from cqgen.report.publish.fonts import Fonts, fonts_for
from cqgen.report.publish.scores import ASKED_CONTROLS, Scores, scores_of
from cqgen.report.render.curves import MAIN_SERIES, marked_steps, plot_series, title_of
from cqgen.report.training import read_curves
from cqgen.report.wording import label

_STYLE = {
    "font.size": 8,
    # A name with two dollar signs is no formula.
    "text.parse_math": False,
    # Many publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 300,
}
_WIDTH, _MARGINS, _LINE = 5.5, 0.55, 0.15
"""In inches: a figure, what its axis needs below it, and one line of text or of marks."""
_MOST_LINES, _LABEL_WIDTH, _LEGEND_WIDTH = 48, 30, 75
_GREY = "0.45"
_MARKS = [
    {"marker": shape, "color": "black", "markerfacecolor": fill}
    for shape, fill in product("os^DvP<X>*", ("black", "white"))
]
_CONTROL_MARKS = {
    name: {"marker": shape, "color": _GREY, "markerfacecolor": "white"}
    for name, shape in zip(ASKED_CONTROLS, "s^", strict=True)
}


def figure_files(section: Section) -> dict[str, bytes]:
    """Draw a section's figures, and return each file's content by the end of its name."""
    tasks = list(scores_of(section))
    fonts = fonts_for(_plain(text) for scores in tasks for text in _texts(scores))
    if fonts.missing:
        warn(
            f"No installed font has U+{ord(min(fonts.missing)):04X}, so figures show such characters by "
            "their codes. Install a font for that script, and delete matplotlib's font cache."
        )
    files = {}
    # A user's matplotlibrc may ask for TeX, which would read names as commands.
    with style.context(["default", _STYLE, {"font.family": fonts.families}]):
        for name, figure in _figures(section, tasks, fonts):
            # With no date, the same run gives the same bytes.
            for suffix, metadata in (("pdf", {"CreationDate": None}), ("png", {})):
                content = io.BytesIO()
                figure.savefig(content, format=suffix, metadata=metadata)
                files[f"{name}.{suffix}"] = content.getvalue()
    return files


def _figures(section: Section, tasks: Sequence[Scores], fonts: Fonts) -> Iterator[tuple[str, Figure]]:
    for scores in tasks:
        if not any(entry.score for entry in scores.entries):
            continue
        yield f"{scores.task}-scores", against_controls(scores, fonts)
        for field in scores.items:
            parts = list(by_slice(scores, field, fonts))
            for number, figure in enumerate(parts, 1):
                yield f"{scores.task}-by-{field}" + f"-{number}" * (len(parts) > 1), figure
    if curves := training_curves(section):
        yield "curves", curves


def against_controls(scores: Scores, fonts: Fonts) -> Figure:
    """Draw each run's score above its controls, with a line for chance and each other baseline."""
    rows = [one for entry in scores.entries for one in (entry, *entry.seeds)]
    asked = [name for name in ASKED_CONTROLS if any(row.controls.get(name) for row in rows)]
    figure, axes = _rows([row.name for row in rows], 1 + len(asked), scores.axis, fonts)
    # An arm's seeds follow it, each in a row of its own, since only they have controls.
    whole = [one for entry in scores.entries for one in (entry.score, *(None for _ in entry.seeds))]
    seeds = [one for entry in scores.entries for one in (None, *(seed.score for seed in entry.seeds))]
    legend = [(_marks(axes, whole, 0, 1 + len(asked), _MARKS[0]), "right story" if asked else "score")]
    if any(seeds):
        legend.append((_marks(axes, seeds, 0, 1 + len(asked), _MARKS[1]), "one seed"))
    for place, name in enumerate(asked, 1):
        found = [row.controls.get(name) for row in rows]
        legend.append((_marks(axes, found, place, 1 + len(asked), _CONTROL_MARKS[name]), label(name)))
    for (name, value), dashes in zip(scores.baselines.items(), cycle(("--", ":", "-."))):
        legend.append((axes.axvline(value, color=_GREY, linestyle=dashes, linewidth=0.9, zorder=1), name))
    _legend(figure, legend, fonts)
    return figure


def by_slice(scores: Scores, field: str, fonts: Fonts) -> Iterator[Figure]:
    """Draw every run's score for each value of `field`, in as many figures as fit a page each."""
    values, count = list(scores.items[field]), len(scores.entries)
    step = max(_MOST_LINES // (count + 1), 1)
    for start in range(0, len(values), step):
        shown = values[start : start + step]
        names = [f"{value} ({scores.items[field][value]:,})" for value in shown]
        figure, axes = _rows(names, count, scores.axis, fonts)
        axes.set_ylabel(f"{field} (items)")
        legend = [
            (_marks(axes, [entry.by[field][value] for value in shown], place, count, look), entry.name)
            for place, (entry, look) in enumerate(zip(scores.entries, cycle(_MARKS)))
        ]
        _legend(figure, legend, fonts)
        yield figure


def training_curves(section: Section) -> Figure | None:
    """Draw a panel for each main series of a training run. Other runs have none."""
    curves = read_curves(section.folder)
    names = [name for name in MAIN_SERIES if name in curves.series]
    if not names:
        return None
    across = min(len(names), 2)
    down = -(-len(names) // across)
    figure = Figure(figsize=(_WIDTH, 2.1 * down))
    for number, name in enumerate(names, 1):
        axes = figure.add_subplot(down, across, number)
        plot_series(name, curves.series[name], marked_steps(section.folder, curves), axes, ink="black")
        axes.set_ylabel(title_of(name))
        if len(axes.get_legend_handles_labels()[0]) > 1:
            axes.legend()
    return figure


def _texts(scores: Scores) -> Iterator[str]:
    yield from (one.name for entry in scores.entries for one in (entry, *entry.seeds))
    yield from (value for values in scores.items.values() for value in values)


def _plain(text: str) -> str:
    return " ".join(printable(text).encode(errors="replace").decode().split())


def _wrapped(text: str, fonts: Fonts) -> str:
    return textwrap.fill(fonts.drawable(_plain(text)), _LABEL_WIDTH)


def _rows(names: Sequence[str], marks: int, axis: str, fonts: Fonts) -> tuple[Figure, Any]:
    """Make a figure with a row for each name, from the top down, that has room for that many marks."""
    labels = [_wrapped(name, fonts) for name in names]
    lines = max(marks, *(text.count("\n") + 1 for text in labels)) + 0.7
    figure = Figure(figsize=(_WIDTH, _MARGINS + max(_LINE * lines * len(labels), 0.9)))
    axes = figure.subplots()
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlim=(0, 1), ylim=(len(labels) - 0.5, -0.5), xlabel=f"{axis}, with 95% intervals")
    axes.tick_params(axis="y", length=0, pad=6)
    for row in range(1, len(labels)):
        axes.axhline(row - 0.5, color="0.88", linewidth=0.6, zorder=0)
    return figure, axes


def _marks(axes: Any, found: Sequence[Interval | None], place: int, of: int, look: Mapping[str, str]) -> Any:
    """Draw a score and its interval in each row that has one, at `place` of `of`. Returns the points."""
    shift = (place - (of - 1) / 2) / (of + 0.7)
    known = {row + shift: one for row, one in enumerate(found) if one}
    lows, highs = [one.low for one in known.values()], [one.high for one in known.values()]
    axes.hlines(list(known), lows, highs, color=look["color"], linewidth=0.9)
    values = [one.value for one in known.values()]
    return axes.plot(values, list(known), linestyle="", markersize=4.5, clip_on=False, zorder=3, **look)[0]


def _legend(figure: Figure, entries: Sequence[tuple[Any, str]], fonts: Fonts) -> None:
    # matplotlib leaves out a label that starts with an underscore.
    labels = [textwrap.indent(_wrapped(name, fonts), " ") for _, name in entries]
    widest = max(len(line) for text in labels for line in text.splitlines() or [""])
    columns = min(len(labels), max(_LEGEND_WIDTH // (widest + 6), 1))
    lines = -(-len(labels) // columns) * max(text.count("\n") + 1 for text in labels)
    figure.set_figheight(figure.get_figheight() + 1.2 * _LINE * lines)
    handles = [handle for handle, _ in entries]
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, handletextpad=0.2)
