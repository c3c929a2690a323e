"""A small model writes a turn at a time: small talk, a question on each statement, and the answers.

The checker picks each answer from several candidates. Asked for a whole story, a small model states the
values outright and reverses the unpopular ones.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Literal, TypeVar

from cqgen.data.splits import share_a_word
from cqgen.domain.records import Story, Turn, Value
from cqgen.domain.scales import leaning_of
from cqgen.generate.checks.findings import CHECKS, Checker, Finding, required_checks
from cqgen.generate.plan import Plan
from cqgen.generate.settings import GenerateSettings
from cqgen.generate.writers.interface import Drafts, Revision
from cqgen.generate.writers.lines import Lines, spoken
from cqgen.models import Model, Request
from cqgen.prompts import Prompts
from cqgen.store.hashing import rng_for

Slot = TypeVar("Slot")

_HELD_OPEN = "…"


class TurnWriter:
    def __init__(self, model: Model, checker: Checker, prompts: Prompts, settings: GenerateSettings) -> None:
        self._model = model
        self._checker = checker
        self._lines = Lines(prompts, settings)
        self._repairs = settings.repairs
        self._required = required_checks(settings.require_recovered)
        self._ahead: dict[tuple[str, str], list[str]] = {}
        """Lines that were asked for early, by step and id."""

    def write(self, plans: Sequence[Plan]) -> Drafts:
        talk = {plan.id: self._lines.small_talk(plan) for plan in plans}
        openers = {plan.id: self._lines.openers(plan) for plan in plans}
        # A twin's lines rest on its plan alone, and a CPU writes one large batch faster than several.
        aims = {
            f"{story}/{index}": (step, value)
            for plan in plans
            for story, step in ((plan.id, "write"), (plan.twin_id, "twin"))
            for index, value in enumerate(plan.planned.get(story, ()))
        }
        early = {slot: self._lines.candidates(f"{slot}/0", *aim) for slot, aim in aims.items()}
        said = self._said(chain(*early.values(), *talk.values(), *(own.values() for own in openers.values())))
        self._hold(chain(*early.values()), said)
        if self._repairs:
            # Likewise for the repairs that are already certain.
            tried = self._tried({slot: (aims[slot][1], many) for slot, many in early.items()}, said)
            lacking = [
                slot for slot in aims if slot not in tried or not tried[slot][1].passes(self._required)
            ]
            again = [
                r for slot in lacking for r in self._lines.candidates(f"{slot}/1", "repair", aims[slot][1])
            ]
            self._hold(again, self._said(again))
        # An opener is never repaired, so an unfit one is left out now.
        trials = [
            trial(request.id, said[request.id][0], next(v for v in plan.values if v.statement == statement))
            for plan in plans
            for statement, request in openers[plan.id].items()
            if said[request.id] and _brings_up(said[request.id][0], statement)
        ]
        findings = self._checker.check(trials, blind=False)[0]
        fit = {one.id for one in trials if _only_asks(one.values[0], findings[one.id][0])}
        frames = [
            _frame(
                plan,
                # A small model may give several topics the same exchange.
                list(dict.fromkeys(tuple(said[request.id][:2]) for request in talk[plan.id])),
                {statement: said[r.id][0] for statement, r in openers[plan.id].items() if r.id in fit},
            )
            for plan in plans
        ]
        return self._filled("write", 0, [(frame, range(len(frame.values))) for frame in frames])

    def revise(self, step: Literal["repair", "twin"], round_: int, revisions: Sequence[Revision]) -> Drafts:
        return self._filled(step, round_, [(revision.story, list(revision.faults)) for revision in revisions])

    def _said(self, requests: Iterable[Request]) -> dict[str, list[str]]:
        said, left = {}, []
        # In prompt order, so that a batch shares its worked examples.
        for request in sorted(requests, key=lambda request: str(request.messages)):
            if (key := (request.step, request.id)) in self._ahead:
                said[request.id] = self._ahead.pop(key)
            else:
                left.append(request)
        return said | {reply.id: spoken(reply.text) for reply in self._model.generate(left)}

    def _hold(self, requests: Iterable[Request], said: dict[str, list[str]]) -> None:
        self._ahead |= {(request.step, request.id): said[request.id] for request in requests}

    def _tried(
        self, asked: Mapping[Slot, tuple[Value, list[Request]]], said: dict[str, list[str]]
    ) -> dict[Slot, tuple[str, Finding]]:
        """Check each value's candidates, and return the best line, if there is any, with its finding."""
        trials = {
            slot: [trial(request.id, said[request.id][0], aim) for request in many if said[request.id]]
            for slot, (aim, many) in asked.items()
        }
        findings = self._checker.check(list(chain(*trials.values())))[0]
        return {
            slot: max(((one.turns[0].text, findings[one.id][0]) for one in many), key=lambda t: _merit(t[1]))
            for slot, many in trials.items()
            if many
        }

    def _filled(self, step: str, round_: int, work: Sequence[tuple[Story, Sequence[int]]]) -> Drafts:
        """Write the given values' evidence turns afresh."""
        aims = {(story.id, index): story.values[index] for story, indices in work for index in indices}
        asked = {
            (key, index): (aim, self._lines.candidates(f"{key}/{index}/{round_}", step, aim))
            for (key, index), aim in aims.items()
        }
        said = self._said(chain(*(many for _, many in asked.values())))
        turns = {story.id: list(story.turns) for story, _ in work}
        for (key, index), (line, _) in self._tried(asked, said).items():
            (place,) = aims[key, index].evidence
            turns[key][place] = turns[key][place].model_copy(update={"text": line})
        return {story.id: story.model_copy(update={"turns": tuple(turns[story.id])}) for story, _ in work}


def _frame(plan: Plan, talk: Sequence[Sequence[str]], openers: dict[str, str]) -> Story:
    """Small talk and each statement's opener, with a turn held open for each value."""
    topics: dict[str, list[int | str]] = defaultdict(list, {s: [line] for s, line in openers.items()})
    for index, value in enumerate(plan.values):
        topics[value.statement].append(index)
    blocks: list[Sequence[int | str]] = [*topics.values(), *talk[1:]]
    rng_for("frame", plan.id, plan.cast).shuffle(blocks)
    entries: list[int | str] = [*talk[0], *chain(*blocks)]
    holders = [plan.values[entry].speaker if isinstance(entry, int) else None for entry in entries]
    turns: list[Turn] = []
    values = list(plan.values)
    for place, entry in enumerate(entries):
        # The cast takes turns, and nobody answers their own question.
        rota = (plan.cast[(place + n) % len(plan.cast)] for n in range(len(plan.cast)))
        beside = [*(turn.speaker for turn in turns[-1:]), *holders[place + 1 : place + 2]]
        speaker = holders[place] or next(name for name in rota if name not in beside)
        if isinstance(entry, int):
            values[entry] = values[entry].model_copy(update={"evidence": (place,)})
        turns.append(Turn(speaker=speaker, text=_HELD_OPEN if isinstance(entry, int) else entry))
    return plan.story(turns, values)


def trial(key: str, line: str, value: Value) -> Story:
    """Make a story of one line, in which the checker can look for the value."""
    aim = value.model_copy(update={"speaker": None, "evidence": ()})
    return Story(id=key, turns=(Turn(speaker="Speaker", text=line),), values=(aim,))


def _brings_up(opener: str, statement: str) -> bool:
    return opener.endswith(("?", "？")) and share_a_word(opener, statement)


def _only_asks(value: Value, finding: Finding) -> bool:
    """Whether an opener neither gives its statement away nor takes a side."""
    takes_side = finding.read_as and leaning_of(value, finding.read_as)
    return bool(finding.implicit) and not takes_side


def _merit(finding: Finding) -> tuple[int, float]:
    return sum(bool(getattr(finding, check)) for check in CHECKS), finding.strength
