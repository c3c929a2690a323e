"""The start of every prompt. It depends on the story alone, so all of a story's questions share it."""

from collections.abc import Iterable

from more_itertools import unique_everseen

from cqgen.domain.records import NOT_SHOWN, Candidate, Story, Value
from cqgen.domain.text import statement_key
from cqgen.errors import InputError
from cqgen.prompts import Prompts
from cqgen.store.hashing import rng_for


def story_prefix(story: Story | None, prompts: Prompts) -> str:
    """Return the turns and a blank line. None gives the prefix of the no-story control."""
    return prompts.render("story", turns=story.turns if story else None) + "\n\n"


def transcript(story: Story) -> str:
    """Return the turns as plain text, which a reply may be quoting."""
    return "\n".join(f"{turn.speaker}: {turn.text}" if turn.speaker else turn.text for turn in story.turns)


def evidence_of(story: Story, values: Iterable[Value]) -> list[int]:
    """Return the numbers of the turns that show any of `values`. Raises InputError if one names none.

    Where all are `not shown`, it returns turns on something else, since an empty excerpt would tell.
    """
    values = list(values)
    if values and not any(value.shown for value in values):
        return _unrelated_turns(story, values[0])
    turns: set[int] = set()
    for value in values:
        if value.shown and not value.evidence:
            raise InputError(
                f"--excerpts needs evidence turns, and story {story.id!r} names none for "
                f"{value.statement!r}. `cqgen check` finds them."
            )
        turns.update(value.evidence)
    if not turns:
        raise InputError(f"--excerpts needs evidence turns, and story {story.id!r} has no value with any.")
    return sorted(turns)


def _unrelated_turns(story: Story, value: Value) -> list[int]:
    """Another statement's evidence, if possible the same speaker's; failing that, any two turns."""
    rng = rng_for("unrelated turns", story.id, value.statement, value.speaker)
    others = [other for other in story.values if other.evidence and other.statement != value.statement]
    if alike := [other for other in others if other.speaker == value.speaker] or others:
        return sorted(set(rng.choice(alike).evidence))
    return sorted(rng.sample(range(len(story.turns)), min(2, len(story.turns))))


def excerpt(story: Story, turns: Iterable[int]) -> Story:
    """Return the story cut down to the given turns, with its values' evidence numbered anew."""
    places = {turn: place for place, turn in enumerate(turns)}
    values = tuple(
        value.model_copy(update={"evidence": tuple(places[t] for t in value.evidence if t in places)})
        for value in story.values
    )
    return story.model_copy(update={"turns": tuple(story.turns[turn] for turn in places), "values": values})


def stand_in(speaker: str | None, story: Story, wrong: Story) -> str | None:
    """Return whom to ask about in the `wrong` story. A name that it lacks would give the control away."""
    cast = wrong.speakers or tuple(dict.fromkeys(value.speaker for value in wrong.values if value.speaker))
    if speaker is None or not cast:
        return None
    place = story.speakers.index(speaker) if speaker in story.speakers else 0
    return cast[place % len(cast)]


def held_by_speaker(story: Story) -> dict[str | None, tuple[Candidate, ...]]:
    """Return what each character holds, shared values included. If all are shared, the one key is None."""
    held = [
        Candidate(statement=value.statement, attitude=value.attitude, held=True, speaker=value.speaker)
        for value in story.values
    ]
    held += [candidate for candidate in story.candidates if candidate.held]
    speakers: list[str | None] = [*dict.fromkeys(value.speaker for value in held if value.speaker)]
    return {speaker: own for speaker in speakers or [None] if (own := _held_by(speaker, held))}


def _held_by(speaker: str | None, held: list[Candidate]) -> tuple[Candidate, ...]:
    # A character's own attitude to a statement overrides the shared one.
    own = [value for value in held if value.speaker == speaker]
    shared = [value for value in held if not value.speaker]
    distinct = unique_everseen(own + shared, lambda value: statement_key(value.statement))
    return tuple(value for value in distinct if value.attitude != NOT_SHOWN)
