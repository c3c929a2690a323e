"""Intervals and tests for an arm: runs that differ only in their training seed, scored by their mean.

The margin from the stories and each arm's margin from its seeds are added in squares. Each has Student's t at
its own degrees of freedom (Banerjee's interval). Pooled degrees of freedom would trust two seeds that happen
to agree, and a bootstrap of so few never sees their whole spread.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from cqgen.stats.intervals import (
    ALPHA,
    Array,
    Combine,
    Estimate,
    Metric,
    cluster_sums,
    contrast,
    estimate,
    interval,
    mean,
    paired,
    score_of,
)
from cqgen.store.storage import Row

Arm = Sequence[Sequence[Row]]
"""Each seed's rows on the same items. An arm of one run is taken as a fixed model."""
_LEAST_P = 1e-12


class _Noise(NamedTuple):
    error: float
    freedom: int


def arm_estimate(metric: Metric, arm: Arm) -> Estimate | None:
    """Return the mean score with its 95% interval, or None where some seed has no row that counts."""
    if len(arm) == 1:
        return estimate(metric, arm[0])
    sums = cluster_sums(metric, *arm)
    return arm_interval(sums, metric.combine) if all(seed.any() for seed in sums) else None


def arm_contrast(metric: Metric, first: Arm, second: Arm) -> dict[str, Any] | None:
    """Return the `difference` of the second arm less the first, and its `p`. None where no row counts."""
    if len(first) == len(second) == 1:
        found = contrast(metric, first[0], second[0])
        return found and {key: found[key] for key in ("difference", "p")}
    sums = cluster_sums(metric, *first, *second)
    return arms_paired(sums[: len(first)], sums[len(first) :], metric.combine) if sums.size else None


def arm_interval(sums: Array, combine: Combine = mean) -> Estimate:
    """Compute an arm's score and interval. `sums` has the shape (seeds, clusters, ratios, 2)."""
    stories = interval(_side_by_side(sums, len(sums)), _mean_of(len(sums), combine))
    return _widened(stories, _margin(_seed_noise(sums, combine), ALPHA), 0.0)


def arms_paired(first: Array, second: Array, combine: Combine = mean) -> dict[str, Any]:
    """Compare two arms' sums. The interval leaves out 0 if, and only if, p is below `ALPHA`."""
    from scipy.optimize import brentq

    # The swap test needs two sides of one shape, and repeating an arm's seeds leaves its mean as it is.
    count = math.lcm(len(first), len(second))
    found = paired(_side_by_side(first, count), _side_by_side(second, count), _mean_of(count, combine))
    stories, p = found["difference"], found["p"]
    seeds = [*_seed_noise(first, combine), *_seed_noise(second, combine)]
    if p < 1:
        change, freedom = stories["value"], found["clusters"] - 1
        towards_zero = abs(change - stories["low" if change > 0 else "high"])
        noises = [*seeds, _Noise(towards_zero / float(stdtrit(freedom, 1 - ALPHA / 2)), freedom)]

        def excess(level: float) -> float:
            return float(_margin(noises, level) - abs(change))

        # The p is the level at which the interval just reaches 0, and never less than the stories' own.
        if excess(least := max(p, _LEAST_P)) > 0:
            p = float(brentq(excess, least, 1))
    return {"difference": _widened(stories, _margin(seeds, ALPHA), -1.0), "p": p}


def _side_by_side(sums: Array, count: int) -> Array:
    """Lay `count` seeds' ratios along one axis, so that a cluster is left out or swapped in all at once."""
    return np.concatenate([sums[seed % len(sums)] for seed in range(count)], axis=1)


def _mean_of(seeds: int, combine: Combine) -> Combine:
    return lambda ratios: combine(ratios.reshape(*ratios.shape[:-1], seeds, -1)).mean(axis=-1)


def _seed_noise(sums: Array, combine: Combine) -> list[_Noise]:
    if len(sums) == 1:
        return []
    scores = score_of(sums.sum(axis=1), combine)
    return [_Noise(float(scores.std(ddof=1)) / math.sqrt(len(sums)), len(sums) - 1)]


def _margin(noises: Sequence[_Noise], level: float) -> float:
    return math.hypot(*(float(stdtrit(one.freedom, 1 - level / 2)) * one.error for one in noises))


def _widened(found: Estimate, margin: float, floor: float) -> Estimate:
    value = found["value"]
    below, above = (math.hypot(end - value, margin) for end in (found["low"], found["high"]))
    return {"value": value, "low": max(value - below, floor), "high": min(value + above, 1.0)}
