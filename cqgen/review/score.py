"""`cqgen review score`: how far people agree with each other, and with the labels, checker or judge."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

from more_itertools import map_reduce

from cqgen.domain.records import FORMAT, NOT_SHOWN
from cqgen.review.apply import decisions
from cqgen.review.filled import Filled, read_sheets
from cqgen.review.grades import Answers, scores, usable
from cqgen.review.key import REJECTED, Key, Question, read_key
from cqgen.review.questions import CHECKS
from cqgen.review.rule import Rule
from cqgen.stats.agreement import alpha, kappa
from cqgen.stats.intervals import average, estimate
from cqgen.store.storage import Row

_OFF_SCALE = {NOT_SHOWN: -1, REJECTED: -2}


def score(review: Path, sheets: Sequence[Path]) -> dict[str, Any]:
    """Score filled sheets against the key in `review`. A sheet's file name names the person."""
    key = read_key(review)
    filled = read_sheets(sheets, key)
    answers = {name: usable(key, sheet.answers) for name, sheet in filled.items()}
    measures = map_reduce(key.questions, lambda question: question.measure)
    return {
        "format": FORMAT,
        "task": key.task,
        "source": key.source,
        "questions": len(key.questions),
        "people": {name: _person(key, filled[name], answers[name]) for name in filled},
        "agreement": {name: _measure(questions, answers) for name, questions in measures.items()},
        "contested": _contested(key, list(filled.values())) if key.about_labels else [],
        "comments": _comments(key, list(filled.values())),
    }


def _contested(key: Key, sheets: Sequence[Filled]) -> list[Row]:
    """The labels that anyone answered against, each with what `review apply` would decide by default."""
    unreviewed = {story.id: story.model_copy(update={"review_log": ()}) for story in key.stories}
    return [
        {"story": story} | review.model_dump(mode="json")
        for story, review in decisions(key, sheets, unreviewed, Rule())
        if review.by
        and any(one.objections or one.attitude not in (None, review.before) for one in review.readings)
    ]


def _comments(key: Key, sheets: Sequence[Filled]) -> list[Row]:
    items = {question.id: question.item for question in key.questions}
    return [
        {
            "reviewer": sheet.reviewer,
            "story": comment.story,
            "item": items.get(comment.question or ""),
            "beside": comment.beside,
            "comment": comment.text,
        }
        for sheet in sheets
        for comment in sheet.comments
    ]


def _person(key: Key, sheet: Filled, answers: Answers) -> dict[str, Any]:
    unused = {question.id for question in key.questions} - answers.keys()
    counts = {
        "answered": len(answers),
        "blank": len(unused & (sheet.present - sheet.answers.keys())),
        "missing": len(unused - sheet.present),
        "unfinished": len(unused & sheet.answers.keys()),
    }
    return counts | {"reviewer": sheet.reviewer, "kind": sheet.kind, "scores": scores(key, answers)}


def _measure(questions: Sequence[Question], people: Mapping[str, Answers]) -> dict[str, Any]:
    labels = {question.id: question.label for question in questions if question.label is not None}
    return {
        "questions": len(questions),
        "no_verdict": len(questions) - len(labels),
        "against_key": {
            name: _agreement(questions, [answers, labels]) | _checker_rates(questions, answers)
            for name, answers in people.items()
        },
        "pairs": [
            {"people": list(names)} | _agreement(questions, [people[name] for name in names])
            for names in combinations(people, 2)
        ],
        "between_people": _agreement(questions, list(people.values())) if len(people) > 1 else None,
    }


def _agreement(questions: Sequence[Question], raters: Sequence[Answers]) -> dict[str, Any]:
    """Over the questions that at least two raters answered. An answer is its place on its scale."""
    by_length = defaultdict(list)
    rows: list[Row] = []
    for question in questions:
        scale = [option for option in question.options if option != NOT_SHOWN]
        given = [rater[question.id] for rater in raters if question.id in rater]
        unit = [_OFF_SCALE.get(answer) or scale.index(answer) for answer in given]
        if len(unit) > 1:
            by_length[len(scale)].append(unit)
            same = fmean(one == other for one, other in combinations(unit, 2))
            rows.append({"cluster": question.cluster, "same": same})
    groups = by_length.values()
    found = {
        "n": len(rows),
        "agreement": estimate(average("same"), rows),
        "kappa": kappa(*groups) if len(raters) == 2 else None,
        "alpha": alpha(*groups),
    }
    on_scale = ([[place for place in unit if place >= 0] for unit in units] for units in groups)
    return found | ({"ordinal_alpha": alpha(*on_scale, ordinal=True)} if questions[0].lettered else {})


def _checker_rates(questions: Sequence[Question], answers: Answers) -> dict[str, Any]:
    """With the person taken as right: the faults that the checker found, and the sound values it failed."""
    if questions[0].measure not in CHECKS:
        return {}
    _, passes, fails = CHECKS[questions[0].measure]
    rates = {}
    for name, answer in (("catch", fails), ("false_alarm", passes)):
        rows = [
            {"cluster": question.cluster, "failed": question.label == fails}
            for question in questions
            if question.label is not None and answers.get(question.id) == answer
        ]
        rate = estimate(average("failed"), rows)
        rates[name] = rate and {**rate, "n": len(rows)}
    return rates
