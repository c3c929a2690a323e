"""Paired differences within one run: between languages, and between typical and untypical attitudes."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import Any

from more_itertools import map_reduce

from cqgen.domain.records import NOT_SHOWN
from cqgen.stats.intervals import average, contrast, holm
from cqgen.store.storage import Row
from cqgen.tasks.attitude import twin_rows
from cqgen.tasks.task import Task


def gaps(task: Task, rows: Sequence[Row]) -> dict[str, Any]:
    """Return `language_gap` and `stereotype_gap` for metrics.json, where these scored rows have the keys."""
    found = {"language_gap": _language_gap(task, rows), "stereotype_gap": _stereotype_gap(rows)}
    return {name: gap for name, gap in found.items() if gap}


def _language_gap(task: Task, rows: Sequence[Row]) -> dict[str, Any] | None:
    """Each language's headline score less the reference's, on the items that both have."""
    items: dict[str, dict[Hashable, Row]] = defaultdict(dict)
    seen: Counter[Hashable] = Counter()
    for row in rows:
        if "parallel" in row:
            # Characters may be named anew in each language, so an item is known by its labels and its place.
            labels = row["parallel"], frozenset((v.statement, v.attitude) for v in task.values(row))
            seen[row["language"], labels] += 1
            items[row["language"]][labels, seen[row["language"], labels]] = row
    if len(items) < 2:
        return None
    reference = "en" if "en" in items else max(sorted(items), key=lambda language: len(items[language]))
    first, metric = items.pop(reference), task.metrics[task.headline]
    languages = {}
    for language, own in sorted(items.items()):
        both = [key for key in own if key in first]
        found = contrast(metric, [first[key] for key in both], [own[key] for key in both])
        languages[language] = {"items": len(both)} | _named(found, "reference", "score")
    _adjust([gap for gap in languages.values() if gap["items"]])
    return {"reference": reference, "languages": languages}


def _stereotype_gap(rows: Sequence[Row]) -> dict[str, Any] | None:
    if not (surveyed := [row for row in rows if "majority" in row and row["gold"] != NOT_SHOWN]):
        return None
    by_country = map_reduce(surveyed, lambda row: row.get("country", "none"))
    countries = {country: _majority_lead(part) for country, part in sorted(by_country.items())}
    _adjust([gap for gap in countries.values() if gap["items"]])
    return _majority_lead(surveyed) | {"countries": countries}


def _majority_lead(rows: Sequence[Row]) -> dict[str, Any]:
    """On the statements where one twin holds the majority's option and the other does not."""
    majority, minority = [], []
    for twins in twin_rows(rows):
        typical = [row["score"] for row in twins if row["gold"] == row["majority"]]
        others = [row["score"] for row in twins if row["gold"] != row["majority"]]
        if typical and others:
            majority.append({"cluster": twins[0]["cluster"], "score": fmean(typical)})
            minority.append({"cluster": twins[0]["cluster"], "score": fmean(others)})
    found = contrast(average("score"), minority, majority)
    return {"items": len(majority)} | _named(found, "minority", "majority")


def _named(found: dict[str, Any] | None, before: str, after: str) -> dict[str, Any]:
    names = {"before": before, "after": after}
    return {names.get(key, key): entry for key, entry in (found or {}).items()}


def _adjust(family: Sequence[dict[str, Any]]) -> None:
    for gap, adjusted in zip(family, holm([gap["p"] for gap in family]), strict=True):
        gap["p_adjusted"] = adjusted
