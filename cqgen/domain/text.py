"""Words, lengths and overlap, also in scripts that put no spaces between words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import regex

# Characters to a word, roughly, in scripts written without spaces.
_UNSPACED = {
    r"\p{Han}": 1.6,
    r"\p{Hiragana}\p{Katakana}ー": 2.5,
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}": 3.2,
}
_ANY_UNSPACED = "".join(_UNSPACED)
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_ANY_UNSPACED}]]"
_UNIT = regex.compile(rf"[[{_ANY_UNSPACED}]&&[\p{{L}}\p{{N}}]]\p{{M}}*|{_LETTER}+(?:'{_LETTER}+)*", regex.V1)
_ASCII_UNIT = re.compile(r"[a-z0-9]+(?:'[a-z0-9]+)*")
"""`_UNIT` for case-folded ASCII, where it is several times faster."""
_WEIGHTS = [(regex.compile(f"[{script}]"), 1 / size) for script, size in _UNSPACED.items()]
_CONTROL = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
)
_RUN = 8
"""People seldom say this many words in a row twice."""


def units(text: str) -> list[str]:
    """Case-folded words; single characters where the script has no spaces."""
    plain = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    return (_ASCII_UNIT if plain.isascii() else _UNIT).findall(plain)


def _words_in(pieces: Sequence[str]) -> float:
    return sum(1.0 if unit.isascii() else _weight(unit) for unit in pieces)


def _weight(unit: str) -> float:
    return next((weight for script, weight in _WEIGHTS if script.match(unit)), 1.0)


def word_count(text: str) -> int:
    return round(_words_in(units(text)))


def longest_shared_run(first: str, second: str) -> int:
    """The length, in words, of the longest run that both texts contain."""
    ours, theirs = units(first), _places(second)
    best = 0.0
    previous: dict[int, int] = {}
    for end, unit in enumerate(ours, 1):
        previous = {at: previous.get(at - 1, 0) + 1 for at in theirs.get(unit, ())}
        if previous:
            best = max(best, _words_in(ours[end - max(previous.values()) : end]))
    return int(best + 1e-9)


@lru_cache(8)
def _places(text: str) -> dict[str, list[int]]:
    """Where each unit occurs. A story is searched once for each of its statements."""
    places: dict[str, list[int]] = {}
    for at, unit in enumerate(units(text)):
        places.setdefault(unit, []).append(at)
    return places


@lru_cache(4096)
def statement_key(statement: str) -> str:
    """Equal for statements that differ only in case, spacing and punctuation."""
    return " ".join(units(statement)) or statement


def printable(text: str) -> str:
    """The text without terminal escape sequences and control characters. Tabs and line breaks stay."""
    return _CONTROL.sub(lambda found: " " * found[0].isspace(), text)


def repetition(lines: Sequence[str]) -> float:
    """How much of a conversation only repeats what came before, from 0 to 1.

    It is the larger of two shares: lines that were said twice already, and runs of words said once already.
    """
    said = [tuple(units(line)) for line in lines]
    again = sum(max(count - 2, 0) for count in Counter(said).values())
    runs = [words[at : at + _RUN] for words in said for at in range(len(words) - _RUN + 1)]
    return max(again / max(len(said), 1), (len(runs) - len(set(runs))) / max(sum(map(len, said)), 1))
