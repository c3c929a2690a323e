"""How many values a run planned, where it lost them, and what it cost."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import takewhile
from typing import Any

from cqgen.generate.findings import CHECKS
from cqgen.records import Value
from cqgen.runs import Run


def funnel(planned: Iterable[Value], checked: Iterable[Value], kept: Iterable[Value]) -> dict[str, Any]:
    """Each stage counts the values that passed it and every stage before it."""
    wanted, survivors = (Counter(value.attitude for value in values) for values in (planned, kept))
    reached = Counter({"planned": wanted.total()})
    for value in checked:
        reached.update(["written", *takewhile(partial(_passes, value), CHECKS)])
    return {
        "funnel": [{"stage": stage, "values": reached[stage]} for stage in ("planned", "written", *CHECKS)],
        "labels": survivors.total(),
        "by_attitude": {
            attitude: {"planned": count, "kept": survivors[attitude]}
            for attitude, count in wanted.most_common()
        },
    }


def _passes(value: Value, check: str) -> bool:
    return bool(getattr(value.checks, check, None))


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


def unjudged(values: Iterable[Value]) -> list[str]:
    """A caution, if the checker left values without a verdict."""
    count = sum(any(getattr(value.checks, check, None) is None for check in CHECKS) for value in values)
    if not count:
        return []
    return [
        f"{count} values lack a verdict on some check; history.jsonl says why. If replies were cut off, set "
        "checker.thinking_tokens. If prompts were too long, raise the context. Then use a new --out."
    ]
