"""Training curves, one small SVG a series."""

import io
import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from cqgen.report.wording import label
from cqgen.store.storage import read_rows

_FIRST = ("loss", "eval_loss", "reward")
INK, LINE = "#7a828e", "#3d7fd1"


def curves(folder: Path) -> dict[str, str]:
    """Each series of the folder's curves.jsonl, by its label."""
    series: dict[str, dict[float, float]] = defaultdict(dict)
    for row in read_rows(folder / "curves.jsonl"):
        for name, value in row.items():
            if name not in ("step", "epoch") and type(value) in (int, float) and math.isfinite(value):
                # A resumed run repeats the steps after its checkpoint, and the later ones are what happened.
                series[name][row["step"]] = value
    names = sorted(series, key=lambda name: _FIRST.index(name) if name in _FIRST else len(_FIRST))
    return {label(name): svg(partial(_draw, sorted(series[name].items()))) for name in names}


def _draw(points: list[tuple[float, float]], axes: Any) -> None:
    from matplotlib.ticker import MaxNLocator

    axes.plot(*zip(*points, strict=True), color=LINE, marker="o" if len(points) < 30 else "", markersize=3)
    axes.set_xlabel("step", color=INK)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def svg(draw: Callable[[Any], None]) -> str:
    """A small plot in the page's colours. `draw` is given its axes."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    # The salt and the missing date make the same data give the same bytes.
    with rc_context({"svg.hashsalt": "cqgen", "svg.fonttype": "none", "font.size": 9}):
        figure = Figure(figsize=(3.6, 2.1), layout="constrained")
        axes = figure.subplots()
        draw(axes)
        axes.tick_params(colors=INK)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(INK)
        text = io.StringIO()
        figure.savefig(text, format="svg", transparent=True, metadata={"Date": None})
    return text.getvalue()
