"""Keeps a statement, and its rewordings, on one side of a split."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from importlib import import_module
from itertools import combinations
from typing import TypeVar

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cdist

from cqgen.domain.records import Split, Statement
from cqgen.domain.text import statement_key, units
from cqgen.store.hashing import rng_for

K = TypeVar("K")

_SIMILAR = 80
_CONTAINED = 95
_BLOCK = 512
_LEAD_END = re.compile(r"[:?] |(?<=[a-z]{2})\. ")
_FUNCTION_WORDS = frozenset(
    """a an the is are be been it its of to for in on at as and or that this than with do does not no
    toward towards should ought must have has one's your you people how
    ever can think say would opinion view generally whole""".split()  # noqa: SIM905
)
_SPLIT_ORDER: tuple[Split, ...] = ("test", "validation", "train")


def near_duplicates(first: str, second: str) -> bool:
    """Whether two statements share most of their content words, in any order or inflection.

    A paraphrase in wholly other words is not found.
    """
    first, second = _own_parts(first, second)
    ours, theirs = _content(first), _content(second)
    if fuzz.token_sort_ratio(ours, theirs) >= _SIMILAR:
        # In two words, one that is shared would carry the other: "Trade matters", "Tolerance matters".
        short = ours.count(" ") == theirs.count(" ") == 1
        return not short or all(any(_akin(word, other) for other in theirs.split()) for word in ours.split())
    # One statement inside a longer one, as when a survey adds "On the whole".
    return min(ours.count(" "), theirs.count(" ")) >= 2 and fuzz.token_set_ratio(ours, theirs) >= _CONTAINED


def share_a_word(first: str, second: str) -> bool:
    """Whether two texts have a content word in common, in any inflection."""
    return any(_akin(word, other) for word in _content(first).split() for other in _content(second).split())


def _own_parts(first: str, second: str) -> tuple[str, str]:
    """Two items of one battery share a long lead, as in "How much do you trust them? The police"."""
    ends = [end.end() for end in _LEAD_END.finditer(first) if second.startswith(first[: end.end()])]
    # In "Divorce is wrong. Do you agree?" the matter comes first.
    if not ends or (first[ends[-1] - 2] == "." and "?" in (first[-1], second[-1])):
        return first, second
    return first[ends[-1] :], second[ends[-1] :]


def _akin(word: str, other: str) -> bool:
    """Whether two words may be forms of one."""
    return word[:4] == other[:4] or fuzz.ratio(word, other) >= _SIMILAR


def _candidates(firsts: Iterable[str], seconds: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Every pair that `near_duplicates` could accept, and few others, found many times faster."""
    others = _by_lead(seconds)
    for lead, ours in _by_lead(firsts).items():
        if not (theirs := others.get(lead)):
            continue
        words, distinct, letters = _spellings(theirs, lead)
        lengths = np.array([len(text) for text in distinct])
        for start in range(0, len(ours), _BLOCK):
            own_words, own_distinct, own_letters = _spellings(ours[start : start + _BLOCK], lead)
            similar = cdist(own_words, words, scorer=fuzz.ratio) > _SIMILAR - 1
            # For `_CONTAINED`, nine tenths of one must occur in the other, or nearly all letters be the same.
            shorter = np.minimum.outer([len(text) for text in own_distinct], lengths)
            similar |= cdist(own_distinct, distinct, scorer=LCSseq.similarity) >= 0.9 * shorter
            similar |= cdist(own_letters, letters, scorer=fuzz.ratio) > _CONTAINED - 1
            yield from ((ours[start + row], theirs[column]) for row, column in np.argwhere(similar))


def _by_lead(statements: Iterable[str]) -> dict[str, list[str]]:
    """The statements that start with each lead. All start with the empty one."""
    groups = defaultdict(list)
    for statement in statements:
        for end in (0, *(found.end() for found in _LEAD_END.finditer(statement))):
            groups[statement[:end]].append(statement)
    return groups


def _spellings(statements: Sequence[str], lead: str) -> tuple[list[str], list[str], list[str]]:
    """What follows the lead in each, as sorted words, sorted distinct words, and their sorted letters."""
    words = [sorted(_content(statement.removeprefix(lead)).split()) for statement in statements]
    distinct = [" ".join(dict.fromkeys(own)) for own in words]
    return [" ".join(own) for own in words], distinct, ["".join(sorted(text)) for text in distinct]


def overlap(train: Iterable[str], test: Iterable[str]) -> list[str]:
    """Return the distinct test statements that occur in training, reworded or not."""
    seen, asked = set(train), list(dict.fromkeys(test))
    found = seen | {one for one, other in _candidates(asked, seen) if near_duplicates(one, other)}
    return [statement for statement in asked if statement in found]


def most_behind(shares: Mapping[K, float], counts: Mapping[K, int]) -> K:
    """Return the key to count next, so that the counts follow the shares at every length."""
    return min(shares, key=lambda key: (counts.get(key, 0) + 0.5) / shares[key])


def split_of(statement: Statement, shares: Mapping[Split, float]) -> Split:
    """Return the split that a statement declares, or else the one that its own content words hash to.

    Neither other statements nor a run's seed count, so sets from different runs can be used together.
    """
    if (declared := getattr(statement, "split", None)) in _SPLIT_ORDER:
        return declared
    words = sorted(set(_content(statement.statement).split()))
    point = rng_for("split", words).random() * sum(shares.values())
    for split in (split for split in _SPLIT_ORDER if split in shares):
        if (point := point - shares[split]) < 0:
            break
    return split


def split_statements(
    statements: Sequence[Statement], shares: Mapping[Split, float]
) -> dict[Split, list[Statement]]:
    """Divide statements among the splits, keeping their order.

    A rewording of one that is in another split is in none, since moving either would make its split depend
    on the other. Of the two, one with a declared split stays, or else the earlier.
    """
    ordered = sorted(statements, key=lambda one: not hasattr(one, "split"))
    wanted = [(statement.statement, split_of(statement, shares)) for statement in ordered]
    by_split = [[text for text, split in wanted if split == name] for name in _SPLIT_ORDER]
    rivals = defaultdict(set)
    for ours, theirs in combinations(by_split, 2):
        for one, other in _candidates(ours, theirs):
            rivals[one].add(other)
            rivals[other].add(one)
    placed: dict[str, Split] = {}
    for text, split in wanted:
        elsewhere = (other for other in rivals[text] if placed.get(other, split) != split)
        if not any(near_duplicates(text, other) for other in elsewhere):
            placed[text] = split
    return {split: [one for one in statements if placed.get(one.statement) == split] for split in shares}


@lru_cache(maxsize=16384)
def _content(statement: str) -> str:
    # Porter's algorithm is frozen, so no upgrade moves a statement to another split.
    stemmer = import_module("snowballstemmer").stemmer("porter")
    words = [word for word in units(statement) if word not in _FUNCTION_WORDS]
    return " ".join(stemmer.stemWords(words)) or statement_key(statement)
