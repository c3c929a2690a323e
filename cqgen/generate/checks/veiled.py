"""Checks a veiled story. The checker cites each label's evidence, and a fresh reader is shown that alone.

Nobody reads the whole story blind: a set that was filtered so would hold only what that reader finds easy.
"""

from collections.abc import Sequence
from dataclasses import replace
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
from cqgen.models import Model, Request, user
from cqgen.models.json_replies import schema_of
from cqgen.prompts import Prompts

Audits = dict[tuple[str, int], list[Finding]]
"""By story id and vote, a finding for each value."""


class Answer(Strict):
    answer: str


class VeiledChecker:
    """Checks stories of either level, each by its own rules."""

    def __init__(self, model: Model, prompts: Prompts) -> None:
        self._model = model
        self._prompts = prompts
        self._shown = ChatChecker(model, prompts)

    def check(self, stories: Sequence[Story], votes: range = range(1), blind: bool = True) -> list[Findings]:
        found = self._shown.check([story for story in stories if story.level == "shown"], votes, blind)
        veiled = [story for story in stories if story.level == "veiled"]
        if not veiled or not votes:
            return found
        # Every vote reads the turns that the first cited, so the stored evidence is what was read.
        audits = self._audits(veiled, sorted({0, *votes}))
        evidence = {
            (story.id, n): value.evidence or _cited(audits[story.id, 0][n])
            for story in veiled
            for n, value in enumerate(story.values)
            if value.shown
        }
        readings = self._readings(veiled, evidence, votes) if blind else {}
        for vote, findings in zip(votes, found, strict=True):
            for story in veiled:
                findings[story.id] = []
                for n, (value, audit) in enumerate(zip(story.values, audits[story.id, vote], strict=True)):
                    if value.shown:
                        finding = _shown(audit, evidence[story.id, n], readings.get((story.id, n, vote), {}))
                    else:
                        finding = _not_shown(audit)
                    findings[story.id].append(with_overlap(finding, story, value))
        return found

    def _audits(self, stories: Sequence[Story], votes: Sequence[int]) -> Audits:
        audits: Audits = {(story.id, vote): [] for story in stories for vote in votes}
        asked = [(audit_request(s, vote, self._prompts), s) for s in stories for vote in votes if s.values]
        about = {request.id: story for request, story in asked}
        for request, verdicts, reply in self._model.ask(
            [request for request, _ in asked], lambda request, data: verdicts_in(about[request.id], data)
        ):
            story = about[request.id]
            fields = verdicts or [{"note": unusable(reply)}] * len(story.values)
            audits[story.id, request.sample] = [Finding(**known) for known in fields]
        return audits

    def _readings(
        self, stories: Sequence[Story], evidence: dict[tuple[str, int], tuple[int, ...]], votes: range
    ) -> dict[tuple[str, int, int], dict[str, Any]]:
        """By story id, value and vote, the fields of a finding that the reader settles."""
        asked = [
            (read_request(story, n, turns, vote, self._prompts), story, n)
            for story in stories
            for n in range(len(story.values))
            for vote in votes
            if (turns := evidence.get((story.id, n)))
        ]
        about = {request.id: (story, n) for request, story, n in asked}

        def parse(request: Request, data: Any) -> dict[str, Any]:
            story, n = about[request.id]
            return _reading(story.values[n], Answer.model_validate(data).answer)

        readings = {}
        for request, reading, reply in self._model.ask([request for request, *_ in asked], parse):
            story, n = about[request.id]
            readings[story.id, n, request.sample] = reading or {"reader_note": unusable(reply)}
        return readings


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


def _reading(value: Value, answer: str) -> dict[str, Any]:
    options = {plain_option(option): option for option in value.options}
    if plain_option(answer) not in (*options, NOT_SHOWN):
        raise ValueError(f"the answer must be one of: {' / '.join(value.options)} / {NOT_SHOWN}")
    read_as = options.get(plain_option(answer))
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
