"""Reading which of several numbered candidates a reply picks. What is unclear is None, never a guess."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import regex

from cqgen.domain.records import Candidate
from cqgen.tasks.parsing.fields import Positions, read_answer
from cqgen.tasks.parsing.lines import bare, lines_of, plain

_NUMBER = regex.compile(r"(?<!\d)\d{1,4}(?!\d)")
_NUMBERS = regex.compile(r"#?\d{1,4}+(?:[,;、،\s]++#?\d{1,4}+)*+")
_DASH = regex.compile(r" ?(?:--|[—–]) ?| - ")


def read_picks(
    reply: str | None, candidates: Sequence[Candidate], source: str = ""
) -> tuple[int, ...] | None:
    """Return the picked positions, ascending. `source` is the text that the reply may be quoting."""
    found = read_answer(lines_of(reply), _Candidates(candidates), source, in_words=False)
    return tuple(sorted(found)) or None


class _Candidates:
    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self._candidates = candidates

    def exactly(self, lines: Sequence[str]) -> Positions:
        """One line of numbers, or one pick a line: a number, or a candidate as it was shown."""
        picks: set[int] = set()
        for line in lines:
            listed = _NUMBERS.fullmatch(bare(line))
            found = self.named(listed[0]) if listed else self._spellings.get(_spelling(line), set())
            if not found or found & picks or (len(found) > 1 and (len(lines) > 1 or not listed)):
                return Positions()
            picks |= found
        return Positions(picks if picks <= set(range(len(self._candidates))) else ())

    def opening(self, text: str) -> Positions:
        """One number before words is no answer: reasoning often goes through the candidates in turn."""
        listed = _NUMBERS.match(bare(text))
        found = self.named(listed[0]) if listed else Positions()
        return found if len(found) > 1 or _NUMBERS.fullmatch(bare(text)) else Positions()

    def named(self, text: str) -> Positions:
        return Positions(int(number) - 1 for number in _NUMBER.findall(text))

    @cached_property
    def _spellings(self) -> dict[str, set[int]]:
        spellings = defaultdict(set)
        for at, shown in enumerate(self._candidates):
            text = plain(f"{shown.statement} — {shown.attitude}")
            for form in (text, f"{at + 1}. {text}"):
                spellings[_spelling(form)].add(at)
        return spellings


def _spelling(text: str) -> str:
    return _DASH.sub("—", bare(text))
