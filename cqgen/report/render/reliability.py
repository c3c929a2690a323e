"""MSQA's reliability plot: how often replies are right against how sure they say they are."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from cqgen.report.document import Section
from cqgen.report.render.curves import INK, LINE, svg
from cqgen.store.storage import read_json


def reliability(section: Section) -> dict[str, str]:
    """Plot each of the section's runs that has stated confidences, and return the SVGs by title."""
    runs = {}
    if section.kind == "eval" and section.tables and (path := section.folder / "metrics.json").is_file():
        runs = {"Reliability": read_json(path)}
    elif section.kind == "compare" and (path := section.folder / "comparison.json").is_file():
        runs = {f"Reliability: {run['name']}": run["metrics"] for run in read_json(path)["runs"]}
    return {
        f"{title} (ECE {found['ece']:.3f})": svg(partial(_draw, found["bins"]))
        for title, metrics in runs.items()
        if (found := metrics.get("msqa", {}).get("calibration")) and found["bins"]
    }


def _draw(bins: Sequence[Mapping[str, Any]], axes: Any) -> None:
    axes.plot([0, 1], [0, 1], color=INK, linestyle=":", linewidth=1)
    stated = [one["confidence"] for one in bins]
    value, low, high = ([one["accuracy"][key] for one in bins] for key in ("value", "low", "high"))
    axes.vlines(stated, low, high, color=LINE, alpha=0.4)
    axes.plot(stated, value, "o", color=LINE, markersize=4)
    axes.set_xlabel("stated confidence", color=INK)
    axes.set_ylabel("share right", color=INK)
