"""The one sentence that says what a comparison shows."""

from collections.abc import Iterator, Mapping, Sequence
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
    names: tuple[str, str] | None = None,
) -> str:
    """Say in a sentence how a metric changed, and whether that is more than noise.

    `found` is a `contrast` with its `p_adjusted`, which allows for that many comparisons.
    `controls` are the later run's, and `gain` splits the difference into format and answers.
    `names` are given for two runs that are not before and after, of which nothing rose or fell.
    """
    subject = f"{task_name(task)} {label(metric)}"
    if found is None:
        return f"{subject} cannot be compared: no item has a score in every run."
    before, after, change = (found[key]["value"] for key in ("before", "after", "difference"))
    if names:
        moved = f"is {before:.3f} for {names[0]} and {after:.3f} for {names[1]} ({change:+.3f})"
    elif change:
        moved = f"{'rose' if change > 0 else 'fell'} from {before:.3f} to {after:.3f} ({change:+.3f})"
    else:
        moved = f"stayed at {before:.3f}"
    significance = _significance(found, comparisons)
    kind = "difference" if names else "gain" if change > 0 else "loss"
    if doubts := [*_unbeaten(metric, found["after"], controls or {}), *_format(change, gain, kind)]:
        significance += f", {'but' if found['p'] < ALPHA and change > 0 else 'and'} {', and '.join(doubts)}"
    return f"{subject} {moved}, which is {significance}; {_detectable(found, comparisons, unit)}."


def ranking_verdict(
    task: type[Benchmark],
    ranking: Sequence[Mapping[str, Any]],
    pairs: Sequence[Mapping[str, Any]],
    controls: Mapping[str, Mapping[str, Any]],
) -> str:
    """Say in a sentence who leads, and whether beyond noise. `controls` holds each run's own, by its name."""
    best = ranking[0]
    name, seeds = best["run"], best.get("seeds", ())
    subject = f"{task_name(task.name)} {label(task.headline)}"
    value = f"{best['score']['value']:.3f}" + (f", the mean of {len(seeds)} seeds" if seeds else "")
    if not pairs:
        sentence = f"{subject} is {value}, for {name}"
    else:
        standing = "ahead of every other beyond noise"
        if best["tied_with"]:
            standing = f"but it cannot be told apart from {', '.join(best['tied_with'])}"
        sentence = f"{subject} is best for {name} ({value}), {standing}"
    if len(pairs) == 1:
        sentence += f" ({pairs[0]['difference']['value']:+.3f}, {p_phrase(pairs[0]['p'])})"
    elif pairs:
        apart = sum(not pair["tied"] for pair in pairs)
        sentence += f"; {apart} of {len(pairs)} pairs differ after Holm's correction"
    own = controls[next(iter(seeds), name)]
    # A control with a lead was asked of one seed's model, and says nothing of the arm.
    own = {key: control for key, control in own.items() if not (seeds and "lead" in control)}
    return "; ".join([sentence, *_unbeaten(task.headline, best["score"], own)]) + "."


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


def _format(change: float, gain: Mapping[str, Any] | None, kind: str) -> Iterator[str]:
    """Yield how much of the change came from replies that were not readable in both runs, if any did."""
    if not gain or not change:
        return
    sign = 1 if change > 0 else -1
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
