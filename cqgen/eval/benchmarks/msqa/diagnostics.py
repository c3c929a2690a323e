"""MSQA's three diagnostics: calibration, best-of-N and worst-of-N, and retrieval."""

import re
import unicodedata
from collections.abc import Sequence
from math import comb
from statistics import fmean
from typing import Any

from more_itertools import map_reduce

from cqgen.eval.metrics import sliced
from cqgen.stats.intervals import average, contrast, estimate
from cqgen.store.storage import Row
from cqgen.tasks.benchmark import scored

_BINS = 10
_CONFIDENCE = re.compile(r"[*_]*\bconfidence[*_ ]*[:：](.*)", re.IGNORECASE | re.ASCII)
_NUMBER = re.compile(r"(\d{1,3}(?:\.\d+)?) ?(%|/ ?100)?")


def split_confidence(reply: str) -> tuple[str, float | None]:
    """Return the reply without its confidence, and that as a share, or None if absent or unclear."""
    stated = {unicodedata.normalize("NFKC", text).strip("*_.。 ") for text in _CONFIDENCE.findall(reply)}
    answer = _CONFIDENCE.sub("", reply).strip()
    number = _NUMBER.fullmatch(stated.pop()) if len(stated) == 1 else None
    if not number or (percent := float(number[1])) > 100:
        return answer, None
    # A bare 0.9 is more likely a share than a percentage, but it was not asked for.
    unclear = "." in number[1] and 0 < percent <= 1 and not number[2]
    return answer, None if unclear else percent / 100


def calibration(rows: Sequence[Row]) -> dict[str, Any]:
    """Return the expected calibration error over ten bins. Each has its lower edge, the last also 100."""
    judged = scored(rows)
    stated = [row for row in judged if row["confidence"] is not None]
    groups = map_reduce(stated, lambda row: min(int(row["confidence"] * _BINS + 1e-9), _BINS - 1))
    bins: list[Row] = [
        {
            "from": number / _BINS,
            "items": len(part),
            "confidence": fmean(row["confidence"] for row in part),
            "accuracy": estimate(average("score"), part),
        }
        for number, part in sorted(groups.items())
    ]
    gaps = sum(one["items"] * abs(one["accuracy"]["value"] - one["confidence"]) for one in bins)
    return {
        "items": len(stated),
        "no_confidence": len(judged) - len(stated),
        "unscored": len(rows) - len(judged),
        "ece": gaps / len(stated) if stated else None,
        "bins": bins,
    }


def best_and_worst(samples: Sequence[Row]) -> dict[str, Any]:
    """Return the chance that any, and that all, of N replies are right, over every choice of N samples."""
    asked = sliced(samples, "item")
    whole = [part for part in asked.values() if len(scored(part)) == len(part)]
    drawn = max(map(len, asked.values()))
    curve = []
    for n in sorted({n for n in (1, 2, 4, 8, 16, drawn) if n <= drawn}):
        rows = []
        for part in whole:
            right, ways = sum(row["score"] == 1 for row in part), comb(drawn, n)
            chances = {"best": 1 - comb(drawn - right, n) / ways, "worst": comb(right, n) / ways}
            rows.append({"cluster": part[0]["cluster"]} | chances)
        curve.append({"n": n} | {name: estimate(average(name), rows) for name in ("best", "worst")})
    return {"items": len(whole), "unscored": len(asked) - len(whole), "curve": curve}


def retrieval(rows: Sequence[Row], helped: Sequence[Row]) -> dict[str, Any]:
    """Compare CO without and with passages, on the questions that have a verdict both times."""
    by_item = {row["item"]: row for row in scored(helped)}
    bare = [row for row in rows if row["id"] in by_item]
    return {
        "items": len(bare),
        "unscored": len(helped) - len(bare),
        "no_passage": sum(not row["passages"] for row in helped),
        "co": contrast(average("score"), bare, [by_item[row["id"]] for row in bare]),
    }
