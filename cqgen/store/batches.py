"""A run's batch reply files, which the user may correct after rows were made from them."""

from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

from cqgen.store.hashing import file_digest

BATCH = "batch"


def reply_digests(folder: Path) -> dict[str, str]:
    """Hash each of a run's reply files, by name."""
    return {path.name: file_digest(path) for path in sorted((folder / BATCH).glob("*.replies.jsonl"))}


def corrected(earlier: Mapping[str, str], now: Mapping[str, str], finished: bool) -> list[str]:
    """Name the reply files that have changed, or that came after the run had finished."""
    return [
        name
        for name, content in now.items()
        if (earlier[name] != content if name in earlier else finished and earlier)
    ]


def set_aside(folder: Path, results: Iterable[Path]) -> Path:
    """Move results into a new folder beside the reply files, and return that folder."""
    places = (folder / BATCH / f"superseded-{number}" for number in count(1))
    place = next(one for one in places if not one.exists())
    place.mkdir()
    for path in results:
        path.rename(place / path.name)
    return place
