"""The shortcut audit: how many of a set's labels can be had without understanding its stories.

Each shortcut is a ridge classifier on TF-IDF, which answers a cluster's labels after training on others'.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from cqgen.domain.links import linked
from cqgen.domain.records import NOT_SHOWN, Story, Value
from cqgen.domain.scales import leaning_of, offers_not_shown
from cqgen.domain.text import units
from cqgen.stats.baseline import commonest
from cqgen.stats.intervals import Array, average, contrast
from cqgen.stats.variety import in_english, variety
from cqgen.store.hashing import digest

FEWEST_CLUSTERS, FEWEST_LABELS = 10, 40
_MOST_LABELS = 1500
"""A larger set is sampled, since the time grows with the cube of this."""
_FOLDS = 10
_PENALTY = 1.0
_COMMON = 0.03
"""A word in more than this share of the texts is cheaper to multiply as a dense column."""
_HEDGE = re.compile(
    r"\b(maybe|perhaps|depends|not sure|unsure|torn|(don't|do not) know|(can't|cannot) (decide|say|tell)"
    r"|(hard|difficult) to say|either way|both (ways|sides)|on the (other hand|fence)|then again|mixed"
    r"|(in|of) two minds|back and forth|(half|part) of me|some days|sometimes|i (guess|suppose)|who knows"
    r"|make up my mind|undecided|no idea|neither)\b"
)

Words = Sequence[str]


class _Label(NamedTuple):
    story: Story
    value: Value
    options: tuple[str, ...]


def audit(stories: Sequence[Story]) -> dict[str, Any]:
    """Return the shortcuts' AD `accuracy` by name, and the set's `variety`.

    A shortcut has its `labels`, its `score` and the `commonest` option's on them, their `difference` and its
    `p`. It is None where too few labels suit it. If that holds for all, `too_small` says so in a sentence.
    """
    stories = linked(stories)
    extra = (NOT_SHOWN,) if offers_not_shown(stories) else ()
    every = [_Label(s, value, (*value.options, *extra)) for s in _sample(stories) for value in s.values]
    # To be handed no evidence would give `not shown` away, so these choose on the scale alone.
    cited = [label._replace(options=label.value.options) for label in every if label.value.evidence]
    words = cache(units)

    def said(label: _Label, turns: Sequence[int]) -> Words:
        return [word for turn in turns for word in words(label.story.turns[turn].text)]

    def statement(label: _Label) -> Words:
        return words(label.value.statement)

    def whole(label: _Label) -> Words:
        return [*said(label, range(len(label.story.turns))), *statement(label)]

    def evidence(label: _Label) -> Words:
        return said(label, label.value.evidence)

    def hedges(label: _Label) -> Words:
        return [str(min(len(_HEDGE.findall(" ".join(evidence(label)))), 2))]

    def each_turn(label: _Label) -> list[Words]:
        return [said(label, [turn]) for turn in label.value.evidence]

    accuracy = {
        "no_story": _shortcut(every, statement),
        "whole_story": _shortcut(every, whole),
        "evidence": _shortcut(cited, evidence),
        "best_turn": _shortcut(cited, evidence, each_turn),
        "hedges": _shortcut([label for label in cited if in_english(label.story)], hedges),
    }
    found: dict[str, Any] = {"accuracy": accuracy, "variety": variety(stories)}
    if not any(accuracy.values()):
        found["too_small"] = (
            f"The set is too small to audit for shortcuts: that takes {FEWEST_LABELS} labels in "
            f"{FEWEST_CLUSTERS} pairs or single stories, and it has {len(every)} in {len(_clusters(every))}."
        )
    return found


def _sample(stories: Sequence[Story]) -> list[Story]:
    """Whole clusters, until they hold `_MOST_LABELS` and are enough to audit."""
    sizes = Counter(story.cluster for story in stories for _ in story.values)
    chosen: set[str] = set()
    labels = 0
    for cluster in sorted(sizes, key=digest):
        if labels >= _MOST_LABELS and len(chosen) >= FEWEST_CLUSTERS:
            break
        chosen.add(cluster)
        labels += sizes[cluster]
    return [story for story in stories if story.cluster in chosen]


def _clusters(labels: Sequence[_Label]) -> list[str]:
    return sorted({label.story.cluster for label in labels}, key=digest)


def _shortcut(
    labels: Sequence[_Label],
    view: Callable[[_Label], Words],
    parts: Callable[[_Label], list[Words]] | None = None,
) -> dict[str, Any] | None:
    """Train on each label's `view`. Answer from that too, or from the one of its `parts` that is surest."""
    clusters = _clusters(labels)
    if len(clusters) < FEWEST_CLUSTERS or len(labels) < FEWEST_LABELS:
        return None
    fold_of = {cluster: place % _FOLDS for place, cluster in enumerate(clusters)}
    folds = np.array([fold_of[label.story.cluster] for label in labels])
    rows = [
        {"cluster": label.story.cluster, "options": label.options, "gold": label.value.attitude}
        for label in labels
    ]
    asked = [parts(label) for label in labels] if parts else None
    scores = _cross_validate(labels, [view(label) for label in labels], asked, folds)
    found = contrast(
        average("score"),
        [row | {"score": answer == row["gold"]} for row, answer in zip(rows, commonest(rows), strict=True)],
        [row | {"score": score} for row, score in zip(rows, scores, strict=True)],
    )
    return found and {
        "labels": len(labels),
        "score": found["after"],
        "commonest": found["before"],
        "difference": found["difference"],
        "p": found["p"],
    }


def _cross_validate(
    labels: Sequence[_Label], texts: Sequence[Words], asked: Sequence[Sequence[Words]] | None, folds: Array
) -> list[float]:
    """Each label's score from the classifier of the other folds. Options that tie share it."""
    size = len(labels)
    counts = _counts([*texts, *(part for parts in asked or () for part in parts)])
    # A text that is trained on and asked about counts twice in its words' weights.
    vectors = _tf_idf(counts if asked else sparse.vstack([counts, counts]))
    kernel = _kernel(vectors[:size], vectors[:size])
    likeness = _kernel(vectors[size:], vectors[:size]) if asked else kernel
    owners = np.repeat(np.arange(size), [len(parts) for parts in asked] if asked else 1)

    traits, offered, gold = _options(labels)
    # Centred on guessing, so that an option gains nothing from being offered often.
    targets = (gold - offered / offered.sum(axis=1, keepdims=True)) @ traits @ traits.T
    inverse = linalg.inv(kernel + _PENALTY * np.eye(size))
    weights = inverse @ targets
    strengths = np.full(offered.shape, -np.inf)
    for fold in np.unique(folds):
        own, held_out = folds == fold, folds[owners] == fold
        # The weights that the other folds alone would give follow from the one inverse, by its blocks.
        without = weights - inverse[:, own] @ np.linalg.solve(inverse[np.ix_(own, own)], weights[own])
        np.maximum.at(strengths, owners[held_out], likeness[held_out] @ without)
    strengths[~offered] = -np.inf
    best = np.isclose(strengths, strengths.max(axis=1, keepdims=True))
    return (best[gold] / best.sum(axis=1)).tolist()


def _kernel(first: sparse.csr_array, second: sparse.csr_array) -> Array:
    """The product of each row of `first` with each of `second`, plus 1 for the intercept."""
    common = np.bincount(second.indices, minlength=second.shape[1]) > _COMMON * second.shape[0]
    dense = first[:, common].toarray() @ second[:, common].toarray().T
    return dense + (first[:, ~common] @ second[:, ~common].T).toarray() + 1


def _options(labels: Sequence[_Label]) -> tuple[sparse.csr_array, Any, Any]:
    """The traits of each distinct option, and for each label, masks of those offered and of its own.

    An option's traits are its text, and its side or else its place, which scales share.
    """
    columns: dict[tuple[Hashable, ...], int] = {}
    cells = []
    for number, label in enumerate(labels):
        for place, option in enumerate(label.options):
            side = leaning_of(label.value, option)
            shared = (place, len(label.value.options)) if side is None else side
            column = columns.setdefault((option,) if option == NOT_SHOWN else (option, shared), len(columns))
            cells.append((number, column, option == label.value.attitude))
    offered, gold = np.zeros((2, len(labels), len(columns)), dtype=bool)
    for number, column, is_gold in cells:
        offered[number, column], gold[number, column] = True, is_gold
    return _counts(list(columns)), offered, gold


def _counts(rows: Sequence[Sequence[Hashable]]) -> sparse.csr_array:
    columns: dict[Hashable, int] = defaultdict(count().__next__)
    places = np.fromiter(map(columns.__getitem__, chain.from_iterable(rows)), np.intp)
    starts = np.cumsum([0, *map(len, rows)])
    counts = sparse.csr_array((np.ones(len(places)), places, starts), shape=(len(rows), len(columns) + 1))
    counts.sum_duplicates()
    return counts


def _tf_idf(counts: sparse.csr_array) -> sparse.csr_array:
    """Rows of length 1. No label goes into the weights, so all folds can share them."""
    vectors = counts.copy()
    holders = np.bincount(vectors.indices)[vectors.indices]
    vectors.data = (1 + np.log(vectors.data)) * (1 + np.log((1 + counts.shape[0]) / (1 + holders)))
    vectors.data /= np.repeat(np.sqrt(vectors.power(2).sum(axis=1)), np.diff(vectors.indptr))
    return vectors
