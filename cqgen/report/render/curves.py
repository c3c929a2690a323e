"""Training curves, one small SVG a series."""

import io
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from cqgen.report.training import VALIDATION, Curves, Series, read_curves, running_mean
from cqgen.report.wording import label
from cqgen.store.storage import read_json

MAIN_SERIES = ("reward", "eval_reward", "flat_groups", "reply_tokens", "loss", "eval_loss")
_SHARES = ("flat_groups", "cut_off")
_TITLES = {
    "flat_groups": "share of flat groups",
    "reply_tokens": "reply length, in tokens",
    "cut_off": "share of replies cut off",
    "tokens": "tokens a step",
}
_FEW = 30
"""Fewer points than this are each marked. More are noisy, and get a running mean."""
INK, LINE, _ALARM = "#7a828e", "#3d7fd1", "#d1493d"


def curves(folder: Path) -> dict[str, str]:
    """Plot each series of the folder's curves.jsonl, and return the SVGs by title."""
    found = read_curves(folder)
    marks = marked_steps(folder, found)
    names = [name for name in MAIN_SERIES if name in found.series]
    names += [name for name in found.series if name not in MAIN_SERIES]
    return {title_of(name): svg(partial(plot_series, name, found.series[name], marks)) for name in names}


def title_of(series: str) -> str:
    return _TITLES.get(series, label(series))


def marked_steps(folder: Path, found: Curves) -> dict[str, int]:
    """Return the step at which the run diverged, or else the one whose adapter was kept, under that word."""
    if found.diverged:
        return {"diverged": found.diverged[0]}
    if found.series and (folder / "metrics.json").is_file():
        [metrics] = read_json(folder / "metrics.json").values()
        return {"kept": metrics["best_step"]} if metrics.get("best_step") else {}
    return {}


def plot_series(name: str, series: Series, marks: Mapping[str, int], axes: Any, ink: str = "") -> None:
    """Draw one series and the marked steps on `axes`, in the page's colours or all in `ink`."""
    from matplotlib.ticker import MaxNLocator

    line = ink or LINE
    if len(series) < _FEW or name in (*VALIDATION, "learning_rate"):
        axes.plot(series.keys(), series.values(), color=line, marker="o" * (len(series) < _FEW), markersize=3)
    else:
        means = running_mean(series)
        axes.plot(series.keys(), series.values(), color=line, alpha=0.3, linewidth=0.8, label="as logged")
        axes.plot(means.keys(), means.values(), color=line, label="running mean")
    for text, step in marks.items():
        colour = ink or (_ALARM if text == "diverged" else INK)
        axes.axvline(step, color=colour, linestyle="--", linewidth=1)
        axes.text(step, 1.02, text, color=colour, ha="right", transform=axes.get_xaxis_transform())
    if name in _SHARES:
        axes.set_ylim(-0.03, 1.03)
    axes.set_xlabel("step", color=ink or INK)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def svg(draw: Callable[[Any], None]) -> str:
    """Return a small SVG plot in the page's colours. `draw` is given its axes."""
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
