"""`--dry-run`: the prompts that a run would send, and what it would cost, with no model asked."""

from collections import defaultdict
from dataclasses import dataclass

from cqgen.domain.records import Story, Turn
from cqgen.generate.checks.chat import check_request
from cqgen.generate.checks.findings import Finding
from cqgen.generate.checks.veiled import audit_request, read_request
from cqgen.generate.plan import Plan
from cqgen.generate.prepare import Prepared, prepare
from cqgen.generate.settings import GenerateSettings
from cqgen.generate.writers.interface import Revision
from cqgen.generate.writers.lines import Lines
from cqgen.generate.writers.turns import trial
from cqgen.generate.writers.veiled import pair_request
from cqgen.generate.writers.whole import revise_request, write_request
from cqgen.models import Request
from cqgen.prompts import Prompts

_CHARACTERS_A_WORD = 6.2
"""In an English story, with its speakers' names and turn numbers."""
_CHARACTERS_A_TOKEN = 4
_SAMPLE = 24
_CHECKER_STEPS = ("check", "blind", "evidence")


@dataclass
class Estimate:
    """What one model is asked."""

    calls: float = 0.0
    prompt_tokens: float = 0.0
    reply_tokens: float = 0.0
    """If every reply runs to its limit."""
    longest: float = 0.0
    """The most tokens in one prompt with its reply."""


def preview(settings: GenerateSettings) -> str:
    prepared = prepare(settings)
    settings = prepared.settings
    shown = [
        f"---- {step} ----\n" + "\n\n".join(message["content"] for message in requests[0].messages)
        for step, requests in _requests(prepared.plans[0], Prompts(settings.prompts), settings).items()
    ]
    estimates = []
    for label, repairs in (("if no story needs a repair", 0), ("if every repair is used", settings.repairs)):
        roles = estimate(prepared, repairs).values()
        estimates.append(
            f"  {label}: {sum(role.calls for role in roles):,.0f} calls, "
            f"about {sum(role.prompt_tokens for role in roles):,.0f} prompt tokens "
            f"and at most {sum(role.reply_tokens for role in roles):,.0f} reply tokens"
        )
    free = (
        "\n  The nli: checker runs locally, and is not counted."
        if settings.checker.can("judge_entailment")
        else ""
    )
    return "\n\n".join(
        [*shown, *prepared.notes, f"Estimate for {_count(prepared)} stories:\n" + "\n".join(estimates) + free]
    )


def estimate(prepared: Prepared, repairs: int) -> dict[str, Estimate]:
    """What the `writer` and a chat `checker` are asked, if every story takes this many repairs."""
    settings, plans = prepared.settings, prepared.plans
    prompts = Prompts(settings.prompts)
    stories = _count(prepared)
    times = {"write": len(plans), "twin": stories - len(plans), "repair": stories * repairs}
    times |= dict.fromkeys(_CHECKER_STEPS, stories * (settings.votes + repairs))
    sample = plans[:_SAMPLE]
    roles: dict[str, Estimate] = defaultdict(Estimate)
    for one in sample:
        for step, sent in _requests(one, prompts, settings).items():
            share = times[step] / len(sample)
            for request in sent:
                role = roles["checker" if request.step.startswith(_CHECKER_STEPS) else "writer"]
                prompt = _characters(request, settings) / _CHARACTERS_A_TOKEN
                reply = _reply_limit(request, settings)
                role.calls += share
                role.prompt_tokens += share * prompt
                role.reply_tokens += share * reply
                role.longest = max(role.longest, prompt + reply)
    return dict(roles)


def _count(prepared: Prepared) -> int:
    return sum(len(one.planned) for one in prepared.plans)


def _requests(one: Plan, prompts: Prompts, settings: GenerateSettings) -> dict[str, list[Request]]:
    story = one.story([Turn(speaker=one.cast[0], text="(the story's turns)")], one.values)
    if one.veil:
        excerpt = one.story([Turn(speaker=one.cast[0], text="(the evidence turns)")], one.values)
        shown = [n for n, value in enumerate(one.values) if value.shown]
        return {
            "write": [pair_request(one, prompts, settings)],
            "repair": [revise_request("repair", 0, _revision(one, story), prompts, settings)],
            "check": [audit_request(story, 0, prompts)],
        } | ({"evidence": [read_request(excerpt, n, [0], 0, prompts) for n in shown]} if shown else {})
    if settings.method == "turns":
        ask = Lines(prompts, settings)
        lines = [request for value in one.values for request in ask.candidates(story.id, "write", value)]
        frame = [*ask.small_talk(one), *ask.openers(one).values()]
        if not settings.checker.can("judge_entailment"):
            line = trial("trial", "(a candidate line)", one.values[0])
            lines += [check_request(line, step, 0, prompts) for step in ("check", "blind")] * len(lines)
            frame += [check_request(line, "check", 0, prompts)] * len(one.devices)
        steps = {"write": lines + frame, "twin": lines, "repair": lines}
    else:
        steps = {"write": [write_request(one, prompts, settings)]}
        twin = story.model_copy(update={"values": one.twin_values or one.values})
        for step, target in (("repair", story), ("twin", twin)):
            steps[step] = [revise_request(step, 0, _revision(one, target), prompts, settings)]
    if not settings.checker.can("judge_entailment"):
        steps |= {step: [check_request(story, step, 0, prompts)] for step in ("check", "blind")}
    return steps


def _revision(one: Plan, story: Story) -> Revision:
    findings = [Finding(shown_in=(0,))] * len(story.values)
    return Revision(one, story, findings, {0: ["(what the checker found)"]})


def _reply_limit(request: Request, settings: GenerateSettings) -> int:
    model = settings.checker if request.step.startswith(_CHECKER_STEPS) else settings.writer
    return request.max_tokens + model.thinking_tokens


def _characters(request: Request, settings: GenerateSettings) -> float:
    text = "".join(message["content"] for message in request.messages)
    story = sum(settings.words) / 2 * _CHARACTERS_A_WORD
    shares = {"(the story's turns)": 1, "(the evidence turns)": 1 / (2 * settings.values_per_story)}
    return len(text) + sum(share * story for mark, share in shares.items() if mark in text)
