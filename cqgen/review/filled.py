"""A filled sheet, read back as people save it. An unclear answer is an error, never a guess."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from cqgen.data.files.tables import Row, read_rows
from cqgen.data.labels import clean
from cqgen.domain.records import ReviewerKind
from cqgen.errors import InputError
from cqgen.review.key import NO, REJECTED, YES, YES_NO, Key, Question
from cqgen.review.questions import KIND, NAME
from cqgen.review.reviewers import kind_of

_CODE = re.compile(r"q[0-9a-f]{12}")
_PART = re.compile(r"part (\d+) of \d+")
_LETTERED = re.compile(r"\(?([a-z])(?:[.):]\s*(.*))?")
_YES_NO = dict.fromkeys(("y", "true", "1"), YES) | dict.fromkeys(("n", "false", "0"), NO)
_REJECT = ("reject", "rejected", "drop")
_KINDS: dict[str, ReviewerKind] = {"": "unstated", "person": "person", "human": "person", "model": "model"}
_OPTIONAL = {"text": [], "comment": ["comments"], "reviewer": ["annotator"]}


@dataclass(frozen=True)
class Comment:
    text: str
    question: str | None
    """The code of its row. None beside a turn, a heading or an instruction."""
    story: str | None
    """None above the first story, and beside a turn where the rows were sorted."""
    beside: str
    """The text of its row."""


@dataclass(frozen=True)
class Filled:
    reviewer: str
    kind: ReviewerKind
    answers: dict[str, str]
    """The chosen option, or `REJECTED`, by the question's code."""
    present: frozenset[str]
    """The codes on the sheet, answered or not."""
    comments: tuple[Comment, ...]


def read_sheets(paths: Sequence[Path], key: Key, people: bool = False) -> dict[str, Filled]:
    """Read one sheet a reviewer, each under its file's name. `people` vouches for sheets that do not say."""
    if not paths:
        raise InputError("No sheet is given. Name at least one filled sheet.")
    for first, second in combinations(paths, 2):
        if first.resolve() == second.resolve():
            raise InputError(f"{second} is given twice, and would agree with itself. Give each sheet once.")
    distinct = len({path.stem for path in paths}) == len(paths)
    # A reviewer's name may be published, so it holds no more of the path than tells the sheets apart.
    root = os.path.commonpath([path.resolve() for path in paths])
    sheets = {}
    for path in paths:
        name = path.stem if distinct else path.resolve().relative_to(root).as_posix()
        sheets[path.stem if distinct else str(path)] = read_filled(path, key, name, people)
    for (one, ours), (other, theirs) in combinations(sheets.items(), 2):
        if ours.reviewer.casefold() == theirs.reviewer.casefold():
            raise InputError(
                f"The sheets {one} and {other} are both by {ours.reviewer!r}, who would count twice. "
                "Give one sheet a reviewer."
            )
    return sheets


def read_filled(path: Path, key: Key, name: str | None = None, people: bool = False) -> Filled:
    """Read a sheet. Unless it names its reviewer, that is `name`, or else the file's name."""
    questions = {question.id: question for question in key.questions}
    rows = read_rows(path, ["item", "answer"], _OPTIONAL)
    seen: dict[str, Row] = {}
    answers = {}
    for row in rows:
        code, text = _plain(row.text("item")), clean(row.text("answer"))
        if code not in questions:
            if not (_asks(row, NAME.text) or _asks(row, KIND.text)):
                _refuse_stray(row, code, text)
            continue
        if seen.setdefault(code, row) is not row:
            raise row.error(f"item {code} is also on {seen[code].place}; keep one, and use one file a person")
        if text:
            answers[code] = _answer(row, text, questions[code])
    reviewer = _stated_name(rows) or clean(name or path.stem)
    kind = kind_of(reviewer, _stated_kind(rows), people)
    return Filled(reviewer, kind, answers, frozenset(seen), tuple(_comments(rows, key)))


def _asks(row: Row, text: str) -> bool:
    return not row.text("item") and _plain(row.text("text")) == _plain(text)


def _stated_name(rows: Sequence[Row]) -> str:
    first = ""
    for row in rows:
        name = clean((_asks(row, NAME.text) and row.text("answer")) or row.text("reviewer"))
        first = first or name
        if name and name.casefold() != first.casefold():
            raise row.error(f"the reviewer {name[:60]!r} is not {first[:60]!r}; use one file a reviewer")
    return first


def _stated_kind(rows: Sequence[Row]) -> ReviewerKind:
    row = next((row for row in rows if _asks(row, KIND.text)), None)
    given = _plain(row.text("answer")).removeprefix("a ") if row else ""
    if row and given not in _KINDS:
        raise row.error(f"the answer {given[:60]!r} is unclear; write 'person' or 'model', or leave it blank")
    return _KINDS[given]


def _comments(rows: Sequence[Row], key: Key) -> Iterator[Comment]:
    stories = {question.id: key.story_of(question) for question in key.questions}
    parts = dict(enumerate((story.id for story in key.stories), 1))
    placed = []
    part = None
    for row in rows:
        if heading := _PART.fullmatch(_plain(row.text("text"))):
            part = parts.get(int(heading[1]))
        placed.append((row, _plain(row.text("item")), part))
    # A turn has no code, so only the heading above it tells its story.
    codes = [(code, part) for _, code, part in placed if code in stories]
    present = {code for code, _ in codes}
    in_order = codes == [(code, story) for code, story in stories.items() if code in present]
    for row, code, part in placed:
        if text := clean(row.text("comment")):
            story = stories.get(code, part if in_order else None)
            yield Comment(text, code if code in stories else None, story, clean(row.text("text")))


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
    if not found and question.lettered and plain in _REJECT:
        found.add(REJECTED)
    return found


def _plain(text: str) -> str:
    """Without what typing and autocorrect change: case, spacing, curly quotes and a full stop."""
    text = clean(unicodedata.normalize("NFKC", text)).casefold().replace("’", "'")
    return text.lstrip("'").rstrip(".。 ")
