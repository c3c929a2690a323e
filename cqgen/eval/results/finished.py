"""A finished evaluation, read back from its folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cqgen.domain.records import Story
from cqgen.errors import InputError
from cqgen.eval.answers import CONTROLS, PREDICTIONS
from cqgen.eval.runner import METRICS, STORIES
from cqgen.store.runs import Manifest, read_manifest
from cqgen.store.storage import Row, read_json, read_rows


@dataclass(frozen=True)
class Finished:
    folder: Path
    manifest: Manifest
    stories: list[Story]
    rows: list[Row]
    controls: list[Row]
    metrics: dict[str, Any]


def read_finished(folder: Path) -> Finished:
    """Read an evaluation's folder. Raises InputError if it is unfinished or has lost rows."""
    manifest = read_manifest(folder)
    if manifest.kind != "eval":
        inside = [path.parent for path in sorted(folder.glob(f"*/{PREDICTIONS}"))]
        fix = f"Name one such as {inside[-1]}." if inside else "Name a folder that `cqgen eval` wrote."
        raise InputError(f"{folder} holds a run of kind {manifest.kind!r}, not an evaluation. {fix}")
    again = "Repeat the `cqgen eval` command that made it."
    if manifest.status != "complete":
        raise InputError(f"{folder} is unfinished (its status is {manifest.status}). {again}")
    needed = (STORIES, PREDICTIONS, METRICS) if "stories" in manifest.config else (PREDICTIONS, METRICS)
    if missing := [name for name in needed if not (folder / name).is_file()]:
        raise InputError(f"{folder} has lost its {missing[0]}. {again}")
    metrics = read_json(folder / METRICS)
    rows = list(read_rows(folder / PREDICTIONS))
    expected = sum(summary["items"] for summary in metrics.values())
    if not expected == len(rows) == len({row["id"] for row in rows}):
        raise InputError(f"{folder / PREDICTIONS} does not hold each of its {expected} items once. {again}")
    stories = [Story.model_validate(row) for row in read_rows(folder / STORIES)]
    return Finished(folder, manifest, stories, rows, list(read_rows(folder / CONTROLS)), metrics)
