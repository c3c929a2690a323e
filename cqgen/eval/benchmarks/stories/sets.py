"""Precision, recall and F1 of the tasks whose answer is a set."""

from cqgen.stats.intervals import average, harmonic_mean
from cqgen.store.storage import Row

METRICS = {
    # As in the paper: the harmonic mean of the two means, not the mean of each story's F1.
    "f1": average("precision", "recall", combine=harmonic_mean),
    "precision": average("precision"),
    "recall": average("recall"),
}
UNGRADED: Row = {"precision": None, "recall": None, "score": None}


def graded(precision: float, recall: float) -> Row:
    f1 = 2 * precision * recall / (precision + recall) if precision and recall else 0.0
    return {"precision": precision, "recall": recall, "score": f1}
