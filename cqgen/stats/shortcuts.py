"""The shortcut audit: how many of a set's labels can be had without understanding its stories.

Each shortcut is a ridge classifier on TF-IDF, which answers a cluster's labels after training on others'.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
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
    texts = [view(label) for label in labels]
    asked = [parts(label) for label in labels] if parts else [[text] for text in texts]
    fold_of = {cluster: place % _FOLDS for place, cluster in enumerate(clusters)}
    folds = np.array([fold_of[label.story.cluster] for label in labels])
    rows = [
        {"cluster": label.story.cluster, "options": label.options, "gold": label.value.attitude}
        for label in labels
    ]
    scores = _cross_validate(labels, texts, asked, folds)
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
    labels: Sequence[_Label], texts: Sequence[Words], asked: Sequence[Sequence[Words]], folds: Array
) -> Iterator[float]:
    """Each label's score from the classifier of the other folds. Options that tie share it."""
    vectors = _tf_idf([*texts, *(part for parts in asked for part in parts)])
    seen, unseen = vectors[: len(texts)], vectors[len(texts) :]
    owners = np.repeat(np.arange(len(labels)), [len(parts) for parts in asked])
    traits, starts = _traits(labels), np.cumsum([0, *(len(label.options) for label in labels)])
    # Centred on guessing, so that an option gains nothing from being offered often.
    wanted = [(o == label.value.attitude) - 1 / len(label.options) for label in labels for o in label.options]
    targets = sparse.csr_array((wanted, np.arange(len(wanted)), starts)) @ traits
    # The 1 is the intercept.
    kernel = (seen @ seen.T).toarray() + 1
    outputs = np.zeros((len(owners), targets.shape[1]))
    for fold in np.unique(folds):
        known, held_out = np.flatnonzero(folds != fold), np.flatnonzero(folds[owners] == fold)
        ridge = kernel[np.ix_(known, known)] + _PENALTY * np.eye(len(known))
        likeness = (unseen[held_out] @ seen[known].T).toarray() + 1
        outputs[held_out] = linalg.solve(ridge, likeness.T, assume_a="pos").T @ targets[known]
    for number, label in enumerate(labels):
        by_part = traits[starts[number] : starts[number + 1]] @ outputs[owners == number].T
        strengths = by_part.max(axis=1)
        best = np.isclose(strengths, strengths.max())
        yield float(best[label.options.index(label.value.attitude)] / best.sum())


def _traits(labels: Sequence[_Label]) -> sparse.csr_array:
    """A row for each option of each label: its text, and its side or else its place, which scales share."""
    rows: list[Sequence[Hashable]] = []
    for label in labels:
        for place, option in enumerate(label.options):
            side = leaning_of(label.value, option)
            shared = (place, len(label.value.options)) if side is None else side
            rows.append([option] if option == NOT_SHOWN else [option, shared])
    return _counts(rows)


def _counts(rows: Sequence[Sequence[Hashable]]) -> sparse.csr_array:
    columns: dict[Hashable, int] = {}
    places = [columns.setdefault(entry, len(columns)) for row in rows for entry in row]
    starts = np.cumsum([0, *map(len, rows)])
    counts = sparse.csr_array((np.ones(len(places)), places, starts), shape=(len(rows), len(columns) + 1))
    counts.sum_duplicates()
    return counts


def _tf_idf(texts: Sequence[Words]) -> sparse.csr_array:
    """Rows of length 1. No label goes into the weights, so all folds can share them."""
    vectors = _counts(texts)
    holders = np.bincount(vectors.indices)[vectors.indices]
    vectors.data = (1 + np.log(vectors.data)) * (1 + np.log((1 + len(texts)) / (1 + holders)))
    vectors.data /= np.repeat(np.sqrt(vectors.power(2).sum(axis=1)), np.diff(vectors.indptr))
    return vectors
