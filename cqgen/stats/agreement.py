"""Cohen's kappa and Krippendorff's alpha. Each is None where it is undefined.

Both are 1 - observed / expected disagreement. Expected disagreement is worked out within each group of units,
and summed. Were a 2-point and a 10-point scale pooled, people who answer at random would seem to agree.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import permutations


def kappa(*groups: Sequence[Sequence[int]]) -> float | None:
    """Compute Cohen's kappa. A group holds, for each item, the answers of the same two raters in order."""
    observed = expected = 0.0
    for pairs in filter(None, groups):
        first, second = (Counter(column) for column in zip(*pairs, strict=True))
        observed += sum(one != other for one, other in pairs)
        expected += len(pairs) - sum(first[answer] * second[answer] for answer in first) / len(pairs)
    return 1 - observed / expected if expected else None


def alpha(*groups: Iterable[Sequence[int]], ordinal: bool = False) -> float | None:
    """Compute Krippendorff's alpha. A group holds, for each item, the answers of any number of raters."""
    sums = [_disagreement([unit for unit in units if len(unit) > 1], ordinal) for units in groups]
    observed, expected = sum(one for one, _ in sums), sum(other for _, other in sums)
    return 1 - observed / expected if expected else None


def _disagreement(units: Sequence[Sequence[int]], ordinal: bool) -> tuple[float, float]:
    counts = Counter(answer for unit in units for answer in unit)
    total = counts.total()
    # Ranks as shares, so that a large group's steps weigh no more than a small one's.
    rank = {a: (sum(n for b, n in counts.items() if b < a) + counts[a] / 2) / total for a in counts}

    def distance(one: int, other: int) -> float:
        return (rank[one] - rank[other]) ** 2 if ordinal else float(one != other)

    observed = sum(distance(*pair) / (len(unit) - 1) for unit in units for pair in permutations(unit, 2))
    expected = sum(counts[a] * counts[b] * distance(a, b) / (total - 1) for a, b in permutations(counts, 2))
    return observed, expected
