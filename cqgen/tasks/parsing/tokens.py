"""A line of a reply as words and punctuation, less its markup, and the known phrases within it."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import regex

_MARKUP = regex.compile(
    r"\\(?:text|math)[a-z]{0,4}|\\(?:left|right|quad|displaystyle)\b|\\[ ,;!()\[\]]"
    r"|</?(?:b|i|u|p|em|strong|code|li|ul|ol|br)/?>|(?<=\p{L})-(?=\p{L})"
)
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Hangul}"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]"
_TOKEN = regex.compile(
    rf"[A-Za-z](?:\.[A-Za-z]\b)++|[{_UNSPACED}]\p{{M}}*+|{_LETTER}++(?:'{_LETTER}++)*+"
    r"""|[^\s\p{Cf}*_`$\\{}"'“”„‘«»「」『』#]""",
    regex.V1,
)


def tokens(line: str) -> list[str]:
    """Words keep their case. Emphasis, quotation marks and LaTeX wrappers are dropped."""
    return _TOKEN.findall(_MARKUP.sub(" ", unicodedata.normalize("NFKC", line).replace("’", "'")))


def is_word(token: str) -> bool:
    return token[0].isalnum()


def words(text: str) -> tuple[str, ...]:
    return tuple(token.casefold() for token in tokens(text) if is_word(token))


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def worded_lines(text: str) -> list[str]:
    """The lines that say something: no blanks, rules or code fences."""
    lines = (line.strip() for line in text.splitlines())
    return [line for line in lines if any(map(str.isalnum, line)) and not regex.fullmatch(r"```\w*", line)]


class Phrases:
    """Finds numbered phrases among tokens, whatever their case and punctuation.

    The longest wins, so that "agree" is never found inside "neither agree nor disagree".
    """

    def __init__(self, phrases: Iterable[tuple[tuple[str, ...], int]]) -> None:
        self._owners: dict[tuple[str, ...], set[int]] = defaultdict(set)
        for phrase, owner in phrases:
            if phrase:
                self._owners[phrase].add(owner)
        self._by_first: dict[str, list[tuple[str, ...]]] = defaultdict(list)
        for phrase in sorted(self._owners, key=len, reverse=True):
            self._by_first[phrase[0]].append(phrase)

    def at(self, line: Sequence[str], start: int) -> tuple[frozenset[int], int] | None:
        """The owners of the phrase that begins at `start`, and where it ends."""
        for phrase in self._by_first.get(line[start].casefold(), ()) if start < len(line) else ():
            if (end := _end_of(phrase, line, start)) is not None:
                return frozenset(self._owners[phrase]), end
        return None


def _end_of(phrase: tuple[str, ...], line: Sequence[str], at: int) -> int | None:
    for word in phrase:
        at = next_word(line, at)
        if at == len(line) or line[at].casefold() != word:
            return None
        at += 1
    return at


def next_word(line: Sequence[str], at: int) -> int:
    """The position of the first word from `at` on; the line's length if there is none."""
    while at < len(line) and not is_word(line[at]):
        at += 1
    return at
