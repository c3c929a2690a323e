"""What a set's review logs show, counted for its card."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from cqgen.domain.records import Review, ReviewerKind, Story

_WHO: dict[ReviewerKind, str] = {
    "person": "People",
    "model": "Models",
    "unstated": "Reviewers not known to be people",
}


def reviewed(stories: Sequence[Story]) -> dict[str, Any]:
    """Return the counts for each kind of reviewer, the changed labels and the comments."""
    log = [(story.id, review) for story in stories for review in story.review_log]
    readings = [(story, review, reading) for story, review in log for reading in review.readings]
    names = defaultdict(set)
    for *_, reading in readings:
        names[reading.kind].add(reading.reviewer)
    return {
        "reviewers": [(_WHO[kind], sorted(names[kind])) for kind in _WHO if names[kind]],
        "outcomes": {_WHO[kind]: found for kind in _WHO if (found := _outcomes(log, kind))},
        "labels": sum(len(story.values) for story in stories),
        "by_people": sum(len(_as_people_left_them(story)) for story in stories),
        "changes": [(story, review) for story, review in log if review.outcome not in ("confirmed", "noted")],
        "comments": [(story, review, reading) for story, review, reading in readings if reading.comment],
    }


def _outcomes(log: Sequence[tuple[str, Review]], kind: ReviewerKind) -> Counter[str]:
    """A label counts once, however often it was reviewed: under its last change, if it had one."""
    last: dict[tuple[str, str | None, str | None], str] = {}
    for story, review in log:
        label = story, review.statement, review.speaker
        if review.by == kind and (review.outcome != "confirmed" or label not in last):
            last[label] = review.outcome
    return Counter(last.values())


def _as_people_left_them(story: Story) -> set[tuple[str | None, str | None, str | None]]:
    """A label that was edited since its review is no longer the one that people checked."""
    checked = {(one.statement, one.speaker): one.after for one in story.review_log if one.by == "person"}
    held = {(value.statement, value.speaker, value.attitude) for value in story.values}
    return {(*label, attitude) for label, attitude in checked.items()} & held
