"""Reading which one of several lettered options a reply picks. What is unclear is None, never a guess."""

from collections import defaultdict
from collections.abc import Sequence
from string import ascii_uppercase
from unicodedata import normalize

import regex

from cqgen.tasks.parsing.fields import Positions, read_answer
from cqgen.tasks.parsing.lines import bare, lines_of, plain
from cqgen.tasks.parsing.replies import spaced

_FORMS = ("{1}", "{0}. {1}", "{0}) {1}", "{0}: {1}", "{0} - {1}", "{0} — {1}", "{0} ({1})", "{1} ({0})")
_LETTER = regex.compile(r"(?<![\p{Latin}\d])(?:[A-Z]|[a-z](?! \w))(?![\p{Latin}\d])")
_NUMBERED = regex.compile(r"(\d+)[.)] (.+)")
_FIRST_PHRASE = regex.compile(r"[(\[]?[^\p{P}]++")
_YES_OR_NO = regex.compile(r"(\w\w+),((?: \w+){3,})\.?")


def read_choice(reply: str | None, options: Sequence[str], source: str = "") -> int | None:
    """Return the position of the picked option. `source` is the text that the reply may be quoting."""
    found = read_answer(lines_of(reply), _Options(options), source, in_words=True)
    return min(found) if len(found) == 1 else None


class _Options:
    def __init__(self, options: Sequence[str]) -> None:
        self._letters = dict(zip(ascii_uppercase, range(len(options)), strict=False))
        self._phrases = sorted(enumerate(map(spaced, options)), key=lambda entry: -len(entry[1]))
        self._spellings: dict[str, set[int]] = defaultdict(set)
        for letter, at in self._letters.items():
            for form in _FORMS:
                self._spellings[bare(form.format(letter, plain(options[at])))].add(at)
        # Letters win: the prompt asks for one, even if an option's text is a letter.
        self._spellings |= {letter.lower(): {at} for letter, at in self._letters.items()}
        self._spellings.pop("", None)

    def exactly(self, lines: Sequence[str]) -> Positions:
        if len(lines) != 1:
            return Positions()
        if found := self._spelt(lines[0]):
            return found
        # Options are shown with letters, so a number before one says nothing, unless numbers are options.
        if (numbered := _NUMBERED.fullmatch(lines[0])) and not self.named(numbered[1]):
            return self._spelt(numbered[2])
        # "No, she hates it": one word settles a question of two options, and one clause explains it.
        said = _YES_OR_NO.fullmatch(lines[0]) if len(self._letters) == 2 else None
        return self._spelt(said[1]) if said and not self.named(said[2]) else Positions()

    def opening(self, text: str) -> Positions:
        phrase = _FIRST_PHRASE.match(text)
        return (self._spelt(text) or self._spelt(phrase[0])) if phrase else Positions()

    def named(self, text: str) -> Positions:
        letters = _LETTER.findall(normalize("NFKC", text))
        found = {self._letters[letter] for letter in map(str.upper, letters) if letter in self._letters}
        words = spaced(text)
        # The longest first, so that "agree" is not found inside "neither agree nor disagree".
        for at, phrase in self._phrases:
            if phrase.strip() and phrase in words:
                found.add(at)
                words = words.replace(phrase, " | ")
        return Positions(found)

    def _spelt(self, text: str) -> Positions:
        return Positions(self._spellings.get(bare(text), ()))
