"""What each reviewer's sheet says about each label, whichever task it asked."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from cqgen.domain.records import Reading, Story, Value
from cqgen.domain.text import statement_key
from cqgen.review.filled import Comment, Filled
from cqgen.review.grades import Answers, usable
from cqgen.review.key import REJECTED, YES, Key, Question
from cqgen.review.questions import CHECKS

_FAILED = {"incorporated": "no turn shows it", "consistent": "contradicted", "implicit": "stated outright"}


class Label(NamedTuple):
    """Names a label in a way that survives corrections, as an item's id does not."""

    story: str
    statement: str
    speaker: str | None


def readings_of(key: Key, sheets: Sequence[Filled]) -> dict[Label, list[Reading]]:
    """Return the answers and comments on each label that has any."""
    asked = _asked(key)
    found = defaultdict(list)
    for sheet in sheets:
        answers = usable(key, sheet.answers)
        comments = {comment.question: comment.text for comment in sheet.comments}
        for label, (value, questions) in asked.items():
            attitude, objections = _verdict(key, value, questions, answers)
            comment = " / ".join(comments[one.id] for one in questions if one.id in comments)
            if attitude or objections or comment:
                found[label].append(_reading(sheet, comment, attitude, objections))
    return dict(found)


def story_comments(key: Key, sheets: Sequence[Filled]) -> dict[str | None, list[Reading]]:
    """Return the comments that are on no label, by story. Those under None are on no known story."""
    on_labels = {question.id for _, questions in _asked(key).values() for question in questions}
    found = defaultdict(list)
    for sheet in sheets:
        for comment in sheet.comments:
            if comment.question not in on_labels:
                found[comment.story].append(_reading(sheet, _with_its_row(comment)))
    return dict(found)


def _with_its_row(comment: Comment) -> str:
    return f"{comment.text} (beside: {comment.beside})" if comment.beside else comment.text


def _reading(
    sheet: Filled, comment: str, attitude: str | None = None, objections: tuple[str, ...] = ()
) -> Reading:
    return Reading(
        reviewer=sheet.reviewer,
        kind=sheet.kind,
        attitude=attitude,
        objections=objections,
        comment=comment or None,
    )


def _asked(key: Key) -> dict[Label, tuple[Value, list[Question]]]:
    """Each value that the sheet asks about, with its questions."""
    stories = {story.id: story for story in key.stories}
    asked: dict[Label, tuple[Value, list[Question]]] = {}
    for questions in key.by_item().values():
        story = stories[key.story_of(questions[0])]
        for value, question in _values(key, story, questions):
            label = Label(story.id, value.statement, value.speaker)
            asked.setdefault(label, (value, []))[1].append(question)
    return asked


def _values(key: Key, story: Story, questions: Sequence[Question]) -> Iterator[tuple[Value, Question]]:
    """The value that each of an item's questions is about. A distractor on another matter has none."""
    if key.task == "checks":
        _, place, number = questions[0].item.rsplit("/", 2)
        value = getattr(story, place)[int(number)]
        kept = {(one.statement, one.speaker) for one in story.values}
        # Answers on a dropped attempt must not count against the label that replaced it.
        if place == "values" or (value.statement, value.speaker) not in kept:
            yield from ((value, question) for question in questions)
    elif row := key.items.get(questions[0].item):
        for about, question in zip(row.get("candidates", [row]), questions, strict=True):
            values = [v for v in story.values if v.speaker in (row["speaker"], None) and _same(v, about)]
            if values:
                # A character's own attitude overrides the shared one.
                yield min(values, key=lambda value: value.speaker is None), question


def _same(value: Value, about: Mapping[str, str]) -> bool:
    if "attitude" in about:
        return statement_key(value.statement) == statement_key(about["statement"])
    return value.statement == about["statement"]


def _verdict(
    key: Key, value: Value, questions: Sequence[Question], answers: Answers
) -> tuple[str | None, tuple[str, ...]]:
    """The attitude that the answers choose or accept, and their objections to the label."""
    given = [answers.get(question.id) for question in questions]
    if key.task == "checks":
        checks = [question.measure for question in questions]
        failed = tuple(_FAILED[c] for c, answer in zip(checks, given, strict=True) if answer == CHECKS[c][2])
        return (None if failed or None in given else value.attitude), failed
    if questions[0].lettered:
        return (None, ("rejected",)) if given[0] == REJECTED else (given[0], ())
    if None in given:
        return None, ()
    picks = [q.text for q, answer in zip(questions, given, strict=True) if answer == YES]
    chosen = [option for option in value.options for pick in picks if pick.endswith(f" — {option}")]
    if not picks:
        return None, ("not picked",) if any(question.label == YES for question in questions) else ()
    return (chosen[0] if len(picks) == len(chosen) == 1 else None), ()
