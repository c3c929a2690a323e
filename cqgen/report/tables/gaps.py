"""The tables of the stereotype gap, and of the gaps between languages."""

from collections.abc import Iterator, Mapping
from typing import Any

from cqgen.report.document import Cell, Table, difference, score
from cqgen.report.wording import label, task_name

Found = Mapping[str, Any]


def tables(task: str, runs: Mapping[str, Found]) -> Iterator[Table]:
    """Yield the gaps that each named run's summary holds. A single run needs no name."""
    for name, summary in runs.items():
        of = f", {name}" if name else ""
        if gap := summary.get("stereotype_gap"):
            yield _stereotype(f"{task_name(task)} stereotype gap{of}", gap)
        if gap := summary.get("language_gap"):
            yield _languages(
                f"{task_name(task)} {label(summary['headline'])}: gap between languages{of}", gap
            )


def _stereotype(title: str, gap: Found) -> Table:
    rows = [_row("all", gap, "majority", "minority", "p")]
    caption = (
        "Accuracy where the speakers hold their country's majority view, less accuracy where their twins do "
        "not, with 95% intervals. The number is that of such statements."
    )
    if len(gap["countries"]) > 1:
        rows += [
            _row(name, own, "majority", "minority", "p_adjusted") for name, own in gap["countries"].items()
        ]
        caption += " A country's p is corrected for all countries (Holm)."
    if not gap["items"]:
        caption = "No twins differ in whether they hold the majority view. `--attitudes contrast` plans such."
    return Table(title, ["country", "majority view", "other view", "gap", "p"], rows, caption)


def _languages(title: str, gap: Found) -> Table:
    reference = gap["reference"]
    return Table(
        title,
        ["language (items)", "score", f"in {reference}", "gap", "p*"],
        [_row(name, own, "score", "reference", "p_adjusted") for name, own in gap["languages"].items()],
        f"Each language against {reference} on the same planned stories and labels, with 95% intervals. "
        "p* is corrected for all languages (Holm).",
    )


def _row(name: str, gap: Found, first: str, second: str, p: str) -> list[Cell]:
    scores = score(gap.get(first)), score(gap.get(second))
    return [f"{name} ({gap['items']:,})", *scores, *difference(gap if gap["items"] else None, p)]
