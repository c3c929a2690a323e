"""How the order of several models changes from one measure to another."""

from collections.abc import Sequence
from typing import Any

from cqgen.data.files.hub import local_path
from cqgen.data.files.tables import read_rows
from cqgen.errors import InputError
from cqgen.eval.benchmarks.companion import filled, refuse_repeats


def ranks(scores: Sequence[float]) -> list[int]:
    """Rank scores, with 1 for the highest. Equal scores share the best of their places."""
    return [1 + sum(other > score + 1e-12 for other in scores) for score in scores]


def movement(moves: Sequence[int]) -> dict[str, int]:
    return {"rank_changes": sum(map(bool, moves)), "position_shifts": sum(map(abs, moves))}


def reranked(first: Sequence[float], second: Sequence[float]) -> dict[str, Any]:
    """Return the ranks on `second`, and how far each model rose from its rank on `first`."""
    moves = [was - now for was, now in zip(ranks(first), ranks(second), strict=True)]
    return {"scores": list(second), "ranks": ranks(second), "moves": moves} | movement(moves)


def against(ours: Sequence[float], theirs: Sequence[float], lower_is_better: bool = False) -> dict[str, Any]:
    """Compare the ranks on our scores with those on theirs, where higher is always better."""
    from scipy.stats import kendalltau, spearmanr

    merit = [-score for score in ours] if lower_is_better else ours
    places = ranks(merit), ranks(theirs)
    varied = all(len(set(side)) > 1 for side in places)
    return reranked(theirs, merit) | {
        "scores": list(ours),
        "other_scores": list(theirs),
        "other_ranks": places[1],
        "spearman": float(spearmanr(*places).statistic) if varied else None,
        "kendall": float(kendalltau(*places).statistic) if varied else None,
    }


def read_scores(source: str, names: Sequence[str]) -> list[float]:
    """Read each named run's score on another benchmark."""
    rows = read_rows(local_path(source), {"run": ("model", "name"), "score": ()})
    keys = [filled(row, "run") for row in rows]
    refuse_repeats(rows, keys)
    by_name = dict(zip(keys, rows, strict=True))
    scores = []
    for name in names:
        if name not in by_name:
            raise InputError(f"{source} has no score for {name!r}. Give a row to each of {', '.join(names)}.")
        text = by_name[name].text("score")
        try:
            scores.append(float(text))
            int(scores[-1])  # Refuses nan and inf.
        except (ValueError, OverflowError):
            raise by_name[name].error(f"the score is {text!r}; write a plain number such as 61.5") from None
    return scores
