"""How many values a run planned, where it lost them, and what it cost."""

from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from cqgen.domain.records import Value
from cqgen.generate.checks.findings import CHECKS
from cqgen.store.runs import Run


class Funnel:
    """Each stage counts the values that passed it and every stage before it."""

    def __init__(self, planned: Iterable[str]) -> None:
        """`planned` holds the attitude of each value."""
        self._wanted = Counter(planned)
        self._reached = Counter({"planned": self._wanted.total()})
        self._kept: Counter[str] = Counter()
        self._unjudged = 0

    def add(self, value: Value, kept: bool) -> None:
        verdicts = {check: getattr(value.checks, check, None) for check in CHECKS}
        self._reached.update(["written", *takewhile(verdicts.get, CHECKS)])
        self._kept[value.attitude] += kept
        self._unjudged += not kept and None in verdicts.values()

    def metrics(self) -> dict[str, Any]:
        stages = ("planned", "written", *CHECKS)
        return {
            "funnel": [{"stage": stage, "values": self._reached[stage]} for stage in stages],
            "labels": self._kept.total(),
            "by_attitude": {
                attitude: {"planned": count, "kept": self._kept[attitude]}
                for attitude, count in self._wanted.most_common()
            },
        }

    def cautions(self) -> list[str]:
        if not self._unjudged:
            return []
        return [
            f"{self._unjudged} values lack a verdict on some check; history.jsonl says why. If replies were "
            "cut off, set checker.thinking_tokens. If prompts were too long, raise the context. Then use a "
            "new --out."
        ]


def cost(run: Run, stories: int) -> dict[str, float]:
    """Averages over stories, twins among them. Replies from the cache count as if they had been asked for."""
    totals: Counter[str] = Counter()
    for call in run.calls:
        totals["calls"] += 1
        totals.update(
            {name: call[name] for name in ("prompt_characters", "prompt_tokens", "completion_tokens")}
        )
    # A server that reports no usage leaves token totals of 0, which would read as free.
    return {
        f"{name}_per_story": round(total / stories, 2) for name, total in totals.items() if total and stories
    }
