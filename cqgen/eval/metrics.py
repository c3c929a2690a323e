"""A task's section of metrics.json, from its rows."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from more_itertools import map_reduce

from cqgen.eval.gaps import gaps
from cqgen.stats.intervals import contrast, estimate
from cqgen.store.storage import Row
from cqgen.tasks.benchmark import IN_DENOMINATOR, OUTSIDE, Benchmark, scored
from cqgen.tasks.task import Task

ASKED_CONTROLS = ("no_story", "wrong_story")


def summarise(task: Benchmark, rows: Sequence[Row], controls: Sequence[Row]) -> dict[str, Any]:
    """Return a task's scores, slices and controls, from its graded items and controls."""
    counted, own = scored(rows), task.summary(rows, controls)
    shown = (task.headline, *task.slice_metrics)
    summary: dict[str, Any] = _scores(task, rows) | {
        "headline": task.headline,
        "by": {
            field: {
                name: {"items": len(part)} | {key: estimate(task.metrics[key], part) for key in shown}
                for name, part in sliced(counted, field).items()
            }
            for field in task.slices
        },
        "controls": own.pop("controls", {}),
    }
    for name in ASKED_CONTROLS:
        if part := [row for row in controls if row["control"] == name]:
            summary["controls"][name] = _scores(task, part) | {"lead": _lead(task, counted, scored(part))}
    if masses := [_label_mass(row) for row in counted if "logprobs" in row and row["finish"] == "stop"]:
        summary["label_mass"] = fmean(masses)
    return summary | own | (gaps(task, counted) if isinstance(task, Task) else {})


def sliced(rows: Sequence[Row], field: str) -> dict[str, list[Row]]:
    """Group rows by their value of `field`, in sorted order."""
    return dict(sorted(map_reduce(rows, lambda row: row[field] or "none").items()))


def _scores(task: Benchmark, rows: Sequence[Row]) -> dict[str, Any]:
    counted = scored(rows)
    seen = Counter(row["status"] for row in rows)
    return {
        "items": len(rows),
        "scored": len(counted),
        "clusters": len({row["cluster"] for row in counted}),
        "status": {name: seen[name] for name in (*IN_DENOMINATOR, *filter(seen.get, OUTSIDE))},
        "asked_again": sum("asked_again" in row for row in rows),
    } | task.estimates(counted)


def _lead(task: Benchmark, rows: Sequence[Row], controls: Sequence[Row]) -> dict[str, Any] | None:
    """What the right story adds, on the items that both have."""
    by_item = {row["item"]: row for row in controls}
    real = [row for row in rows if row["id"] in by_item]
    found = contrast(task.metrics[task.headline], [by_item[row["id"]] for row in real], real)
    return found and {"difference": found["difference"], "p": found["p"]}


def _label_mass(row: Row) -> float:
    return sum(math.exp(min(logprob, 0)) for logprob in row["logprobs"] if logprob is not None)
