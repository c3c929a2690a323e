"""How many planned labels a run of `generate` or `check` kept, and why it lost the rest."""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from cqgen.domain.records import Checks
from cqgen.store.storage import Row, read_rows

CHECKS = tuple(Checks.model_fields)
NO_VERDICT = "no-verdict"
REASONS = {
    "written": "in stories that could not be written",
    "incorporated": "missing from the story",
    "consistent": "contradicted",
    "implicit": "stated outright",
    "recovered": "not recovered by the blind reading",
    NO_VERDICT: "with no verdict from the checker",
}
"""Why a label is lost, by the stage of the funnel that it did not pass."""


def first_unpassed(value: Row) -> tuple[str, bool] | None:
    """Return the first check that a value did not pass, and whether that check gave a verdict."""
    checks = value.get("checks") or {}
    return next(
        ((name, checks.get(name) is False) for name in CHECKS if checks and not checks.get(name)), None
    )


def headline(kind: str, metrics: Mapping[str, Any], folder: Path) -> str:
    """State the labels kept of those planned, and give each of the rest one reason."""
    reached = {stage["stage"]: stage["values"] for stage in metrics["funnel"]}
    planned, kept = reached["planned"], metrics["labels"]
    if kind == "check":
        text, rest = f"Labels that passed every check: {kept:,} of {planned:,}.", "The rest"
    else:
        text, rest = f"Kept {kept:,} of {planned:,} planned labels.", "Lost"
    if lost := _lost(reached, kept, folder):
        text += f" {rest}: {', '.join(f'{count:,} {REASONS[reason]}' for reason, count in lost.items())}."
    if unrecovered := kept - min(reached.values()):
        text += f" The blind reading did not recover {unrecovered:,} of those kept (--keep-unrecovered)."
    return text


def _lost(reached: Mapping[str, int], kept: int, folder: Path) -> Counter[str]:
    # The funnel does not tell a check that failed from one that gave no verdict. The stories do.
    unpassed = Counter(
        first_unpassed(value)
        for story in read_rows(folder / "stories.jsonl")
        for value in (*story["values"], *story.get("dropped", ()))
    )
    lost = Counter(dict.fromkeys(REASONS, 0))
    for (_, before), (stage, after) in pairwise(reached.items()):
        # With --keep-unrecovered, more are kept than reach the last stage.
        fall = before - max(after, kept)
        unjudged = min(unpassed[stage, False], fall)
        lost.update({stage: fall - unjudged, NO_VERDICT: unjudged})
    return +lost
