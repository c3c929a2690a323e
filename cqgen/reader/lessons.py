"""What a labelled value teaches the reader: NLI pairs, each with the classes that count as right."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cqgen.domain.records import Story, Value
from cqgen.domain.scales import sides_of
from cqgen.reader.hypotheses import (
    CLASS_OF,
    CONTRADICTION,
    ENTAILMENT,
    NEUTRAL,
    on_option,
    on_topic,
    premise,
)
from cqgen.store.hashing import rng_for
from cqgen.tasks.story import evidence_of

_CONTRAST_SHARE = 0.4
"""The `topic_share` of values whose twin is `not shown`, which teaches only what is off the topic."""


class Lesson(NamedTuple):
    premise: str
    hypothesis: str
    classes: tuple[str, ...]
    matter: tuple[str, str]
    """The pair of stories and the statement. Lessons that share it contrast with each other."""


def lessons_from(labels: Sequence[tuple[Story, Value]], topic_share: float, seed: int) -> list[Lesson]:
    """Return what these labels teach together."""
    unshown = {(story.cluster, value.statement) for story, value in labels if not value.shown}
    shares = (_CONTRAST_SHARE if (s.cluster, v.statement) in unshown else topic_share for s, v in labels)
    return [one for label, share in zip(labels, shares, strict=True) for one in _of(*label, share, seed)]


def _of(story: Story, value: Value, topic_share: float, seed: int) -> Iterator[Lesson]:
    """Yield lessons on a value's side and grade, and sometimes on its topic against other turns.

    One that is `not shown` teaches only that turns of its story are off its topic.
    """
    rng = rng_for("lessons", seed, story.id, value.statement, value.speaker)
    shown = evidence_of(story, [value])
    text, matter = premise(story, shown), (story.cluster, value.statement)
    if not value.shown:
        yield Lesson(text, on_topic(value.statement), (NEUTRAL,), matter)
        return
    side = next((side for side, options in sides_of(value).items() if value.attitude in options), None)
    if side is None:
        graded = [value.attitude, rng.choice([other for other in value.options if other != value.attitude])]
    else:
        yield Lesson(text, value.statement, (CLASS_OF[side],), matter)
        graded = sides_of(value)[side][1:]
    for option in graded:
        right = ENTAILMENT if option == value.attitude else CONTRADICTION
        yield Lesson(text, on_option(value.statement, option), (right,), matter)
    taken = {turn for other in story.values if other.statement == value.statement for turn in other.evidence}
    spans = (range(start, start + len(shown)) for start in range(len(story.turns) - len(shown) + 1))
    if (elsewhere := [span for span in spans if taken.isdisjoint(span)]) and rng.random() < topic_share:
        yield Lesson(text, on_topic(value.statement), (ENTAILMENT, CONTRADICTION), matter)
        yield Lesson(premise(story, rng.choice(elsewhere)), on_topic(value.statement), (NEUTRAL,), matter)
