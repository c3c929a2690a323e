"""Checks a veiled story. The checker cites each label's evidence, and a fresh reader is shown that alone.

Nobody reads the whole story blind: a set that was filtered so would hold only what that reader finds easy.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from cqgen.domain.records import NOT_SHOWN, Story, Value
from cqgen.generate.checks.chat import (
    VOTE_TEMPERATURE,
    ChatChecker,
    check_request,
    plain_option,
    unusable,
    verdicts_in,
)
from cqgen.generate.checks.findings import Finding, Findings, with_overlap
from cqgen.generate.identity import version_of
from cqgen.generate.shapes import Strict
from cqgen.models import Reply, Request, user
from cqgen.models.json_replies import schema_of
from cqgen.prompts import Prompts


class Answer(Strict):
    answer: str


class VeiledChecker(ChatChecker):
    """Checks stories of either level, each by its own rules."""

    def check(self, stories: Sequence[Story], votes: range = range(1), blind: bool = True) -> list[Findings]:
        found = super().check([story for story in stories if story.level == "shown"], votes, blind)
        veiled = [story for story in stories if story.level == "veiled"]
        if not veiled or not votes:
            return found
        # Every vote reads the turns that the first cited, so the stored evidence is what was read.
        audits = self._audits(veiled, sorted({0, *votes}))
        evidence = {
            (story.id, n): value.evidence or _cited(audits[story.id, n, 0])
            for story in veiled
            for n, value in enumerate(story.values)
            if value.shown
        }
        readings = self._readings(veiled, evidence, votes) if blind else {}

        def finding(story: Story, n: int, vote: int) -> Finding:
            value, audit = story.values[n], audits[story.id, n, vote]
            reading = readings.get((story.id, n, vote), {})
            judged = _shown(audit, evidence[story.id, n], reading) if value.shown else _not_shown(audit)
            return with_overlap(judged, story, value)

        for vote, findings in zip(votes, found, strict=True):
            findings |= {s.id: [finding(s, n, vote) for n in range(len(s.values))] for s in veiled}
        return found

    def _audits(self, stories: Sequence[Story], votes: Sequence[int]) -> dict[tuple[str, int, int], Finding]:
        """By story id, value and vote, what the checker found when it was told the labels."""
        sizes = {story.id: len(story.values) for story in stories}
        asked = {
            (story.id, vote): (audit_request(story, vote, self._prompts), partial(verdicts_in, story))
            for story in stories
            for vote in votes
            if story.values
        }
        return {
            (name, n, vote): Finding(note=unusable(said)) if isinstance(said, Reply) else Finding(**said[n])
            for (name, vote), said in self._model.ask_each(asked).items()
            for n in range(sizes[name])
        }

    def _readings(
        self, stories: Sequence[Story], evidence: dict[tuple[str, int], tuple[int, ...]], votes: range
    ) -> dict[tuple[str, int, int], dict[str, Any]]:
        """By story id, value and vote, the fields of a finding that the reader settles."""
        asked = {
            (story.id, n, vote): (
                read_request(story, n, turns, vote, self._prompts),
                partial(_reading, value),
            )
            for story in stories
            for n, value in enumerate(story.values)
            for vote in votes
            if (turns := evidence.get((story.id, n)))
        }
        return {
            key: {"reader_note": unusable(said)} if isinstance(said, Reply) else said
            for key, said in self._model.ask_each(asked).items()
        }


def audit_request(story: Story, vote: int, prompts: Prompts) -> Request:
    """Build the request that tells the checker a veiled story's labels, and asks for their evidence."""
    request = check_request(story, "check", vote, prompts, template="veiled_check")
    return replace(request, step=_step("check", story))


def read_request(story: Story, number: int, turns: Sequence[int], vote: int, prompts: Prompts) -> Request:
    """Build the request that shows a reader these turns alone, and asks about one of the story's values."""
    value = story.values[number]
    prompt = prompts.render(
        "veiled_read",
        turns={turn: story.turns[turn] for turn in turns},
        value=value.model_dump(include={"statement", "options", "speaker"}),
    )
    schema = schema_of(Answer)
    schema["properties"]["answer"]["enum"] = [*value.options, NOT_SHOWN]
    key, temperature = f"{story.id}/evidence/{number}/{vote}", VOTE_TEMPERATURE if vote else 0.0
    return Request(key, _step("evidence", story), user(prompt), 200, temperature, schema=schema, sample=vote)


def _step(name: str, story: Story) -> str:
    """A batch request's `custom_id` starts with its step, by which twins can be sent to different readers."""
    return f"{name}_{version_of(story.id)}".rstrip("_")


def _cited(audit: Finding) -> tuple[int, ...]:
    """The reader sees the turns against a label too, or chosen evidence could hide a real doubt."""
    return tuple(sorted({*audit.shown_in, *audit.contradicted_in})) if audit.shown_in else ()


def _reading(value: Value, data: Any) -> dict[str, Any]:
    answer = plain_option(Answer.model_validate(data).answer)
    options = {plain_option(option): option for option in value.options}
    if answer not in (*options, NOT_SHOWN):
        raise ValueError(f"the answer must be one of: {' / '.join(value.options)} / {NOT_SHOWN}")
    read_as = options.get(answer)
    return {"recovered": read_as == value.attitude, "read_as": read_as}


def _shown(audit: Finding, evidence: tuple[int, ...], reading: dict[str, Any]) -> Finding:
    fields = {"shown_in": evidence, "read_from": evidence} | reading
    if audit.contradicted_in and reading.get("recovered") and set(audit.contradicted_in) <= set(evidence):
        # A reader who saw those turns was not misled by them, as is meant to happen with a decoy.
        fields["consistent"] = True
    return audit.model_copy(update=fields)


def _not_shown(audit: Finding) -> Finding:
    """A `not shown` label passes every check where no turn bears on it. Such turns contradict it."""
    if audit.incorporated is None:
        return audit
    bearing = tuple(sorted({*audit.shown_in, *audit.contradicted_in, *audit.stated_in}))
    passed = dict.fromkeys(("incorporated", "implicit", "recovered"), True)
    return Finding.model_validate(
        passed | {"consistent": not bearing, "contradicted_in": bearing, "note": audit.note}
    )
