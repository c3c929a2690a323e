"""`cqgen review score`: how far people agree with each other, and with the labels, checker or judge."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

from cqgen.domain.records import FORMAT, NOT_SHOWN
from cqgen.errors import InputError
from cqgen.review.filled import Filled, read_filled
from cqgen.review.grades import Answers, scores, usable
from cqgen.review.key import Key, Question, read_key
from cqgen.review.questions import CHECKS
from cqgen.stats.agreement import alpha, kappa
from cqgen.stats.intervals import average, estimate
from cqgen.store.storage import Row


def score(review: Path, sheets: Sequence[Path]) -> dict[str, Any]:
    """Score filled sheets against the key in `review`. A sheet's file name names the person."""
    key = read_key(review)
    filled = {name: read_filled(path, key) for name, path in _named(sheets).items()}
    answers = {name: usable(key, sheet.answers) for name, sheet in filled.items()}
    measures = defaultdict(list)
    for question in key.questions:
        measures[question.measure].append(question)
    return {
        "format": FORMAT,
        "task": key.task,
        "source": key.source,
        "questions": len(key.questions),
        "people": {name: _person(key, filled[name], answers[name]) for name in filled},
        "agreement": {name: _measure(questions, answers) for name, questions in measures.items()},
    }


def _named(sheets: Sequence[Path]) -> dict[str, Path]:
    for first, second in combinations(sheets, 2):
        if first.resolve() == second.resolve():
            raise InputError(f"{second} is given twice, and would agree with itself. Give each sheet once.")
    distinct = len({path.stem for path in sheets}) == len(sheets)
    return {path.stem if distinct else str(path): path for path in sheets}


def _person(key: Key, sheet: Filled, answers: Answers) -> dict[str, Any]:
    unused = {question.id for question in key.questions} - answers.keys()
    counts = {
        "answered": len(answers),
        "blank": len(unused & (sheet.present - sheet.answers.keys())),
        "missing": len(unused - sheet.present),
        "unfinished": len(unused & sheet.answers.keys()),
    }
    return counts | {"scores": scores(key, answers)}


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
    by_length, on_scale = defaultdict(list), defaultdict(list)
    rows: list[Row] = []
    for question in questions:
        unit = [question.options.index(rater[question.id]) for rater in raters if question.id in rater]
        if len(unit) > 1:
            by_length[len(question.options)].append(unit)
            on_scale[len(question.options)].append([at for at in unit if question.options[at] != NOT_SHOWN])
            same = fmean(one == other for one, other in combinations(unit, 2))
            rows.append({"cluster": question.cluster, "same": same})
    groups = by_length.values()
    found = {
        "n": len(rows),
        "agreement": estimate(average("same"), rows),
        "kappa": kappa(*groups) if len(raters) == 2 else None,
        "alpha": alpha(*groups),
    }
    return found | (
        {"ordinal_alpha": alpha(*on_scale.values(), ordinal=True)} if questions[0].lettered else {}
    )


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
