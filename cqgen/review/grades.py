"""One person's own scores, by the graders and intervals of `cqgen eval`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cqgen.prompts import Prompts
from cqgen.review.key import NO, REJECTED, YES, Key, Question
from cqgen.stats.intervals import average, estimate
from cqgen.store.storage import Row
from cqgen.tasks import TASKS, task_class
from cqgen.tasks.extraction import credit

Answers = Mapping[str, str]


def usable(key: Key, answers: Answers) -> dict[str, str]:
    """Return the answers that count. A list with blanks is void, unless it has enough picks already."""
    if not any("candidates" in row for row in key.items.values()):
        return dict(answers)
    kept: dict[str, str] = {}
    for item, questions in key.by_item().items():
        given = [answers.get(question.id) for question in questions]
        if None not in given or given.count(YES) >= len(key.items[item]["gold"]):
            kept |= {question.id: answers.get(question.id, NO) for question in questions}
    return kept


def _finished(key: Key, answers: Answers) -> Iterator[tuple[str, list[Question], list[str]]]:
    for item, questions in key.by_item().items():
        if all(question.id in answers for question in questions):
            yield item, questions, [answers[question.id] for question in questions]


def scores(key: Key, answers: Answers) -> dict[str, Any] | None:
    """Return a person's metrics on the items that they finished, or None for a sheet that has none."""
    if key.task not in TASKS:
        return _judge(key, answers) if key.task == "judge" else None
    task = task_class(key.task)(key.stories, {"seed": key.seed}, Prompts())
    rows = []
    for name, _, given in _finished(key, answers):
        row = key.items[name]
        answer = [n for n, one in enumerate(given, 1) if one == YES] if "candidates" in row else given[0]
        # Left out, a rejection would lift the score of whoever rejects the hard items.
        graded = None if answer == REJECTED else answer
        rows.append(row | {"answer": graded} | task.score(row, graded))
    return {"items": len(rows)} | task.estimates(rows)


def _judge(key: Key, answers: Answers) -> dict[str, Any]:
    """The evaluated model's recall on the same replies, with the person and with the judge deciding."""
    rows: list[Row] = [
        {
            "cluster": questions[0].cluster,
            "recall_by_person": _recall(questions, given),
            "recall_by_judge": _recall(questions, [str(question.label) for question in questions]),
        }
        for _, questions, given in _finished(key, answers)
    ]
    names = ("recall_by_person", "recall_by_judge")
    return {"items": len(rows)} | {name: estimate(average(name), rows) for name in names}


def _recall(questions: Sequence[Question], verdicts: Sequence[str]) -> float:
    """A person names no listed value, so each verdict is taken to be about the one that the judge matched."""
    matched = (question.extracted or question.id for question in questions)
    return credit(zip(matched, verdicts, strict=True)) / len(questions)
