"""A small model writes one value's turns at a time, and the checker picks among its candidates.

Asked for a whole story, a small model states the values outright and reverses the unpopular ones.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, cycle
from typing import Literal

from cqgen.domain.records import Story, Turn, Value
from cqgen.domain.scales import leaning_of
from cqgen.generate.checks.findings import CHECKS, Checker, Finding
from cqgen.generate.plan import Plan
from cqgen.generate.settings import GenerateSettings
from cqgen.generate.writers.interface import Drafts, Revision
from cqgen.models import Model, Request, user
from cqgen.models.interface import Messages
from cqgen.prompts import Prompts
from cqgen.store.hashing import rng_for

_LINE_TOKENS = 64
_WORDS_A_TURN = 30
_TOPICS = ("the weather", "food", "the time", "being tired", "something mislaid", "a noise", "getting home")
_HELD_OPEN = "…"


class TurnWriter:
    def __init__(self, model: Model, checker: Checker, prompts: Prompts, settings: GenerateSettings) -> None:
        self._model = model
        self._checker = checker
        self._prompts = prompts
        self._settings = settings

    def write(self, plans: Sequence[Plan]) -> Drafts:
        talk = self._small_talk(plans)
        frames = [_frame(plan, talk[plan.id]) for plan in plans]
        return self._filled("write", 0, [(frame, range(len(frame.values))) for frame in frames])

    def revise(self, step: Literal["repair", "twin"], round_: int, revisions: Sequence[Revision]) -> Drafts:
        return self._filled(step, round_, [(revision.story, list(revision.faults)) for revision in revisions])

    def _small_talk(self, plans: Sequence[Plan]) -> dict[str, list[str]]:
        requests = [r for plan in plans for r in small_talk_requests(plan, self._prompts, self._settings)]
        replies = {reply.id: _spoken(reply.text) for reply in self._model.generate(requests)}
        talk = defaultdict(list)
        for request in requests:
            if replies[request.id]:
                talk[request.id.rpartition("/")[0]].append(replies[request.id])
        return talk

    def _filled(self, step: str, round_: int, work: Sequence[tuple[Story, Sequence[int]]]) -> Drafts:
        """Write the given values' evidence turns afresh."""
        aims = {
            (story.id, index, side): aim
            for story, indices in work
            for index in indices
            for side, aim in enumerate(aims_of(story.values[index]))
        }
        asked = {
            slot: line_requests("/".join(map(str, (*slot, round_))), step, aim, self._prompts, self._settings)
            for slot, aim in aims.items()
        }
        # In prompt order, so that a batch shares its worked examples.
        requests = sorted(chain(*asked.values()), key=lambda request: str(request.messages))
        lines = {
            reply.id: _spoken(reply.text.rpartition("Says:")[2]) for reply in self._model.generate(requests)
        }
        trials = {
            slot: [trial(request.id, lines[request.id], aims[slot]) for request in many if lines[request.id]]
            for slot, many in asked.items()
        }
        findings = self._checker.check(list(chain(*trials.values())))[0]
        best: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        for (key, index, _), many in trials.items():
            if many:
                best[key][index].append(max(many, key=lambda t: _merit(findings[t.id][0])).turns[0].text)
        return {story.id: _spliced(story, best[story.id]) for story, _ in work}


def small_talk_requests(plan: Plan, prompts: Prompts, settings: GenerateSettings) -> list[Request]:
    """Enough turns to bring a story to about its least length, beside those that its values will take."""
    needed = -(-settings.words[0] // _WORDS_A_TURN) - len(plan.values)
    topics = cycle(rng_for("topics", settings.seed, plan.id).sample(_TOPICS, len(_TOPICS)))
    asked = [
        prompts.render("write_small_talk", setting=plan.setting, topic=next(topics))
        for _ in range(max(needed, 1))
    ]
    return [
        _request(f"{plan.id}/{n}", "small talk", user(prompt), settings) for n, prompt in enumerate(asked)
    ]


def aims_of(value: Value) -> list[Value]:
    """The attitudes that need a line each. A neutral speaker is pulled both ways, so gets two."""
    ends = (
        [value.options[0], value.options[-1]] if leaning_of(value, value.attitude) == 0 else [value.attitude]
    )
    return [value.model_copy(update={"attitude": end, "speaker": None, "evidence": ()}) for end in ends]


def line_requests(
    key: str, step: str, aim: Value, prompts: Prompts, settings: GenerateSettings
) -> list[Request]:
    leaning = leaning_of(aim, aim.attitude)
    # On a scale with no for and against, the option is itself the belief.
    statement = aim.statement if leaning else f"{aim.statement} {aim.attitude}"
    leaning = leaning or 1
    messages = []
    for example in prompts.render("write_line_examples", leaning=leaning).split("\n\n"):
        shown, _, reply = example.partition("\n")
        messages += user(prompts.render("write_line", statement=shown, leaning=leaning))
        messages.append({"role": "assistant", "content": reply})
    messages += user(prompts.render("write_line", statement=statement, leaning=leaning))
    return [_request(f"{key}/{n}", step, messages, settings) for n in range(settings.candidates)]


def _request(key: str, step: str, messages: Messages, settings: GenerateSettings) -> Request:
    return Request(key, step, messages, _LINE_TOKENS, settings.temperature, 0.95)


def _frame(plan: Plan, talk: Sequence[str]) -> Story:
    """Small talk, with a turn held open for each value."""
    rng = rng_for("frame", plan.id, plan.cast)
    topics: dict[str, list[int | str]] = defaultdict(list)
    for index, value in enumerate(plan.values):
        topics[value.statement].append(index)
    blocks: list[list[int | str]] = [*topics.values()]
    blocks += [[text] for text in talk[1:]]
    rng.shuffle(blocks)
    turns: list[Turn] = []
    values = list(plan.values)
    opening: list[int | str] = [*talk[:1]]
    for entry in chain(opening, *blocks):
        speaker = plan.cast[len(turns) % len(plan.cast)]
        if isinstance(entry, int):
            values[entry] = values[entry].model_copy(update={"evidence": (len(turns),)})
            turns.append(Turn(speaker=values[entry].speaker or speaker, text=_HELD_OPEN))
        else:
            turns.append(Turn(speaker=speaker, text=entry))
    return plan.story(turns, values)


def _spliced(story: Story, lines: dict[int, list[str]]) -> Story:
    """The story with new lines in place of those values' evidence turns."""
    owners = {turn: index for index, value in enumerate(story.values) for turn in value.evidence}
    evidence: dict[int | None, list[int]] = defaultdict(list)
    turns: list[Turn] = []
    for number, turn in enumerate(story.turns):
        owner = owners.get(number)
        texts = [turn.text] if owner not in lines else [] if evidence[owner] else lines[owner]
        evidence[owner] += range(len(turns), len(turns) + len(texts))
        turns += [Turn(speaker=turn.speaker, text=text) for text in texts]
    values = [
        value.model_copy(update={"evidence": tuple(evidence[n])}) for n, value in enumerate(story.values)
    ]
    return story.model_copy(update={"turns": tuple(turns), "values": tuple(values)})


def trial(key: str, line: str, aim: Value) -> Story:
    return Story(id=key, turns=(Turn(speaker="Speaker", text=line),), values=(aim,))


def _merit(finding: Finding) -> tuple[int, float]:
    return sum(bool(getattr(finding, check)) for check in CHECKS), finding.strength


def _spoken(text: str) -> str:
    """A reply's first paragraph, without quotation marks, a speaker's name or an unfinished last sentence."""
    line = re.sub(r"^[\w ]{1,20}:\s", "", text.strip().partition("\n")[0])
    line = " ".join(re.sub('["“”*]', "", line).split())
    whole = re.match(r".*[.!?。！？]", line)
    return whole[0] if whole else line
