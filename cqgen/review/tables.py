"""A review's scores, decisions and comments, for the terminal."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cqgen.domain.records import Review
from cqgen.report.document import Cell, Section, Table, score
from cqgen.report.render.terminal import print_section
from cqgen.report.wording import label
from cqgen.review.apply import Applied

_KEYS = {"checks": "the checker", "judge": "the judge", "rubric": "the judges"}
_COUNTS = ("answered", "blank", "missing", "unfinished")
_BESIDE = 60


def show(result: Mapping[str, Any], review: Path) -> None:
    """Print the result of `score`."""
    print_section(_section(result, review), full=True)
    lists = {
        "Labels that someone answered against": [
            _decision(one["story"], Review.model_validate(one)) for one in result["contested"]
        ],
        "Comments": [
            f"{one['reviewer']}, on {one['item'] or one['story'] or 'the sheet'} "
            f"({one['beside'][:_BESIDE]}): {one['comment']}"
            for one in result["comments"]
        ],
    }
    for title, lines in lists.items():
        if lines:
            print_section(Section(title, review, "review", facts=lines), full=True)


def show_applied(applied: Applied, out: Path) -> None:
    """Print each change that `apply` made, and the counts."""
    reviews = [review for _, review in applied.reviews]
    lines = [_decision(*one) for one in applied.reviews if one[1].outcome not in ("confirmed", "noted")]
    counts = Counter(review.outcome for review in reviews if review.statement)
    comments = sum(bool(reading.comment) for review in reviews for reading in review.readings)
    lines += [
        "Reviewers: " + ", ".join(f"{sheet.reviewer} ({sheet.kind})" for sheet in applied.sheets),
        "Labels: " + (", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()) or "none"),
        f"Comments kept: {comments}",
        f"Wrote {len(applied.stories)} stories to {out}.",
    ]
    print_section(Section("Review applied", out, "review", facts=lines), full=True)


def _decision(story: str, review: Review) -> str:
    held = f"{review.speaker}: {review.before}" if review.speaker else review.before
    answers = [f"{one.reviewer}: {one.answer}" for one in review.readings if one.answer]
    return f'{story}, "{review.statement}" ({held}): {review.outcome}; ' + "; ".join(
        [str(review.rule), *answers]
    )


def _section(result: Mapping[str, Any], review: Path) -> Section:
    people, task = result["people"], result["task"]
    section = Section(f"Review: {label(task)}", review, "review", facts=[f"Source: {result['source']}"])
    counts = [name for name in _COUNTS if name != "unfinished" or any(one[name] for one in people.values())]
    rows = [[name, *(person[count] for count in counts)] for name, person in people.items()]
    section.tables.append(Table("Rows", ["person", *counts], rows, "Only answered rows count below."))
    section.tables += _scores(people)
    for measure, found in result["agreement"].items():
        section.tables += _agreement(
            found, _KEYS.get(task, "the labels"), f": {measure}" if task == "checks" else ""
        )
        if found["no_verdict"]:
            section.notes.append(
                f"{found['no_verdict']} of {found['questions']} values have no verdict on {measure}, "
                "and count only between people."
            )
    section.notes += [f"{name} has no usable answer." for name, one in people.items() if not one["answered"]]
    if models := [name for name, one in people.items() if one["kind"] == "model"]:
        section.notes.append(f"A model filled in {', '.join(models)}. Those figures are no human baseline.")
    return section


def _scores(people: Mapping[str, Any]) -> Iterator[Table]:
    scores = {name: person["scores"] for name, person in people.items() if person["scores"]}
    if names := [name for one in scores.values() for name in one if name != "items" and one[name]]:
        names = list(dict.fromkeys(names))
        rows = [[who, one["items"], *(score(one[name]) for name in names)] for who, one in scores.items()]
        yield Table("Scores [95% interval]", ["person", "items", *map(label, names)], rows)


def _agreement(found: Mapping[str, Any], key: str, suffix: str) -> Iterator[Table]:
    against = found["against_key"]
    compared = {f"{name} and {key}": one for name, one in against.items()}
    compared |= {" and ".join(pair["people"]): pair for pair in found["pairs"]}
    if len(against) > 2:
        compared["all people"] = found["between_people"]
    first = next(iter(against.values()))
    names = [name for name in ("kappa", "alpha", "ordinal_alpha") if name in first]
    yield Table(
        f"Agreement{suffix}",
        ["between", "rows", "agreement", *map(label, names)],
        [[who, one["n"], score(one["agreement"]), *map(one.get, names)] for who, one in compared.items()],
    )
    if "catch" in first:
        yield Table(
            f"The checker's error rates, if the person is right{suffix}",
            ["person", "faults", "caught", "sound", "false alarms"],
            [[who, *_rate(one["catch"]), *_rate(one["false_alarm"])] for who, one in against.items()],
        )


def _rate(rate: Mapping[str, Any] | None) -> tuple[Cell, Cell]:
    return rate["n"] if rate else 0, score(rate)
