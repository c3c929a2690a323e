"""One person's own scores, by the graders and intervals of `cqgen eval`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from cqgen.domain.records import Candidate
from cqgen.eval.benchmarks.stories import sets
from cqgen.eval.benchmarks.stories.ad import AttitudeDetection
from cqgen.review.key import NO, YES, Key, Kind, Question
from cqgen.stats.intervals import average, estimate
from cqgen.store.storage import Row
from cqgen.tasks import selection
from cqgen.tasks.extraction import credit

Answers = Mapping[str, str]


def usable(key: Key, answers: Answers) -> dict[str, str]:
    """A VS list is one answer. With enough picks its blanks mean no; otherwise any blank voids it."""
    if key.task != "vs":
        return dict(answers)
    kept: dict[str, str] = {}
    for item, questions in _by_item(key).items():
        given = [answers.get(question.id) for question in questions]
        if None not in given or given.count(YES) >= len(key.items[item]["gold"]):
            kept |= {question.id: answers.get(question.id, NO) for question in questions}
    return kept


def _by_item(key: Key) -> dict[str, list[Question]]:
    found: dict[str, list[Question]] = {}
    for question in key.questions:
        found.setdefault(question.item, []).append(question)
    return found


def _finished(key: Key, answers: Answers) -> Iterator[tuple[str, list[Question], list[str]]]:
    for item, questions in _by_item(key).items():
        if all(question.id in answers for question in questions):
            yield item, questions, [answers[question.id] for question in questions]


def _attitude(key: Key, answers: Answers) -> dict[str, Any]:
    rows = [
        key.items[item] | {"answer": answer, "score": float(answer == key.items[item]["gold"])}
        for item, _, (answer,) in _finished(key, answers)
    ]
    return {"items": len(rows)} | {name: estimate(m, rows) for name, m in AttitudeDetection.metrics.items()}


def _selection(key: Key, answers: Answers) -> dict[str, Any]:
    stories = {story.id: story for story in key.stories}
    rows = []
    for name, _, given in _finished(key, answers):
        row = key.items[name]
        candidates = (Candidate(**one, held=n in row["gold"]) for n, one in enumerate(row["candidates"], 1))
        item = selection.Item(name, stories[row["story"]], row["speaker"], tuple(candidates))
        picks = [at for at, answer in enumerate(given) if answer == YES]
        rows.append(row | sets.graded(*selection.grade(item, picks)))
    return {"items": len(rows)} | {name: estimate(metric, rows) for name, metric in sets.METRICS.items()}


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


SCORES: dict[Kind, Callable[[Key, Answers], dict[str, Any]]] = {
    "ad": _attitude,
    "vs": _selection,
    "judge": _judge,
}
