"""A task's ranking, and the test of every pair that it rests on."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from cqgen.eval.metrics import sliced
from cqgen.stats.intervals import ALPHA, estimate, holm
from cqgen.stats.seeds import arm_contrast, arm_estimate
from cqgen.store.storage import Row
from cqgen.tasks.benchmark import Benchmark


def rank(
    task: type[Benchmark], runs: Mapping[str, Sequence[Row]], arms: Mapping[str, Sequence[str]]
) -> dict[str, Any]:
    """Return a task's `ranking` and `pairs`, from each named run's rows on the same items in the same order.

    An arm takes the place of its runs. Ties are not transitive, so each entry has a range of ranks: `rank` is
    one more than the number that beat it, and `worst_rank` the last place less the number that it beats.
    """
    arm_of = {run: arm for arm, members in arms.items() for run in members}
    entrants: dict[str, dict[str, Sequence[Row]]] = {}
    for name, rows in runs.items():
        entrants.setdefault(arm_of.get(name, name), {})[name] = rows
    first = next(iter(runs.values()))
    scores = {name: _scores(task, seeds, first) for name, seeds in entrants.items()}
    if not all(own["score"] for own in scores.values()):
        return {"ranking": [], "pairs": []}
    sign = 1 if task.lower_is_better else -1
    order = sorted(scores, key=lambda name: sign * round(scores[name]["score"]["value"], 12))
    pairs = []
    for ahead, behind in combinations(order, 2):
        sides = (list(entrants[name].values()) for name in (behind, ahead))
        found = arm_contrast(task.metrics[task.headline], *sides)
        assert found
        pairs.append({"run": ahead, "against": behind} | found)
    for pair, adjusted in zip(pairs, holm([pair["p"] for pair in pairs]), strict=True):
        pair |= {"p_adjusted": adjusted, "tied": adjusted >= ALPHA}
    return {"ranking": [place | scores[place["run"]] for place in places(order, pairs)], "pairs": pairs}


def places(order: Sequence[str], pairs: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return each run's range of ranks, and the runs that it cannot be told apart from."""
    wins = {(pair["run"], pair["against"]) for pair in pairs if not pair["tied"]}
    return [
        {
            "run": name,
            "rank": 1 + sum((other, name) in wins for other in order),
            "worst_rank": len(order) - sum((name, other) in wins for other in order),
            "tied_with": [
                other for other in order if other != name and wins.isdisjoint({(name, other), (other, name)})
            ],
        }
        for name in order
    ]


def _scores(
    task: type[Benchmark], seeds: Mapping[str, Sequence[Row]], first: Sequence[Row]
) -> dict[str, Any]:
    headline = task.metrics[task.headline]
    metrics = {name: arm_estimate(metric, list(seeds.values())) for name, metric in task.metrics.items()}
    by_id = [{row["id"]: row for row in rows} for rows in seeds.values()]
    # Every run is cut by the first one's labels, so that a slice holds the same items in each.
    by = {
        field: {
            name: arm_estimate(headline, [[own[row["id"]] for row in part] for own in by_id])
            for name, part in parts.items()
        }
        for field in task.slices
        if len(parts := sliced(first, field)) > 1
    }
    found: dict[str, Any] = {"score": metrics[task.headline], "metrics": metrics, "by": by}
    if len(seeds) > 1:
        found["seeds"] = {name: estimate(headline, rows) for name, rows in seeds.items()}
    return found
