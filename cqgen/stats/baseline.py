"""The answers of a model that knows which option of each scale is most often right, and nothing else."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from cqgen.store.storage import Row

# In fewer clusters, a scale's commonest option would simply be those items' answer.
_COMMON_SCALE = 5


def commonest(rows: Sequence[Row]) -> list[str]:
    """Return an answer for each row, which has `cluster`, `options` and `gold`.

    Scales that few clusters use are pooled by their length.
    """
    scales = [tuple(row["options"]) for row in rows]
    clusters = Counter(scale for scale, _ in {(tuple(row["options"]), row["cluster"]) for row in rows})
    kinds = [scale if clusters[scale] >= _COMMON_SCALE else len(scale) for scale in scales]
    places: dict[tuple[str, ...] | int, Counter[int]] = defaultdict(Counter)
    for kind, row in zip(kinds, rows, strict=True):
        places[kind][row["options"].index(row["gold"])] += 1
    return [scale[places[kind].most_common(1)[0][0]] for kind, scale in zip(kinds, scales, strict=True)]
