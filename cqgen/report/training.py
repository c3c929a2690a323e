"""A training run's curves.jsonl as series, and what they say in words."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

from cqgen.report.wording import label
from cqgen.store.storage import read_rows

VALIDATION = ("eval_loss", "eval_reward")
_SHORTEST_WINDOW = 5
_LOSS_REGAINED = 0.5
"""The share of its first loss that a run must gain back, from its lowest, to count as diverging."""
_REWARD_LOST = 0.25
_STANDARD_ERRORS = 4

Series = dict[int, float]


@dataclass(frozen=True)
class Curves:
    series: dict[str, Series]
    """Each quantity's values, by step and in order."""
    diverged: tuple[int, str] | None
    """The step at which training stopped, and the quantity that was no longer a number."""


def read_curves(folder: Path) -> Curves:
    series: dict[str, Series] = defaultdict(dict)
    diverged = None
    for row in read_rows(folder / "curves.jsonl"):
        if "diverged" in row:
            diverged = row["step"], str(row["diverged"])
        for name, value in row.items():
            if name not in ("step", "epoch") and type(value) in (int, float) and math.isfinite(value):
                # A resumed run repeats the steps after its checkpoint, and the later ones are what happened.
                series[name][row["step"]] = value
    return Curves({name: dict(sorted(values.items())) for name, values in series.items()}, diverged)


def running_mean(series: Series) -> Series:
    """The mean of each tenth of the steps, at that window's middle. Empty for a very short series."""
    steps, values = list(series), list(series.values())
    size = _window(series)
    return {steps[at + size // 2]: fmean(values[at : at + size]) for at in range(len(values) - size + 1)}


def _window(series: Series) -> int:
    return max(len(series) // 10, _SHORTEST_WINDOW)


def verdicts(kind: str, curves: Curves, metrics: Mapping[str, Any]) -> Iterator[str]:
    """Sentences on whether training diverged, and on which step's adapter was kept."""
    if curves.diverged:
        step, name = curves.diverged
        yield (
            f"Training diverged at step {step}: the {label(name)} was not finite, and no adapter was saved. "
            "Lower learning_rate, or use bfloat16 or float32, with a new --out."
        )
    else:
        yield from _drift(kind, curves)
    best = metrics.get("best_step")
    for name in VALIDATION:
        if best in (values := curves.series.get(name, {})):
            last = max(values)
            later = f" At step {last} it was {values[last]:.3f}." if last != best else ""
            yield f"Step {best} is kept, for the best {label(name)}: {values[best]:.3f}.{later}"


def _drift(kind: str, curves: Curves) -> Iterator[str]:
    # GRPO's loss stays near zero whatever happens, so its reward is what tells.
    name = "reward" if kind == "grpo" else "loss"
    series = curves.series.get(name, {})
    means = running_mean(series)
    if not means:
        return
    first, last = means[min(means)], means[max(means)]
    best = (max if name == "reward" else min)(means, key=means.__getitem__)
    # The standard error of a difference between two windows, from the changes between neighbouring steps.
    noise = math.sqrt(fmean((b - a) ** 2 for a, b in pairwise(series.values())) / _window(series))
    least = _REWARD_LOST if name == "reward" else _LOSS_REGAINED * first
    if abs(last - means[best]) > max(least, _STANDARD_ERRORS * noise):
        yield (
            f"Training seems to diverge: the mean {name} went from {means[best]:.3f} around step {best} "
            f"to {last:.3f} at the end. Lower learning_rate, or train for fewer steps."
        )
