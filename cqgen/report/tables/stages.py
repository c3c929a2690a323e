"""The tables of generation, checking, calibration, distillation, training and inference."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from cqgen.domain.error_rates import named_rates
from cqgen.report.document import Cell, Table, score
from cqgen.report.tables import shortcuts
from cqgen.report.wording import label
from cqgen.store.runs import Manifest

Metrics = Mapping[str, Any]

UNCALIBRATED = (
    "The checker is uncalibrated: how many bad labels it lets through is unknown. "
    "`cqgen calibrate` measures that."
)


def usage(manifest: Manifest) -> Iterator[Table]:
    keys = ("requests", "cached", "prompt_tokens", "completion_tokens")
    if manifest.usage:
        rows: list[list[Cell]] = [[role, *map(totals.get, keys)] for role, totals in manifest.usage.items()]
        yield Table("Usage", ["role", *map(label, keys)], rows, detail=True, fold="Usage")


def _stories(metrics: Metrics) -> Iterator[Table]:
    yield from _figures("Stories", metrics.get("stories", {}))
    if funnel := metrics.get("funnel"):
        start = funnel[0]["values"]
        rows: list[list[Cell]] = [
            [label(s["stage"]), s["values"], _share(s["values"], start)] for s in funnel
        ]
        yield Table("The funnel", ["stage", "values", "share"], rows, style="bars")
    yield from _kept(metrics, "planned")
    if metrics.get("calibration"):
        yield from _calibration(metrics["calibration"])
    if metrics.get("shortcuts"):
        yield from shortcuts.tables(metrics["shortcuts"])
    yield from _figures("Cost", metrics.get("cost", {}))


def _calibration(metrics: Metrics) -> Iterator[Table]:
    blind = "The blind reading was not measured."
    if "blind" in metrics:
        blind = f"With none from the blind reading: {metrics['blind']['no_verdict']}."
    yield Table(
        "The checker's error rates",
        ["measure", "cases", "rate [95% interval]"],
        [[name, (rate or {}).get("n"), score(rate)] for name, rate in named_rates(metrics).items()],
        f"Checker: {metrics['checker']}. Votes: {metrics.get('votes', 1)}. Cases with no verdict, left out: "
        f"{metrics.get('no_verdict', 0)}. {blind} Rows that name no check are for the three that are told "
        "the label. A balanced accuracy of 0.5 is guessing. The rates are for planted defects; on other "
        "stories or languages they may differ.",
    )


def _distillation(metrics: Metrics) -> Iterator[Table]:
    yield from _figures("Traces", metrics)
    yield from _figures("Rejected replies", metrics.get("rejected", {}))
    yield from _kept(metrics, "items")


def _training(metrics: Metrics) -> Iterator[Table]:
    return _figures("Training", metrics)


def _inference(metrics: Metrics) -> Iterator[Table]:
    yield from _figures("Readings", metrics)
    yield from _figures("Failures, which attitudes.jsonl leaves out", metrics["failures"])


def _figures(title: str, figures: Metrics) -> Iterator[Table]:
    single = {key: value for key, value in figures.items() if not isinstance(value, dict | list)}
    if single:
        yield Table(
            title, ["figure", "value"], [[label(key), _plain(value)] for key, value in single.items()]
        )


def _plain(figure: Cell) -> Cell:
    """A switch as a word, and a whole count without decimals. Shares, which end at 1, keep theirs."""
    if isinstance(figure, bool):
        return "yes" if figure else "no"
    return int(figure) if isinstance(figure, float) and figure > 1 and figure.is_integer() else figure


def _kept(metrics: Metrics, whole: str) -> Iterator[Table]:
    if counts := metrics.get("by_attitude"):
        yield Table(
            "Kept, by attitude",
            ["attitude", whole, "kept", "share"],
            [[name, n[whole], n["kept"], _share(n["kept"], n[whole])] for name, n in counts.items()],
            "An attitude that is kept less often is rarer in the result than was intended.",
            detail=True,
            style="bars",
        )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


TABLES: dict[str, Callable[[Metrics], Iterator[Table]]] = {
    "generate": _stories,
    "check": _stories,
    "calibrate": _calibration,
    "distill": _distillation,
    "sft": _training,
    "grpo": _training,
    "infer": _inference,
}
