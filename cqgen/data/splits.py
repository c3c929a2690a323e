"""Keeps a statement, and its rewordings, on one side of a split."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

from rapidfuzz import fuzz

from cqgen.domain.records import Split, Statement
from cqgen.domain.text import statement_key, units
from cqgen.errors import InputError
from cqgen.store.hashing import rng_for

K = TypeVar("K")

_SIMILAR = 80
_FUNCTION_WORDS = frozenset(
    """a an the is are be been it its of to for in on at as and or that this than with do does not no
    toward towards should ought must have has one's your you people how""".split()  # noqa: SIM905
)


def near_duplicates(first: str, second: str) -> bool:
    """Whether two statements share most of their content words, in any order or inflection.

    A paraphrase in wholly other words is not found.
    """
    ours, theirs = _content(first), _content(second)
    if fuzz.token_sort_ratio(ours, theirs) >= _SIMILAR:
        # In two words, one that is shared would carry the other: "Trade matters", "Tolerance matters".
        short = ours.count(" ") == theirs.count(" ") == 1
        return not short or all(any(_akin(word, other) for other in theirs.split()) for word in ours.split())
    # One statement inside a longer one, as when a survey adds "On the whole".
    return min(ours.count(" "), theirs.count(" ")) >= 2 and fuzz.token_set_ratio(ours, theirs) >= 95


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


def split_statements(
    statements: Sequence[Statement], shares: Mapping[Split, float], seed: int
) -> dict[Split, list[Statement]]:
    """Deal the statements out by category, each with its near-duplicates."""
    groups = _groups(statements)
    if len(groups) < len(shares):
        raise InputError(f"{len(groups)} distinct statements cannot fill {len(shares)} splits. Add more.")
    rng_for("split", seed).shuffle(groups)
    groups.sort(key=lambda group: group[0].category or "")
    dealt: dict[Split, list[Statement]] = {split: [] for split in shares}
    counts: Counter[Split] = Counter()
    for left, group in zip(range(len(groups), 0, -1), groups, strict=True):
        empty = [split for split in shares if not dealt[split]]
        split = empty[0] if left <= len(empty) else most_behind(shares, counts)
        dealt[split] += group
        counts[split] += len(group)
    return dealt


def _groups(statements: Sequence[Statement]) -> list[list[Statement]]:
    groups: list[list[Statement]] = []
    for statement in statements:
        joined, apart = [], []
        for group in groups:
            if any(near_duplicates(statement.statement, other.statement) for other in group):
                joined += group
            else:
                apart.append(group)
        groups = [*apart, [*joined, statement]]
    return groups


@lru_cache(maxsize=16384)
def _content(statement: str) -> str:
    return " ".join(word for word in units(statement) if word not in _FUNCTION_WORDS) or statement_key(
        statement
    )
