"""The one sentence that says what a comparison shows."""

from collections.abc import Iterator, Mapping
from typing import Any

from cqgen.report.wording import label, p_phrase, task_name
from cqgen.stats.intervals import ALPHA, FEWEST_CLUSTERS
from cqgen.tasks.benchmark import Benchmark

_CONTROLS = {
    "chance": "chance",
    "commonest": "always giving the commonest option",
    "every_candidate": "picking every candidate",
    "vague_value": "one vague value",
    "no_story": "its control with no story",
    "wrong_story": "its control with the wrong story",
}
_PRINTED = 0.0005
"""Less than this prints as 0.000."""


def verdict(
    task: str,
    metric: str,
    found: Mapping[str, Any] | None,
    comparisons: int,
    unit: str = Benchmark.unit,
    controls: Mapping[str, Any] | None = None,
    gain: Mapping[str, Any] | None = None,
) -> str:
    """Say in a sentence how a metric changed, and whether that is more than noise.

    `found` is a `contrast` with its `p_adjusted`, which allows for that many comparisons.
    `controls` are the later run's, and `gain` splits the difference into format and answers.
    """
    subject = f"{task_name(task)} {label(metric)}"
    if found is None:
        return f"{subject} cannot be compared: no item has a score in every run."
    before, after, change = (found[key]["value"] for key in ("before", "after", "difference"))
    if change:
        moved = f"{'rose' if change > 0 else 'fell'} from {before:.3f} to {after:.3f} ({change:+.3f})"
    else:
        moved = f"stayed at {before:.3f}"
    significance = _significance(found, comparisons)
    if doubts := [*_unbeaten(metric, found["after"], controls or {}), *_format(change, gain)]:
        significance += f", {'but' if found['p'] < ALPHA and change > 0 else 'and'} {', and '.join(doubts)}"
    return f"{subject} {moved}, which is {significance}; {_detectable(found, comparisons, unit)}."


def _unbeaten(metric: str, after: Mapping[str, float], controls: Mapping[str, Any]) -> Iterator[str]:
    """Yield a doubt if the score does not clearly beat chance, or else the best control."""
    unbeaten = {}
    for name in _CONTROLS:
        control = controls.get(name, {})
        if score := control.get(metric):
            lead = control.get("lead")
            if (lead["difference"]["low"] if lead else after["low"] - score["value"]) <= 0:
                unbeaten[name] = score["value"]
    if unbeaten:
        name = "chance" if "chance" in unbeaten else max(unbeaten, key=unbeaten.__getitem__)
        how = "no better" if after["value"] < unbeaten[name] + _PRINTED else "not clearly better"
        yield f"{after['value']:.3f} is {how} than {_CONTROLS[name]} ({unbeaten[name]:.3f})"


def _format(change: float, gain: Mapping[str, Any] | None) -> Iterator[str]:
    """Yield how much of the change came from replies that were not readable in both runs, if any did."""
    if not gain or not change:
        return
    sign, kind = (1, "gain") if change > 0 else (-1, "loss")
    form, answers = (gain[part]["difference"]["value"] for part in ("format", "answers"))
    if sign * form < _PRINTED:
        return
    if sign * answers < _PRINTED:
        yield f"the {kind} is all format (replies that could not be read in one of the runs)"
    else:
        rest = "within" if gain["answers"]["p"] >= ALPHA else "beyond"
        yield f"{form:+.3f} of the {kind} is format, with the other {answers:+.3f} {rest} noise"


def _significance(found: Mapping[str, Any], comparisons: int) -> str:
    own = p_phrase(found["p"])
    if found["p"] >= ALPHA:
        return f"within noise ({own})"
    if found["p_adjusted"] < ALPHA:
        return f"beyond noise ({own})"
    return (
        f"beyond noise on its own ({own}) but not after correcting for {comparisons} comparisons "
        f"({p_phrase(found['p_adjusted'])})"
    )


def _detectable(found: Mapping[str, Any], comparisons: int, unit: str) -> str:
    if found["clusters"] < FEWEST_CLUSTERS:
        return (
            f"this set is too small: detecting any difference takes at least {FEWEST_CLUSTERS} {unit}, "
            f"and it has {found['clusters']}"
        )
    if found["detectable"] is None:
        return "this set is too small to say what it can detect, and may miss even a large difference"
    proviso = ", before correction" if comparisons > 1 else ""
    return f"this set reliably detects differences of about {found['detectable']:.2g} or more{proviso}"
