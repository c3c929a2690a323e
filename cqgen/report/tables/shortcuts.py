"""The tables of a set's audit: its shortcuts and its variety."""

from collections.abc import Iterator, Mapping
from typing import Any

from cqgen.report.document import Cell, Table, score

_SHORTCUTS = {
    "no_story": "no story: the statement's words",
    "whole_story": "bag of words, whole story",
    "evidence": "bag of words, evidence turns",
    "best_turn": "the single best evidence turn",
    "hedges": "hedges in the evidence turns",
}
_VARIETY = {
    "evidence_apart": "labels with evidence five or more turns apart",
    "not_shown": "labels that are not shown",
    "evidence_turns": "turns that are evidence",
    "twins_alike": "attitudes that twins share",
    "scenes": "distinct scenes",
    "names": "distinct names",
    "relation_word": "commonest relation word",
    "relation_share": "English stories with that word",
}


def tables(audit: Mapping[str, Any]) -> Iterator[Table]:
    """Yield the tables of what `stats.shortcuts.audit` returned."""
    if "too_small" not in audit:
        yield Table(
            "Shortcuts",
            ["shortcut", "labels", "accuracy", "commonest option", "gain [95% interval]"],
            [[name, *_cells(audit["accuracy"][key])] for key, name in _SHORTCUTS.items()],
            "Each is trained on other pairs, and understands nothing: a gain above 0 can be had without "
            "reading. The commonest option is picked with the labels in hand, so it runs a little high. "
            "A dash means that too few labels suit the shortcut.",
        )
    variety = audit["variety"]
    yield Table(
        "Variety",
        ["figure", "value"],
        [[name, variety[key]] for key, name in _VARIETY.items()],
        f"Of {variety['stories']:,} stories and {variety['labels']:,} labels. Fractions are shares.",
    )


def _cells(found: Mapping[str, Any] | None) -> list[Cell]:
    if not found:
        return [None] * 4
    gain = score(found["difference"], signed=True)
    return [found["labels"], found["score"]["value"], found["commonest"]["value"], gain]
