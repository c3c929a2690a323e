"""Where a reply gives its answer, and what puts that in doubt. Only the prompts' own headings are known."""

from collections.abc import Sequence
from typing import Protocol

import regex

from cqgen.tasks.parsing.lines import QUOTES, Line, bare
from cqgen.tasks.parsing.replies import SPEECH

Positions = frozenset[int]

ANSWER = regex.compile(
    r"(?:^|(?<=[.!?。] ))\**(?P<tag>[\[【])?(?:final )?answer[\]】]?\** ?(?:[:：]|$)\**", regex.I
)
_LABEL = regex.compile(rf"[^:：{QUOTES}]*+[:：]\**")
_EARLIER_ANSWER = regex.compile(r"answer\b[^\w\n]{0,6}+(\w{1,12} )?", regex.I)
_NEW_QUESTION = regex.compile(r"(?:statement|question|conversation)s?\b[^:]{0,30}:", regex.I)
_LETTER_OR_NUMBERS = regex.compile(r"[a-z](?![\w ])|[a-z] [-–—(]|\d+[,;、 ]+\d")


class Offered(Protocol):
    """The options or candidates of one question."""

    def exactly(self, lines: Sequence[str]) -> Positions:
        """The answer that these lines give, if they say nothing else."""

    def opening(self, text: str) -> Positions:
        """The answer that `text` opens with, whatever follows it."""

    def named(self, text: str) -> Positions:
        """All that `text` mentions anywhere."""


def read_answer(lines: Sequence[Line], offered: Offered, source: str, *, in_words: bool) -> Positions:
    """Find the answer in the whole reply, its closing line or a marked field; empty if there is doubt.

    `source` is the text that the reply may be quoting. `in_words` lets a closing line without the label
    `Answer` give the answer's text, and not only its letter or numbers.
    """
    texts = [line.text for line in lines]
    if (whole := offered.exactly(texts)) or not texts or runs_on(lines):
        return whole
    marks = [(at, mark) for at, text in enumerate(texts) for mark in ANSWER.finditer(text)]
    at, mark = marks[-1] if marks else (len(texts) - 1, None)
    label = texts[at][: mark.end() if mark else _label_ends(texts[at])]
    before, value, after = [*texts[:at], label], texts[at][len(label) :].strip(), texts[at + 1 :]
    if not mark:
        found = offered.exactly([value]) if _can_close(texts, value, label, in_words) else Positions()
        doubt = bool(found and offered.named("\n".join(before)) - found)
    elif bare(value):
        found = offered.exactly([value])
        # What follows a plain "Answer: A" may take it back in words that name nothing.
        doubt = bool(after and (not mark["tag"] or offered.named("\n".join(after))))
    else:
        found, doubt = offered.exactly(after), False
    doubt = doubt or not found or _is_quoted(texts[at], label, source) or _has_rival(before, offered, found)
    return Positions() if doubt else found


def runs_on(lines: Sequence[Line]) -> bool:
    """Say whether the reply goes on to invent a question."""
    return any(_NEW_QUESTION.match(line.text) for line in lines[1:])


def _label_ends(line: str) -> int:
    return label.end() if (label := _LABEL.match(line)) else 0


def _is_quoted(line: str, label: str, source: str) -> bool:
    inside = line.startswith(">") or sum(map(label.count, QUOTES)) % 2 == 1
    return inside or (bool(label) and f"{line}\n" in f"{source}\n")


def _can_close(texts: Sequence[str], value: str, label: str, in_words: bool) -> bool:
    """Under an unknown label, as in "Evidence: None" and "Confidence: 3", words and a number mean little."""
    above = (label or texts[-2]) if len(texts) > 1 else ""
    if _LETTER_OR_NUMBERS.match(bare(value)):
        return not SPEECH.fullmatch(above)
    unsure = above.rstrip("*").endswith((":", "：")) or value.startswith(tuple(QUOTES))
    return in_words and not unsure and not bare(value).isdecimal()


def _has_rival(before: Sequence[str], offered: Offered, found: Positions) -> bool:
    """Whether another answer opens an earlier line, or follows its label or the word "answer"."""
    for text in set(before):
        starts = {0, _label_ends(text)}
        for word in _EARLIER_ANSWER.finditer(text):
            starts |= {word.end(), word.end() - len(word[1] or "")}
        if {offered.opening(text[at : at + 300].strip()) for at in starts} - {found, Positions()}:
            return True
    return False
