"""A language model as checker. It reads each story twice: once told the labels, and once blind."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator

from cqgen.domain.records import NOT_SHOWN, Story
from cqgen.generate.checks.findings import Finding, Findings, with_overlap
from cqgen.generate.shapes import OrEmpty, Strict
from cqgen.models import Model, Reply, Request, user
from cqgen.models.json_replies import schema_of
from cqgen.prompts import Prompts

VOTE_TEMPERATURE = 0.7
_NOTES = {"check": "note", "blind": "reader_note"}


class _Verdict(Strict):
    number: int
    shown_in: list[int]
    contradicted_in: list[int]
    stated_in: list[int]
    note: OrEmpty


class Verdicts(Strict):
    verdicts: list[_Verdict]


class _Reading(Strict):
    number: int
    turns: Annotated[list[int], BeforeValidator(lambda turns: turns or [])]
    answer: str


class Readings(Strict):
    readings: list[_Reading]


class ChatChecker:
    def __init__(self, model: Model, prompts: Prompts) -> None:
        self._model = model
        self._prompts = prompts

    def check(self, stories: Sequence[Story], votes: range = range(1), blind: bool = True) -> list[Findings]:
        parsers = {"check": verdicts_in, "blind": _readings} if blind else {"check": verdicts_in}
        asked = {
            (story.id, step, vote): (check_request(story, step, vote, self._prompts), partial(parse, story))
            for story in stories
            for step, parse in parsers.items()
            for vote in votes
            if story.values
        }
        found = self._model.ask_each(asked)

        def findings(story: Story, vote: int) -> Iterator[Finding]:
            for number, value in enumerate(story.values):
                fields: dict[str, Any] = {}
                for step in parsers:
                    said = found[story.id, step, vote]
                    fields |= {_NOTES[step]: unusable(said)} if isinstance(said, Reply) else said[number]
                yield with_overlap(Finding(**fields), story, value)

        return [{story.id: list(findings(story, vote)) for story in stories} for vote in votes]


def unusable(reply: Reply) -> str:
    return f"No usable reply; the last ended as {reply.finish}: {reply.text[:200]}"


def check_request(
    story: Story, step: str, vote: int, prompts: Prompts, template: str = "check_labels"
) -> Request:
    """Build the request that checks a story. Step `check` is told the labels; step `blind` is not."""
    told = step == "check"
    # The blind template is never handed the attitudes, so not even an overridden one can leak them.
    fields = {"statement", "options", "speaker"} | ({"attitude"} if told else set())
    values = [value.model_dump(include=fields) for value in story.values]
    schema = schema_of(Verdicts if told else Readings)
    if not told:
        answers = dict.fromkeys([*(option for value in story.values for option in value.options), NOT_SHOWN])
        schema["$defs"]["_Reading"]["properties"]["answer"]["enum"] = list(answers)
    return Request(
        f"{story.id}/{step}/{vote}",
        step,
        user(prompts.render(template if told else "check_blind", turns=story.turns, values=values)),
        max_tokens=200 + 120 * len(values),
        # Greedy votes would be copies of one another.
        temperature=VOTE_TEMPERATURE if vote else 0.0,
        schema=schema,
        sample=vote,
    )


def verdicts_in(story: Story, data: Any) -> list[dict[str, Any]]:
    return [
        {
            "incorporated": bool(verdict.shown_in),
            "consistent": not verdict.contradicted_in,
            "implicit": not verdict.stated_in,
            "shown_in": _turns(story, verdict.shown_in),
            "contradicted_in": _turns(story, verdict.contradicted_in),
            "stated_in": _turns(story, verdict.stated_in),
            "note": verdict.note.strip(),
        }
        for verdict in _in_order(story, Verdicts.model_validate(data).verdicts)
    ]


def _readings(story: Story, data: Any) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    for value, reading in zip(
        story.values, _in_order(story, Readings.model_validate(data).readings), strict=True
    ):
        options = {plain_option(option): option for option in value.options}
        answer = plain_option(reading.answer)
        if answer not in (*options, NOT_SHOWN):
            # One stray answer must not cost the story its other readings.
            found.append({"reader_note": f"The blind reading's answer {reading.answer!r} is no option."})
            continue
        turns = _turns(story, reading.turns)
        # An answer that cites no turn is a guess.
        read_as = options.get(answer) if turns else None
        found.append({"recovered": read_as == value.attitude, "read_as": read_as, "read_from": turns})
    return found


def plain_option(option: str) -> str:
    return option.strip(" \n.\"'“”*").casefold()


def _in_order(story: Story, entries: Sequence[Any]) -> list[Any]:
    if sorted(entry.number for entry in entries) != list(range(1, len(story.values) + 1)):
        raise ValueError(f"it needs exactly one entry for each number from 1 to {len(story.values)}")
    return sorted(entries, key=lambda entry: entry.number)


def _turns(story: Story, numbers: Sequence[int]) -> tuple[int, ...]:
    if any(not 0 <= number < len(story.turns) for number in numbers):
        raise ValueError(f"turn numbers run from 0 to {len(story.turns) - 1}")
    return tuple(sorted(set(numbers)))
