"""A filled sheet, read back as people save it. An unclear answer is an error, never a guess."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from cqgen.data.files.tables import Row, read_rows
from cqgen.data.labels import clean
from cqgen.review.key import NO, YES, YES_NO, Key, Question

_CODE = re.compile(r"q[0-9a-f]{12}")
_LETTERED = re.compile(r"\(?([a-z])(?:[.):]\s*(.*))?")
_YES_NO = dict.fromkeys(("y", "true", "1"), YES) | dict.fromkeys(("n", "false", "0"), NO)


@dataclass(frozen=True)
class Filled:
    answers: dict[str, str]
    """The chosen option, by the question's code."""
    present: frozenset[str]
    """The codes on the sheet, answered or not."""


def read_filled(path: Path, key: Key) -> Filled:
    questions = {question.id: question for question in key.questions}
    seen: dict[str, Row] = {}
    answers = {}
    for row in read_rows(path, ["item", "answer"]):
        code, text = _plain(row.text("item")), clean(row.text("answer"))
        if code not in questions:
            _refuse_stray(row, code, text)
            continue
        if seen.setdefault(code, row) is not row:
            raise row.error(f"item {code} is also on {seen[code].place}; keep one, and use one file a person")
        if text:
            answers[code] = _answer(row, text, questions[code])
    return Filled(answers, frozenset(seen))


def _refuse_stray(row: Row, code: str, text: str) -> None:
    if text and not code:
        raise row.error(f"the answer {text[:60]!r} is on a row with no question; move it to its item's row")
    if text or _CODE.search(code):
        raise row.error(
            f"item {code[:40]!r} is not in the key; restore its code, or use the key of this sheet's export"
        )


def _answer(row: Row, text: str, question: Question) -> str:
    found = _meanings(text, question)
    if len(found) == 1:
        return found.pop()
    cause = "could mean several options" if found else "is none of the options"
    choices = ", ".join(map(repr, question.choices))
    raise row.error(f"the answer {text[:60]!r} {cause}; write one of {choices}, or leave it blank")


def _meanings(text: str, question: Question) -> set[str]:
    plain = _plain(text)
    found = {option for shown, option in question.choices.items() if plain in (_plain(shown), _plain(option))}
    if question.options == YES_NO and not question.lettered and plain in _YES_NO:
        found.add(_YES_NO[plain])
    if (match := _LETTERED.fullmatch(plain)) and (at := ord(match[1]) - ord("a")) < len(question.lettered):
        option = question.lettered[at]
        # A letter beside another option's words is no answer.
        if not match[2] or match[2] == _plain(option):
            found.add(option)
    return found


def _plain(text: str) -> str:
    """Without what typing and autocorrect change: case, spacing, curly quotes and a full stop."""
    text = clean(unicodedata.normalize("NFKC", text)).casefold().replace("’", "'")
    return text.lstrip("'").rstrip(".。 ")
