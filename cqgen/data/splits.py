"""Keeps a statement, and its rewordings, on one side of a split."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from importlib import import_module
from typing import TypeVar

from rapidfuzz import fuzz

from cqgen.domain.records import Split, Statement
from cqgen.domain.text import statement_key, units
from cqgen.store.hashing import rng_for

K = TypeVar("K")

_SIMILAR = 80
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
    return min(ours.count(" "), theirs.count(" ")) >= 2 and fuzz.token_set_ratio(ours, theirs) >= 95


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


def overlap(train: Iterable[str], test: Iterable[str]) -> list[str]:
    """The distinct test statements that occur in training, reworded or not."""
    seen = set(train)
    return [s for s in dict.fromkeys(test) if s in seen or any(near_duplicates(s, other) for other in seen)]


def most_behind(shares: Mapping[K, float], counts: Mapping[K, int]) -> K:
    """Who gets the next one, so that the counts follow the shares at every length."""
    return min(shares, key=lambda key: (counts.get(key, 0) + 0.5) / shares[key])


def split_of(statement: Statement, shares: Mapping[Split, float]) -> Split:
    """The split that a statement declares, or else the one that its own content words hash to.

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
    """Each split's statements, in their order.

    A rewording of one that is in another split is in none, since moving either would make its split depend
    on the other. Of the two, one with a declared split stays, or else the earlier.
    """
    placed: dict[str, Split] = {}
    for statement in sorted(statements, key=lambda one: not hasattr(one, "split")):
        text, split = statement.statement, split_of(statement, shares)
        if not any(near_duplicates(text, other) for other, theirs in placed.items() if theirs != split):
            placed[text] = split
    return {split: [one for one in statements if placed.get(one.statement) == split] for split in shares}


@lru_cache(maxsize=16384)
def _content(statement: str) -> str:
    # Porter's algorithm is frozen, so no upgrade moves a statement to another split.
    stemmer = import_module("snowballstemmer").stemmer("porter")
    words = [word for word in units(statement) if word not in _FUNCTION_WORDS]
    return " ".join(stemmer.stemWords(words)) or statement_key(statement)
