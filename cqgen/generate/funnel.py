"""How many values a run planned, where it lost them, and what it cost."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from cqgen.domain.records import Value
from cqgen.generate.checks.findings import CHECKS
from cqgen.store.runs import USAGE, Run

Judged = Sequence[tuple[Value, bool]]
"""Each value that was written and checked, and whether it was kept as a label."""


def funnel(judged: Judged, unwritten: Sequence[Value] = ()) -> dict[str, Any]:
    """Count the values that passed each stage and all before it, and those kept of each attitude."""
    planned = Counter(value.attitude for value in [*(value for value, _ in judged), *unwritten])
    kept = Counter(value.attitude for value, is_label in judged if is_label)
    reached = Counter(planned=planned.total(), written=len(judged))
    for value, _ in judged:
        reached.update(takewhile(_verdicts(value).get, CHECKS))
    return {
        "funnel": [{"stage": stage, "values": reached[stage]} for stage in ("planned", "written", *CHECKS)],
        "labels": kept.total(),
        "by_attitude": {
            name: {"planned": count, "kept": kept[name]} for name, count in planned.most_common()
        },
    }


def cautions(judged: Judged) -> list[str]:
    """Return a warning if values were lost because the checker gave no verdict."""
    if not (count := sum(not kept and None in _verdicts(value).values() for value, kept in judged)):
        return []
    return [
        f"{count} values lack a verdict on some check; history.jsonl says why. Set checker.thinking_tokens "
        "if replies were cut off, or raise the context if prompts were too long, and use a new --out."
    ]


def _verdicts(value: Value) -> dict[str, bool | None]:
    return {check: getattr(value.checks, check, None) for check in CHECKS}


def cost(run: Run, stories: int) -> dict[str, float]:
    """Return calls, characters and tokens per story. Cached replies count as if they had been asked for."""
    totals: Counter[str] = Counter()
    for call in run.calls:
        totals.update({"calls": 1} | {name: call[name] for name in USAGE})
    # A server that reports no usage leaves token totals of 0, which would read as free.
    return {
        f"{name}_per_story": round(total / stories, 2) for name, total in totals.items() if total and stories
    }
