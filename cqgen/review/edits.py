"""Carries decisions out on stories, so that they and their twins stay a valid set."""

from collections.abc import Iterator, Sequence

from cqgen.domain.records import NOT_SHOWN, Candidate, Dropped, Review, Story, Value
from cqgen.domain.text import statement_key


def carried_out(story: Story, review: Review) -> Story:
    """Return the story with `review` in its log, and with that label corrected or dropped if it says so."""
    story = story.model_copy(update={"review_log": (*story.review_log, review)})
    if review.outcome in ("confirmed", "noted"):
        return story
    old = next(v for v in story.values if (v.statement, v.speaker) == (review.statement, review.speaker))
    if review.after:
        values = tuple(_corrected(old, review.after) if value is old else value for value in story.values)
        dropped = story.dropped
    else:
        values = tuple(value for value in story.values if value is not old)
        reasons = (f"{review.outcome} in review: {review.rule}",)
        dropped = (*story.dropped, Dropped.model_validate(old.model_dump() | {"reasons": reasons}))
    candidates = tuple(_candidates(story.candidates, old, review.after))
    return story.model_copy(update={"values": values, "dropped": dropped, "candidates": candidates})


def _corrected(value: Value, attitude: str) -> Value:
    # The checker's verdicts and the survey's share were about the old attitude.
    fields = {"attitude": attitude, "checks": None, "typical": None}
    unshown = {"evidence": (), "majority": None} if attitude == NOT_SHOWN else {}
    return Value.model_validate(value.model_dump() | fields | unshown)


def _candidates(candidates: Sequence[Candidate], old: Value, attitude: str | None) -> Iterator[Candidate]:
    """A story's own candidates repeat its labels, and would go on offering the old one as held."""
    for one in candidates:
        if _matter(one) != _matter(old):
            yield one
        elif attitude not in (None, NOT_SHOWN) and (one.held or one.attitude != attitude):
            yield one.model_copy(update={"attitude": attitude}) if one.held else one


def _matter(value: Value | Candidate) -> tuple[str, str | None]:
    return statement_key(value.statement), value.speaker


def as_twins(before: Sequence[Story], after: Sequence[Story], task: str) -> list[Story]:
    """Return the corrected stories of one pair, less the labels that would leave them no twins."""
    stories = list(after)
    for matter in dict.fromkeys(_matter(value) for story in before for value in story.values):
        old, new = _holders(before, matter), _holders(stories, matter)
        alike = _attitudes(new) < len(new) and _attitudes(old) == len(old)
        if len(stories) > 2 and (alike or len(new) < len(old)):
            going, rule = list(new), "a pair of more than two needs its own attitude to it in each story"
        elif alike and all(story.level == "shown" for story in stories):
            going = [min(new, key=lambda at: _support(stories[at], new[at]))]
            rule = "after a correction, its twin holds the same attitude"
        else:
            continue
        for at in going:
            review = Review(
                task=task,
                statement=new[at].statement,
                speaker=new[at].speaker,
                outcome="dropped for twin",
                before=new[at].attitude,
                rule=rule,
            )
            stories[at] = carried_out(stories[at], review)
    return stories


def _holders(stories: Sequence[Story], matter: tuple[str, str | None]) -> dict[int, Value]:
    """The label on this matter of each story that has one, by the story's place."""
    return {
        at: value for at, story in enumerate(stories) for value in story.values if _matter(value) == matter
    }


def _attitudes(holders: dict[int, Value]) -> int:
    return len({value.attitude for value in holders.values()})


def _support(story: Story, value: Value) -> tuple[int, bool]:
    """People count for more than models, and a confirmed label for more than a corrected one."""
    ranks = {None: 0, "model": 1, "unstated": 2, "person": 3}
    backing = [one for one in reviews_of(story, value) if one.after == value.attitude]
    return max(((ranks[one.by], one.outcome == "confirmed") for one in backing), default=(0, False))


def reviews_of(story: Story, value: Value) -> list[Review]:
    return [
        one for one in story.review_log if (one.statement, one.speaker) == (value.statement, value.speaker)
    ]
