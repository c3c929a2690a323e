"""Intervals and paired tests over clusters: whole pairs, or stories without a twin.

Every metric is built from ratios of sums, so a cluster is one row of numerators and denominators, and
leaving it out or swapping it between two runs is a subtraction.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, stdtr, stdtrit

from cqgen.store.storage import Row

Array = NDArray[np.float64]
Tally = tuple[str, Hashable, float, float]
"""A cluster, the name of a ratio, and what to add to that ratio's numerator and denominator."""
Combine = Callable[[Array], Array]

ALPHA = 0.05
POWER = 0.8
FEWEST_CLUSTERS = 6
"""With fewer, even a change in the same direction in all of them has p above `ALPHA`."""
_EXACT_UP_TO = 13
_SWAPS = 9_999
# The variance of one cluster about which nothing is known: a score uniform between 0 and 1.
_UNSEEN = 1 / 12
# With fewer, the swap test needs nearly all to move one way, and their spread is itself a guess.
_FEWEST_FOR_POWER = 10


class Estimate(TypedDict):
    value: float
    low: float
    high: float


def mean(ratios: Array) -> Array:
    """Average the ratios that are defined."""
    return np.nansum(ratios, axis=-1) / np.maximum(np.isfinite(ratios).sum(axis=-1), 1)


def harmonic_mean(ratios: Array) -> Array:
    with np.errstate(divide="ignore"):
        return ratios.shape[-1] / (1 / np.nan_to_num(ratios)).sum(axis=-1)


@dataclass(frozen=True)
class Metric:
    """A score between 0 and 1."""

    tally: Callable[[Sequence[Row]], Iterable[Tally]]
    combine: Combine = mean


def average(*keys: str, combine: Combine = mean) -> Metric:
    """Make the metric that is the mean of a field over rows, or several such means combined."""
    return Metric(lambda rows: ((row["cluster"], key, row[key], 1) for row in rows for key in keys), combine)


def exactly(value: float) -> Estimate:
    return {"value": value, "low": value, "high": value}


def estimate(metric: Metric, rows: Sequence[Row]) -> Estimate | None:
    """Return the score with its 95% interval, or None where no row counts towards it."""
    (sums,) = cluster_sums(metric, rows)
    return interval(sums, metric.combine) if len(sums) else None


def contrast(metric: Metric, before: Sequence[Row], after: Sequence[Row]) -> dict[str, Any] | None:
    """Compare two runs' rows on the same items, as `paired` does. None where no row counts."""
    first, second = cluster_sums(metric, before, after)
    if not len(first):
        return None
    # Only the very same rows are sure not to differ. Two runs that score alike here may yet differ elsewhere.
    itself = len(before) == len(after) and all(was is now for was, now in zip(before, after, strict=True))
    return paired(first, second, metric.combine) | ({"difference": exactly(0.0)} if itself else {})


def interval(sums: Array, combine: Combine = mean) -> Estimate:
    """Compute Wilson's interval, at the sample size that the cluster jackknife's variance implies.

    `sums` has the shape (clusters, ratios, 2).
    """
    count = len(sums)
    value = float(score_of(sums.sum(axis=0), combine))
    if count < 2:
        return {"value": value, "low": 0.0, "high": 1.0}
    shrink = _quantile(count, 1 - ALPHA / 2) ** 2 / _effective_size(sums, value, combine)
    centre = (value + shrink / 2) / (1 + shrink)
    half = math.sqrt(shrink * value * (1 - value) + shrink**2 / 4) / (1 + shrink)
    low, high = max(centre - half, 0.0), min(centre + half, 1.0)
    return {"value": value, "low": min(low, value), "high": max(high, value)}


def paired(before: Array, after: Array, combine: Combine = mean) -> dict[str, Any]:
    """Compare two runs' sums by cluster: both scores, their difference, its p, and the least detectable one.

    The difference's interval leaves out 0 if, and only if, p is below `ALPHA`.
    """
    count = len(before)
    scores = interval(before, combine), interval(after, combine)
    change = scores[1]["value"] - scores[0]["value"]
    change = change if abs(change) > 1e-12 else 0.0
    low, high, p, detectable = -1.0, 1.0, 1.0, None
    if count > 1:
        left_out = _leave_one_out(after, combine) - _leave_one_out(before, combine)
        spread = math.sqrt(_variance(left_out))
        # One more cluster that moved as far the other way: a change that is equal everywhere is not certain.
        error = math.hypot(spread, 2 * change / count)
        half = _quantile(count, 1 - ALPHA / 2) * error
        low, high = max(change - half, -1.0), min(change + half, 1.0)
        if change:
            p = max(_swap_test(before, after, combine), 2 * float(stdtr(count - 1, -abs(change) / error)))
        if p >= ALPHA:
            least = _least_margin(before, after)
            low, high = max(min(low, change - least), -1.0), min(max(high, change + least), 1.0)
        detectable = _detectable(before, after, spread, combine)
    if p >= ALPHA:
        low, high = min(low, 0.0), max(high, 0.0)
        if detectable and abs(change) >= detectable:
            # Too few clusters changed for the swap test, which the estimate does not foresee.
            detectable = None
    return {
        "before": scores[0],
        "after": scores[1],
        "difference": {"value": change, "low": low, "high": high},
        "p": p,
        "detectable": detectable,
        "clusters": count,
    }


def holm(ps: Sequence[float]) -> list[float]:
    """Adjust each p, so that the chance of any false finding among them stays at `ALPHA`."""
    adjusted = [0.0] * len(ps)
    floor = 0.0
    for rank, index in enumerate(sorted(range(len(ps)), key=ps.__getitem__)):
        adjusted[index] = floor = max(floor, min(ps[index] * (len(ps) - rank), 1.0))
    return adjusted


def cluster_sums(metric: Metric, *runs: Sequence[Row]) -> Array:
    """Add up the runs' tallies into an array of shape (runs, clusters, ratios, 2)."""
    tallies = [list(metric.tally(rows)) for rows in runs]
    clusters: dict[str, int] = {}
    ratios: dict[Hashable, int] = {}
    places = [
        (run, clusters.setdefault(cluster, len(clusters)), ratios.setdefault(ratio, len(ratios)))
        for run, tally in enumerate(tallies)
        for cluster, ratio, _, _ in tally
    ]
    sums = np.zeros((len(runs), len(clusters), len(ratios), 2))
    if places:
        np.add.at(sums, tuple(np.transpose(places)), [entry[2:] for tally in tallies for entry in tally])
    return sums


def score_of(totals: Array, combine: Combine) -> Array:
    """Return the score of sums whose last two axes are (ratios, 2)."""
    above, below = totals[..., 0], totals[..., 1]
    ratios = np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 1e-9)
    return combine(ratios.clip(0, 1))


def _leave_one_out(sums: Array, combine: Combine) -> Array:
    return score_of(sums.sum(axis=0) - sums, combine)


def _variance(left_out: Array) -> float:
    return float(left_out.var()) * (len(left_out) - 1)


def _effective_size(sums: Array, value: float, combine: Combine) -> float:
    """How many independent items would be as precise. An all-right score counts each cluster once."""
    count = len(sums)
    seen = _variance(_leave_one_out(sums, combine)) * count**2
    return count * (count * value * (1 - value) + _UNSEEN) / (seen + _UNSEEN)


def _quantile(clusters: float, share: float) -> float:
    return float(stdtrit(clusters - 1, share))


def _least_margin(before: Array, after: Array) -> float:
    """What a difference may be though no cluster shows it: three items, or one unknown cluster's error."""
    items = float((before + after)[..., 1].sum(axis=0).max()) / 2
    return max(3 / items, _quantile(len(before), 1 - ALPHA / 2) * math.sqrt(_UNSEEN) / len(before))


def _swap_test(before: Array, after: Array, combine: Combine) -> float:
    """How often swapping whole clusters between the runs gives a difference at least as large."""
    moved = (after - before)[(after != before).any(axis=(1, 2))]
    first, second = before.sum(axis=0), after.sum(axis=0)
    seen = abs(score_of(second, combine) - score_of(first, combine))
    swaps = _swaps(len(moved))
    as_large = 0
    for start in range(0, len(swaps), 2_000):
        shift = np.tensordot(swaps[start : start + 2_000].astype(float), moved, axes=1)
        changes = score_of(second - shift, combine) - score_of(first + shift, combine)
        as_large += int((abs(changes) >= seen - 1e-12).sum())
    return as_large / len(swaps)


@lru_cache(maxsize=4)
def _swaps(clusters: int) -> NDArray[np.uint8]:
    """Every way to swap few clusters, or a fixed sample of the ways to swap many. The first swaps none."""
    if clusters <= _EXACT_UP_TO:
        return (np.arange(2**clusters)[:, None] >> np.arange(clusters) & 1).astype(np.uint8)
    packed = np.random.default_rng(0).integers(256, size=(_SWAPS + 1, clusters // 8 + 1), dtype=np.uint8)
    packed[0] = 0
    return np.unpackbits(packed, axis=1, count=clusters)


def _detectable(before: Array, after: Array, spread: float, combine: Combine) -> float | None:
    """The least true difference that would be called real four times in five; None if that is unknown."""
    sizes = (before + after)[..., 1].sum(axis=1)
    # Kish's effective number: a few large clusters outweigh many small ones.
    clusters = float(sizes.sum() ** 2 / (sizes**2).sum())
    if clusters < _FEWEST_FOR_POWER - 1e-9:
        return None
    if spread < 1e-9:
        # Runs that differ alike everywhere say nothing of the noise, so take that of unrelated runs.
        spread = math.sqrt(sum(_variance(_leave_one_out(sums, combine)) for sums in (before, after)))
    # An exact test moves in steps of one item, and needs one step more than a continuous one.
    step = 1 / float(before[..., 1].sum(axis=0).max())
    critical, slack = _quantile(clusters, 1 - ALPHA / 2), _quantile(clusters, POWER) * spread + step
    # The error in `paired` grows with the change d, so this solves d = critical * error(d) + slack.
    growth = (2 * critical / len(before)) ** 2
    least = (slack + math.sqrt(growth * slack**2 + (1 - growth) * (critical * spread) ** 2)) / (1 - growth)
    # Enough items must change to fall in `FEWEST_CLUSTERS` different clusters with chance `POWER`.
    touched = float(betaincinv(FEWEST_CLUSTERS, clusters - FEWEST_CLUSTERS + 1, POWER))
    least = max(least, -clusters * math.log1p(-touched) * step)
    return least if least <= 1 else None
