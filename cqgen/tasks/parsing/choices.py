"""Reading which one of several lettered options a reply picks. What is unclear is None, never a guess."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, takewhile
from string import ascii_uppercase

import regex

from cqgen.tasks.parsing.markers import marked_answers, settle, stops_in_speech
from cqgen.tasks.parsing.replies import spaced, without_thinking
from cqgen.tasks.parsing.tokens import Phrases, is_word, tokens, word_set, worded_lines, words

_LEADS = word_set(
    "option choice letter the correct best is it it's most likely my would be so therefore thus "
    "i i'd choose pick select say think they their speakers characters all both show attitude "
    "opción opção 选 项 择 我"
)
_REASONS = word_set("because since given porque parce weil 因 で 입")
_HEDGES = word_set("or and maybe perhaps possibly also either actually rather wait but o ou oder 或 者 和")
_NEGATIONS = word_set("not no never don't doesn't didn't isn't aren't cannot can't hardly than 不 没")
_CONFIRMATION = regex.compile(
    r"(?:is (?:the )?(?:correct|right|best|answer)(?: answer| option| choice)?|with (?:the|this) statement)"
)
_ENUMERATOR = regex.compile(r"^\W{0,4}\d{1,2}[.)]\s+")


@dataclass(frozen=True)
class _Mention:
    options: frozenset[int]
    """More than one where options differ only in punctuation."""
    letter: str = ""


_Symbol = _Mention | str


def read_choice(reply: str | None, options: Sequence[str], source: str = "") -> int | None:
    """The position of the picked option. `source` is the text that the reply may be quoting."""
    text = without_thinking(reply)
    if not text:
        return None
    reader = _reader(tuple(options))
    text = text[1:-1] if regex.fullmatch(r'"[^"]*"', text) and not _is_quoted(text, source) else text
    if (exact := reader.exact(text)) is not None:
        return exact
    answers = marked_answers(text, source)
    if any(answer.formal or reader.marked(answer.text) is not None for answer in answers):
        return settle(answers, reader.marked)
    return None if stops_in_speech(text) else reader.unmarked(text, source)


@lru_cache(256)
def _reader(options: tuple[str, ...]) -> "_Reader":
    return _Reader(options)


def _is_quoted(line: str, source: str) -> bool:
    return len(words(line)) > 1 and spaced(line) in spaced(source)


def _spellings(option: str) -> Iterator[tuple[str, ...]]:
    spelling = words(option)
    yield spelling
    sides = [word for word in spelling[1:] if word not in ("nor", "or")]
    if spelling[:1] == ("neither",) and len(sides) == 2:
        for first, second in (sides, sides[::-1]):
            yield from (("neither", first, *joint, second) for joint in (["nor"], ["or"], []))


class _Reader:
    def __init__(self, options: Sequence[str]) -> None:
        self._letters = dict(zip(ascii_uppercase, range(len(options)), strict=False))
        self._phrases = Phrases(
            (form, at) for at, option in enumerate(options) for form in _spellings(option)
        )
        self._words = [frozenset(words(option)) for option in options]
        self._vocabulary = frozenset[str]().union(*self._words)
        self._openings = {tuple(tokens(option)[:2]) for option in options}
        # Letters come last and so win: the prompt asks for one, even if an option's text is a letter.
        self._exact = {option.strip().casefold(): at for at, option in enumerate(options)}
        for letter, at in self._letters.items():
            self._exact |= {f"{letter}. {options[at].strip()}".casefold(): at, letter.casefold(): at}

    def exact(self, text: str) -> int | None:
        return self._exact.get(text.strip().strip("*`").strip().casefold())

    def marked(self, text: str) -> int | None:
        """Read what follows a marker: one line, which the next must not add an option to."""
        lines = worded_lines(text) or [text]
        choice = self._line(lines[0])
        if choice is None or len(lines) == 1:
            return choice
        return None if self._offers_another(self._symbols(lines[1]), choice) else choice

    def unmarked(self, text: str, source: str) -> int | None:
        """Read a reply that opens with its answer, or ends with it bare, and gives no other."""
        lines = worded_lines(text)
        if not lines or len({self._line(line) for line in set(lines)} - {None}) != 1:
            return None
        if self._line(lines[0]) is not None:
            quoting = not self._is_bare(lines[0]) and _is_quoted(lines[0], source)
            return None if quoting else self.marked(text)
        quoting = lines[-1].startswith(('"', "“", ">"))
        return self._line(lines[-1]) if self._is_bare(lines[-1]) and not quoting else None

    def _is_bare(self, line: str) -> bool:
        return all(not _is_plain(symbol) or symbol in _LEADS for symbol in self._symbols(line))

    def _line(self, line: str) -> int | None:
        if (exact := self.exact(line)) is not None:
            return exact
        symbols = self._symbols(line)
        if not any(isinstance(symbol, _Mention) for symbol in symbols[:2]):
            # Options are shown with letters, so a number before an option's text says nothing.
            symbols = self._symbols(_ENUMERATOR.sub("", line))
        head, rest = _split_head(symbols)
        if not head:
            return None
        agreed = frozenset.intersection(*(mention.options for mention in head))
        if len(agreed) != 1:
            return None
        (choice,) = agreed
        if "?" in takewhile(_is_punctuation, rest) or self._offers_another(rest, choice):
            return None
        gloss = list(takewhile(lambda symbol: symbol not in _REASONS, next(_clauses(rest), [])))
        return None if self._undoes(gloss, choice, after_letter=all(m.letter for m in head)) else choice

    def _symbols(self, line: str) -> list[_Symbol]:
        found = tokens(line)
        symbols: list[_Symbol] = []
        at = 0
        while at < len(found):
            phrase = self._phrases.at(found, at)
            after = found[at + 1] if at + 1 < len(found) else ""
            # "A lot" and "A: Growth" may be an option's text, while "A. lot" is a letter and then text.
            joined = after and (is_word(after) or (found[at], after) in self._openings)
            spans_words = phrase and phrase[1] > at + 1 and joined
            if self._is_letter(found[at], after) and not spans_words:
                symbols.append(_Mention(frozenset([self._letters[found[at].upper()]]), found[at]))
                at += 1
            elif phrase:
                symbols.append(_Mention(phrase[0]))
                at = phrase[1]
            else:
                symbols.append(found[at].casefold())
                at += 1
        return symbols

    def _is_letter(self, token: str, after: str) -> bool:
        if token.upper() not in self._letters or not token.isascii():
            return False
        if token.islower():
            return after in ("", ")", "]", ".", ":", ";", "。")
        return token != "I" or after in _REASONS or not (after == "," or (after and is_word(after)))

    def _offers_another(self, symbols: Sequence[_Symbol], choice: int) -> bool:
        """Whether a clause does nothing but name another option, as in "A, or maybe B"."""
        for clause in _clauses(symbols):
            named = list(takewhile(lambda symbol: symbol not in _REASONS, clause))
            if all(isinstance(s, _Mention) or s in _HEDGES or s in _LEADS for s in named) and any(
                isinstance(symbol, _Mention) and choice not in symbol.options for symbol in named
            ):
                return True
        return False

    def _undoes(self, gloss: Sequence[_Symbol], choice: int, *, after_letter: bool) -> bool:
        """Whether the clause beside an answer is at odds with it."""
        plain = [symbol for symbol in gloss if isinstance(symbol, str)]
        if gloss and gloss[0] in ("or", "ou", "oder", "或"):
            return True
        # "Agree, strongly" is a garbled other option, and "A. Unimportant" the reverse of this one.
        if plain and set(plain) <= self._vocabulary and not set(plain) <= self._words[choice]:
            return True
        if list(gloss) == ["not", "really"] and self._words[choice].isdisjoint(_NEGATIONS):
            return True
        if not after_letter:
            return False
        if any(
            regex.sub("^(?:un|dis|non|in|im)", "", word) in self._words[choice] - {word} for word in plain[:2]
        ):
            return True
        for at, symbol in enumerate(gloss):
            if isinstance(symbol, _Mention):
                if symbol.letter == "A" and at + 1 < len(gloss) and gloss[at + 1] not in ("is", "or"):
                    continue
                negated = any(before in _NEGATIONS for before in gloss[max(at - 2, 0) : at])
                if negated == (choice in symbol.options):
                    return True
        return False


def _is_punctuation(symbol: _Symbol) -> bool:
    return isinstance(symbol, str) and not is_word(symbol)


def _is_plain(symbol: _Symbol) -> bool:
    return isinstance(symbol, str) and is_word(symbol)


def _clauses(symbols: Sequence[_Symbol]) -> Iterator[list[_Symbol]]:
    return (list(clause) for punctuation, clause in groupby(symbols, _is_punctuation) if not punctuation)


def _split_head(symbols: list[_Symbol]) -> tuple[list[_Mention], list[_Symbol]]:
    """The mentions that open a line, and what follows the last one that ends a phrase.

    A mention that runs on into prose, as in "A woman says" or "No one objects", is no answer.
    """
    head: list[_Mention] = []
    taken = end = 0
    for at, symbol in enumerate(symbols):
        if isinstance(symbol, _Mention):
            head.append(symbol)
            following = list(takewhile(_is_plain, symbols[at + 1 : at + 7]))
            if following:
                confirms = _CONFIRMATION.fullmatch(" ".join(map(str, following)))
                closes = following[0] in _REASONS or confirms is not None
            else:
                closes = at + 1 == len(symbols) or _is_punctuation(symbols[at + 1])
            if closes:
                taken, end = len(head), at + 1
        elif is_word(symbol) and (head or symbol not in _LEADS):
            break
    return head[:taken], symbols[end:]
