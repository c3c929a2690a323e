"""A capable model writes a story in one reply, and edits it turn by turn."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Literal

from cqgen.domain.records import Story, Turn
from cqgen.domain.scales import neutral_of
from cqgen.domain.text import printable, repetition, word_count
from cqgen.generate.languages import read_language, require_written_in
from cqgen.generate.plan import Plan
from cqgen.generate.settings import GenerateSettings
from cqgen.generate.shapes import Strict
from cqgen.generate.writers.interface import Drafts, Revision
from cqgen.models import Model, Reply, Request, user
from cqgen.models.json_replies import schema_of
from cqgen.prompts import Prompts

LENGTH_SLACK = 0.2
"""Models cannot count words. The paper asks for 500 or more and drops stories under 400."""
MOST_REPETITION = 0.25
"""A writer that repeats more of a story than this has fallen into a loop."""


# The class's name is in the schema that is sent, and so in every cache key and batch id.
class _Line(Strict):
    speaker: str
    text: str


Line = _Line


class Conversation(Strict):
    turns: list[Line]


class _Edit(Strict):
    turn: int
    becomes: list[Line]


class Edits(Strict):
    edits: list[_Edit]


class WholeWriter:
    def __init__(self, model: Model, prompts: Prompts, settings: GenerateSettings) -> None:
        self._model = model
        self._prompts = prompts
        self._settings = settings

    def write(self, plans: Sequence[Plan]) -> Drafts:
        def parse(plan: Plan, data: Any) -> Story:
            return plan.story(self._sound(plan, Conversation.model_validate(data).turns), plan.values)

        return self._drafts(
            (write_request(p, self._prompts, self._settings), partial(parse, p)) for p in plans
        )

    def revise(self, step: Literal["repair", "twin"], round_: int, revisions: Sequence[Revision]) -> Drafts:
        def parse(revision: Revision, data: Any) -> Story:
            turns = self._sound(revision.plan, _edited(revision.story, Edits.model_validate(data).edits))
            if tuple(turns) == revision.story.turns:
                raise ValueError("it changes nothing")
            return revision.story.model_copy(update={"turns": tuple(turns)})

        return self._drafts(
            (revise_request(step, round_, one, self._prompts, self._settings), partial(parse, one))
            for one in revisions
        )

    def _drafts(self, asked: Iterable[tuple[Request, Callable[[Any], Story]]]) -> Drafts:
        found = self._model.ask_each({request.id: (request, parse) for request, parse in asked})
        return {key: no_draft(said) if isinstance(said, Reply) else said for key, said in found.items()}

    def _sound(self, plan: Plan, lines: Sequence[Line]) -> list[Turn]:
        names = {name.casefold(): name for name in plan.cast}
        spoken = {line.speaker.strip().casefold() for line in lines}
        if spoken != set(names):
            raise ValueError(f"the speakers must be exactly {', '.join(plan.cast)}")
        turns = [_turn(names[line.speaker.strip().casefold()], line.text, plan.cast) for line in lines]
        if repetition([turn.text for turn in turns]) > MOST_REPETITION:
            raise ValueError("it repeats itself; every turn must say something new")
        least, most = self._settings.words
        words = sum(word_count(turn.text) for turn in turns)
        if not (1 - LENGTH_SLACK) * least <= words <= (1 + LENGTH_SLACK) * most:
            raise ValueError(f"the conversation came to {words} words, and must have {least} to {most}")
        require_written_in(read_language(plan.language), " ".join(turn.text for turn in turns))
        return turns


def no_draft(reply: Reply) -> str:
    """Say why a reply gave no story."""
    return f"no usable reply; the last ended as {reply.finish}: {reply.text}"


def _turn(speaker: str, text: str, cast: Sequence[str]) -> Turn:
    """The speech alone. A writer may copy the `[3] Name:` that prompts put before it."""

    def label(*names: str) -> str:
        return rf"\s*(?:\[\d+\] )?\**(?:{'|'.join(map(re.escape, names))})\** ?[:：](?:\*\*)?"

    speech = re.sub(rf"(?i)^(?:{label(speaker)})+", "", printable(text)).strip()
    if re.search(rf"(?im)^{label(*cast)}", speech):
        raise ValueError("a turn's text must hold one speaker's words, with no `Name:` before them")
    return Turn(speaker=speaker, text=speech)


def write_request(plan: Plan, prompts: Prompts, settings: GenerateSettings) -> Request:
    prompt = prompts.render("write_story", values=plan.values, **_fields(plan, settings))
    return writer_request(plan.id, "write", prompt, Conversation, plan, settings)


def revise_request(
    step: str, round_: int, revision: Revision, prompts: Prompts, settings: GenerateSettings
) -> Request:
    story = revision.story
    prompt = prompts.render(
        "veiled_repair" if revision.plan.veil else f"write_{step}",
        turns=story.turns,
        length=sum(word_count(turn.text) for turn in story.turns),
        values=story.values,
        findings=revision.findings,
        faults=revision.faults,
        **_fields(revision.plan, settings),
    )
    return writer_request(story.id, step, prompt, Edits, revision.plan, settings, sample=round_)


def _fields(plan: Plan, settings: GenerateSettings) -> dict[str, Any]:
    return {
        "plan": plan,
        "words": settings.words,
        "any_neutral": any(neutral_of(value) for value in plan.values),
    }


def writer_request(
    key: str,
    step: str,
    prompt: str,
    shape: type[Strict],
    plan: Plan,
    settings: GenerateSettings,
    sample: int = 0,
    versions: int = 1,
) -> Request:
    """Build a request with room in its reply for this many `versions` of a story."""
    # Beside its JSON, a word takes under two tokens in English and up to five in other scripts.
    tokens = 400 + versions * settings.words[1] * (3 if plan.language.lower().startswith("en") else 6)
    return Request(key, step, user(prompt), tokens, settings.temperature, 0.95, schema_of(shape), sample)


def _edited(story: Story, edits: Sequence[_Edit]) -> list[Line]:
    replaced = {edit.turn: edit.becomes for edit in edits}
    if len(replaced) < len(edits) or any(not 0 <= turn < len(story.turns) for turn in replaced):
        raise ValueError(f"each edit must name a different turn from 0 to {len(story.turns) - 1}")
    return [
        line
        for number, turn in enumerate(story.turns)
        for line in replaced.get(number, [Line(speaker=turn.speaker, text=turn.text)])
    ]
