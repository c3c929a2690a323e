"""What a checker found out about a value, and what follows from it."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from pydantic import BaseModel

from cqgen.domain.records import Checks, Dropped, Story, Value
from cqgen.domain.text import longest_shared_run

CHECKS = ("incorporated", "consistent", "implicit", "recovered")
SHARED_RUN = 5
"""A turn that shares this many words in a row with a statement has stated it."""


class Finding(BaseModel, frozen=True):
    """One vote on one value. A check is None where the checker gave no usable reply."""

    incorporated: bool | None = None
    consistent: bool | None = None
    implicit: bool | None = None
    recovered: bool | None = None
    shown_in: tuple[int, ...] = ()
    contradicted_in: tuple[int, ...] = ()
    stated_in: tuple[int, ...] = ()
    read_as: str | None = None
    """The option that the blind reading chose."""
    read_from: tuple[int, ...] = ()
    note: str = ""
    reader_note: str = ""
    """Why the blind reading gave no verdict."""
    strength: float = 0.0
    """How firmly the attitude shows, where the checker can tell. It ranks candidates."""

    def failed(self, required: Sequence[str] = CHECKS) -> list[str]:
        return [check for check in required if getattr(self, check) is False]

    def passes(self, required: Sequence[str] = CHECKS) -> bool:
        return all(getattr(self, check) for check in required)


Findings = dict[str, list[Finding]]
"""By story id, one finding a value."""


class Checker(Protocol):
    def check(self, stories: Sequence[Story], votes: range = range(1), blind: bool = True) -> list[Findings]:
        """Check the stories, and return the findings of each vote. A deterministic checker casts only 0."""


def with_overlap(finding: Finding, story: Story, value: Value) -> Finding:
    """Mark a value as stated outright where the statement's own words occur, whatever the checker said."""
    for statement in (value.statement, *(other.statement for other in value.translations.values())):
        finding = _with_echoes(finding, story, statement)
    return finding


def _with_echoes(finding: Finding, story: Story, statement: str) -> Finding:
    limit = max(2, min(SHARED_RUN, longest_shared_run(statement, statement)))
    if longest_shared_run(statement, " ".join(turn.text for turn in story.turns)) < limit:
        return finding
    runs = [longest_shared_run(statement, turn.text) for turn in story.turns]
    echoes = [number for number, run in enumerate(runs) if run >= min(limit, max(runs))]
    stated = tuple(sorted({*finding.stated_in, *echoes}))
    note = f"{finding.note} The statement's own words occur.".strip()
    return finding.model_copy(update={"implicit": False, "stated_in": stated, "note": note})


def by_majority(votes: Sequence[Finding]) -> Finding:
    """Join votes into one finding. A check needs more than half of all votes, unusable ones included."""
    decided: dict[str, object] = {}
    for check in CHECKS:
        side, count = Counter(getattr(vote, check) for vote in votes).most_common(1)[0]
        decided[check] = side if 2 * count > len(votes) else None

    def cited(check: str, field: str) -> tuple[int, ...]:
        agreeing = [vote for vote in votes if getattr(vote, check) == decided[check]]
        return tuple(sorted({turn for vote in agreeing for turn in getattr(vote, field)}))

    closest = max(votes, key=lambda vote: sum(getattr(vote, check) == decided[check] for check in CHECKS))
    reading = next((vote for vote in votes if vote.recovered == decided["recovered"]), Finding())
    return closest.model_copy(
        update=decided
        | {
            "shown_in": cited("incorporated", "shown_in"),
            "contradicted_in": cited("consistent", "contradicted_in"),
            "stated_in": cited("implicit", "stated_in"),
            "read_as": reading.read_as,
            "read_from": reading.read_from,
        }
    )


def tally(votes: Sequence[Findings]) -> Findings:
    """Join the votes on every value of every story by majority."""
    return {
        story: [by_majority(cast) for cast in zip(*(vote[story] for vote in votes), strict=True)]
        for story in votes[0]
    }


def reasons(finding: Finding, required: Sequence[str] = CHECKS) -> list[str]:
    """Say why a value failed, in words for both a person and the writer that repairs it."""
    said = {
        "incorporated": "missing: no turn shows it",
        "consistent": f"contradicted in turns {list(finding.contradicted_in)}",
        "implicit": f"stated outright in turns {list(finding.stated_in)}",
        "recovered": "a blind reader "
        + (f'chose "{finding.read_as}"' if finding.read_as else "could not tell"),
    }
    found = [said[check] for check in finding.failed(required)]
    found += [f"no verdict on {check}" for check in required if getattr(finding, check) is None]
    notes = [note for note in (finding.note, finding.reader_note) if found and note]
    return found + [f"checker's note: {note}" for note in notes]


def checks_of(finding: Finding) -> Checks:
    return Checks(**{check: getattr(finding, check) for check in CHECKS})


def labelled(story: Story, findings: Sequence[Finding], required: Sequence[str]) -> Story:
    """Return the story with only the values that passed; the others move to `dropped`."""
    kept, dropped = [], []
    for value, finding in zip(story.values, findings, strict=True):
        checked = value.model_copy(update={"checks": checks_of(finding), "evidence": finding.shown_in})
        if finding.passes(required):
            kept.append(checked)
        else:
            dropped.append(Dropped(**checked.model_dump(), reasons=tuple(reasons(finding, required))))
    return story.model_copy(update={"values": tuple(kept), "dropped": tuple(dropped)})


def finding_rows(story: Story, findings: Sequence[Finding]) -> list[dict[str, object]]:
    """Return findings as history.jsonl keeps them, each beside the value that it concerns."""
    return [
        value.model_dump(include={"statement", "speaker", "attitude"}) | finding.model_dump()
        for value, finding in zip(story.values, findings, strict=True)
    ]


def required_checks(recovered: bool) -> Sequence[str]:
    """The checks that a label must pass, with or without the blind reading."""
    return CHECKS if recovered else CHECKS[:-1]
