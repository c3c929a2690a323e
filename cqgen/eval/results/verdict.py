"""The one sentence that says what a comparison shows."""

from collections.abc import Mapping
from typing import Any

from cqgen.eval.benchmark import Benchmark
from cqgen.report.wording import label, p_phrase, task_name
from cqgen.stats.intervals import ALPHA, FEWEST_CLUSTERS


def verdict(
    task: str, metric: str, found: Mapping[str, Any] | None, comparisons: int, unit: str = Benchmark.unit
) -> str:
    """`found` is a `contrast` with its `p_adjusted`, which allows for that many comparisons."""
    subject = f"{task_name(task)} {label(metric)}"
    if found is None:
        return f"{subject} cannot be compared: no item has a score in every run."
    before, after, change = (found[key]["value"] for key in ("before", "after", "difference"))
    if change:
        moved = f"{'rose' if change > 0 else 'fell'} from {before:.3f} to {after:.3f} ({change:+.3f})"
    else:
        moved = f"stayed at {before:.3f}"
    return f"{subject} {moved}, which is {_standing(found, comparisons)}; {_reach(found, comparisons, unit)}."


def _standing(found: Mapping[str, Any], comparisons: int) -> str:
    own = p_phrase(found["p"])
    if found["p"] >= ALPHA:
        return f"within noise ({own})"
    if found["p_adjusted"] < ALPHA:
        return f"beyond noise ({own})"
    return (
        f"beyond noise on its own ({own}) but not after correcting for {comparisons} comparisons "
        f"({p_phrase(found['p_adjusted'])})"
    )


def _reach(found: Mapping[str, Any], comparisons: int, unit: str) -> str:
    if found["clusters"] < FEWEST_CLUSTERS:
        return (
            f"this set is too small: detecting any difference takes at least {FEWEST_CLUSTERS} {unit}, "
            f"and it has {found['clusters']}"
        )
    if found["detectable"] is None:
        return "this set is too small to say what it can detect, and may miss even a large difference"
    proviso = ", before correction" if comparisons > 1 else ""
    return f"this set reliably detects differences of about {found['detectable']:.2g} or more{proviso}"
