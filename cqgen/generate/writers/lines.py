"""What the turn writer asks a small model for, and how it reads the replies.

Each request has a role, worked examples and the task, from `NAME_role`, `NAME_examples` and `NAME`.
"""

import re
from itertools import cycle
from typing import Any

from cqgen.domain.records import Value
from cqgen.domain.scales import leaning_of, sides_of
from cqgen.generate.plan import Plan
from cqgen.generate.settings import GenerateSettings
from cqgen.models import Request, user
from cqgen.prompts import Prompts
from cqgen.store.hashing import rng_for

_TOKENS = 56
_TOP_P = 0.8
"""A small model's unlikely tokens are where its nonsense comes from."""
_WORDS = {"opener": 15, "line": 25, "small talk": 25}
_TOPICS = (
    *("the weather", "food", "the time", "being tired", "something mislaid", "a noise", "getting home"),
    *("a drink", "a phone call", "a new jacket", "the weekend", "a song"),
)


class Lines:
    def __init__(self, prompts: Prompts, settings: GenerateSettings) -> None:
        self._prompts = prompts
        self._settings = settings

    def small_talk(self, plan: Plan) -> list[Request]:
        """Build requests for enough small talk to bring a story to about its least length."""
        taken = _WORDS["opener"] * len(plan.devices) + _WORDS["line"] * len(plan.values)
        needed = max(round((self._settings.words[0] - taken) / _WORDS["small talk"]), 1)
        topics = cycle(rng_for("topics", self._settings.seed, plan.id).sample(_TOPICS, len(_TOPICS)))
        shown = {"topic": "the cold"}
        return [
            self._request(
                f"{plan.id}/{n}", "small talk", "small_talk", shown, setting=plan.setting, topic=topic
            )
            for n, topic in zip(range(needed), topics, strict=False)
        ]

    def openers(self, plan: Plan) -> dict[str, Request]:
        """Build, by statement, a request for a question that brings it up. Twins share the question."""
        return {
            statement: self._request(f"{plan.id}/opener/{n}", "opener", "opener", {}, statement=statement)
            for n, statement in enumerate(plan.devices)
        }

    def candidates(self, key: str, step: str, value: Value) -> list[Request]:
        """Build several requests for a line that shows the value's attitude."""
        leaning, statement = leaning_of(value, value.attitude), value.statement
        if leaning is None:
            # On a scale with no for and against, the option is itself the opinion.
            leaning, statement = 1, f"{statement} {value.attitude}"
        grades = sides_of(value).get(leaning, [])
        strong = value.attitude == grades[-1] if len(grades) > 1 else None
        fields = {"statement": statement, "leaning": leaning, "strong": strong}
        shown = {"leaning": leaning, "strong": strong or None}
        return [
            self._request(f"{key}/{n}", step, "line", shown, **fields)
            for n in range(self._settings.candidates)
        ]

    def _request(self, key: str, step: str, name: str, shown: dict[str, Any], **fields: Any) -> Request:
        """An example's first line fills the first of `fields`, and `shown` fills the others."""
        render, template = self._prompts.render, f"write_{name}"
        messages = [{"role": "system", "content": render(f"{template}_role")}]
        for example in render(f"{template}_examples", **shown).split("\n\n"):
            given, _, reply = example.partition("\n")
            messages += user(render(template, **{next(iter(fields)): given}, **shown))
            messages.append({"role": "assistant", "content": reply})
        messages += user(render(template, **fields))
        return Request(key, step, messages, _TOKENS, self._settings.temperature, _TOP_P)


def spoken(reply: str) -> list[str]:
    """Return a reply's lines of speech, without names, quotation marks or an unfinished last sentence."""
    lines = []
    for line in reply.rpartition("Says:")[2].strip().partition("\n\n")[0].splitlines():
        if not line.startswith("View:"):
            words = " ".join(re.sub('["“”*]', "", re.sub(r"^[\w ]{1,20}:\s", "", line.strip())).split())
            lines += re.findall(r"^.*[.!?。！？]", words)
    return lines
