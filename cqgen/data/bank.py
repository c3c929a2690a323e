"""The built-in value bank."""

from functools import cache
from pathlib import Path

from cqgen.data.files.tables import read_mapping
from cqgen.domain.records import Statement

CATEGORIES = ("political", "social", "religious", "ethical")


def load_bank() -> list[Statement]:
    return list(_statements())


@cache
def _statements() -> tuple[Statement, ...]:
    bank = read_mapping(Path(__file__).with_name("bank.yaml"))
    return tuple(
        Statement.model_validate(
            {"category": category, "merge": (), **bank["scales"][scale]}
            | (entry if isinstance(entry, dict) else {"statement": entry})
        )
        for category, by_scale in bank["statements"].items()
        for scale, entries in by_scale.items()
        for entry in entries
    )
