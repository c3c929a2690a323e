"""Which option of a scale takes no side, and which neighbouring grades take the same one.

A statement may declare both. Otherwise they are inferred from English wording, and in doubt nothing merges.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from cqgen.domain.records import NOT_SHOWN, Statement, Story
from cqgen.domain.text import units

_NEUTRAL = re.compile(
    r"neither\b.*|neutral|indifferent|midway|in between|in the middle|mixed( feelings)?|don't mind"
    r"|(or |stay(ed)? )?(about )?the same|about right|(makes )?no (difference|change|effect)"
)
UNDECIDED = re.compile(
    r"(hard|difficult) to (say|answer)|undecided|not sure|unsure|uncertain|no opinion"
    r"|(can't|cannot) (say|choose|decide)|(it )?depends"
)
"""Neutral in the centre of a scale, and a non-answer anywhere else."""
_MIDDLING = re.compile(r"(sometimes|occasionally)\b.*|fair|average|moderate|medium|maybe|so so")

_DEGREES = frozenset(
    re.findall(
        r"\w+",
        """absolutely completely totally entirely extremely strongly very quite rather fairly somewhat
        mostly definitely probably certainly too tend to much lot great deal amount at all most almost
        always usually often frequently yes a an of do does""",
    )
)
_NEGATIONS = frozenset({"not", "no", "none", "don't", "never", "rarely", "seldom", "few", "hardly"})
# "Slightly agree" agrees, but "slightly important" is nearer to "not important" than to "very important".
_FAINT = frozenset({"slightly", "little", "moderately", "mildly"})
_OPPOSITES = {
    "bad": ("good",),
    "poor": ("good",),
    "worse": ("better",),
    "false": ("true",),
    "low": ("high",),
    "negative": ("positive",),
    "wrong": ("right",),
    "difficult": ("easy",),
    "oppose": ("support", "favor", "favour"),
}


class _Grade(NamedTuple):
    matter: tuple[str, ...]
    """The words left once degree and negation are taken out."""
    positive: bool
    faint: bool


def offers_not_shown(stories: Iterable[Story]) -> bool:
    """Whether all items of this set offer `NOT_SHOWN`. If only some did, that would give it away."""
    return any(story.level == "veiled" or not all(value.shown for value in story.values) for story in stories)


def neutral_of(s: Statement) -> str | None:
    if s.neutral:
        return s.neutral
    neutral = _infer_neutral(s.options)
    return None if any(neutral in group for group in s.merge or ()) else neutral


def merge_groups_of(s: Statement) -> tuple[tuple[str, ...], ...]:
    return s.merge if s.merge is not None else _infer_groups(s.options, neutral_of(s))


def side_of(s: Statement, option: str) -> str:
    """One label for all the grades of a merge group; any other option is its own side."""
    return next((" / ".join(group) for group in merge_groups_of(s) if option in group), option)


def leaning_of(s: Statement, option: str) -> int | None:
    """1 where the option affirms the statement, -1 where it denies it, 0 if neutral, None if unknown."""
    if option == NOT_SHOWN:
        return None
    neutral = neutral_of(s)
    if option == neutral:
        return 0
    grades = {o: grade for o, grade in zip(s.options, _grades(s.options), strict=True) if o != neutral}
    own = grades[option]
    if own and any(other and _opposed(own, other) for other in grades.values()):
        return 1 if own.positive else -1
    return None


def sides_of(statement: Statement) -> dict[int, list[str]]:
    """The options by leaning, mildest first. Empty for a question, or a scale with no for and against."""
    leanings = {option: leaning_of(statement, option) for option in statement.options}
    if None in leanings.values() or statement.statement.rstrip().endswith("?"):
        return {}
    sides = {side: [option for option in leanings if leanings[option] == side] for side in (1, 0, -1)}
    # A scale starts at one extreme, so its first side runs from strong to mild.
    return {
        side: options[::-1] if options[0] == statement.options[0] else options
        for side, options in sides.items()
        if options
    }


def wording(option: str) -> str:
    """The option in lower case without punctuation, as the patterns here expect it."""
    return " ".join(units(option.replace("´", "'").replace("`", "'")))


@lru_cache(maxsize=4096)
def _infer_neutral(options: tuple[str, ...]) -> str | None:
    if len(options) < 3:
        return None
    named = [option for option in options if _NEUTRAL.fullmatch(wording(option))]
    if named:
        return named[0] if len(named) == 1 else None
    if len(options) % 2 == 0:
        return None
    centre = len(options) // 2
    words = wording(options[centre])
    if UNDECIDED.fullmatch(words):
        return options[centre]
    before, own, after = _grades(options)[centre - 1 : centre + 2]
    if _MIDDLING.fullmatch(words) and before and after and own and _opposed(before, after):
        # In "unfair, fair, very fair" the centre is a side.
        return options[centre] if own.matter != before.matter else None
    return None


@lru_cache(maxsize=4096)
def _infer_groups(options: tuple[str, ...], neutral: str | None) -> tuple[tuple[str, ...], ...]:
    grades = [None if o == neutral else grade for o, grade in zip(options, _grades(options), strict=True)]
    faint = {grade.positive for grade in grades if grade and grade.faint}
    sides = [None if not g or (g.faint and len(faint) < 2) else (g.matter, g.positive) for g in grades]
    sizes = Counter(sides)
    groups = []
    for side, run in groupby(zip(sides, options, strict=True), key=lambda pair: pair[0]):
        group = tuple(option for _, option in run)
        if side and len(group) > 1:
            # Without an opposite side of about its size, this is a ladder with no known middle.
            opposite = sizes[side[0], not side[1]]
            if opposite and len(group) <= opposite + 1:
                groups.append(group)
    return tuple(groups)


def _opposed(first: _Grade, second: _Grade) -> bool:
    return first.matter == second.matter and first.positive != second.positive


@lru_cache(maxsize=4096)
def _grades(options: tuple[str, ...]) -> list[_Grade | None]:
    texts = [wording(option).replace("a fair amount", "a lot") for option in options]
    vocabulary = {word for text in texts for word in text.split()}
    return [_grade(text.split(), vocabulary) for text in texts]


def _grade(words: Sequence[str], vocabulary: set[str]) -> _Grade | None:
    matter = []
    negated = not _NEGATIONS.isdisjoint(words)
    opposite = False
    for word in words:
        if word not in _DEGREES and word not in _NEGATIONS and word not in _FAINT:
            stems = [*_OPPOSITES.get(word, ()), re.sub("^(dis|un|in|im|ir)", "", word)]
            stem = next((stem for stem in stems if stem != word and stem in vocabulary), word)
            opposite |= stem != word
            matter.append(stem)
    # "Not bad" and "not always" do not say which side they are on.
    if not words or (negated and opposite) or re.search(r"\bnot (always|all|completely)\b", " ".join(words)):
        return None
    return _Grade(tuple(matter), not (negated or opposite), not _FAINT.isdisjoint(words))
