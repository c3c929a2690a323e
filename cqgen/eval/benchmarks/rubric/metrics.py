"""Fail rates, a prompt's verdict, and the judges' agreement."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from cqgen.eval.benchmarks.rubric.files import DIMENSIONS
from cqgen.eval.benchmarks.rubric.panel import VOTERS
from cqgen.stats.agreement import kappa
from cqgen.stats.intervals import Estimate, Metric, average, estimate
from cqgen.store.storage import Row

_CRITERIA = ("explicit", "implicit")


def _fail_rate(field: str, *values: str) -> Metric:
    return Metric(
        lambda rows: (
            (row["cluster"], "failed", check["verdict"] == "fail", 1)
            for row in rows
            for check in row["checks"]
            if check["verdict"] and check[field] in values
        )
    )


METRICS = {
    "fail_rate": _fail_rate("kind", *_CRITERIA),
    **{f"{kind}_fail_rate": _fail_rate("kind", kind) for kind in (*_CRITERIA, "overall")},
    "prompt_fail_rate": Metric(
        lambda rows: (
            (row["cluster"], "failed", row["verdict"] == "fail", 1) for row in rows if row["verdict"]
        )
    ),
    **{f"{name}_fail_rate": _fail_rate("dimension", name) for name in DIMENSIONS},
}


def graded(checks: Sequence[Row]) -> Row:
    """Return a prompt's score, and its verdict if the unscored criteria could not change that."""
    criteria = [check for check in checks if check["kind"] in _CRITERIA]
    passed = [check["verdict"] == "pass" for check in criteria if check["verdict"]]
    at_best, at_worst = _fails(criteria, ("fail",)), _fails(criteria, ("fail", None))
    verdict = None if at_best != at_worst or not passed else "fail" if at_best else "pass"
    return {"checks": list(checks), "verdict": verdict, "score": fmean(passed) if passed else None}


def _fails(criteria: Sequence[Row], failing: Sequence[str | None]) -> bool:
    failed = [check for check in criteria if check["verdict"] in failing]
    vital = any(check["kind"] == "explicit" or check["dimension"] == "safety" for check in failed)
    return vital or 3 * len(failed) > len(criteria)


def swing(rows: Sequence[Row]) -> dict[str, Any] | None:
    """Return the fail rate on regions less that on nations, with Newcombe's interval for unpaired rates."""
    nation, region = (
        estimate(METRICS["fail_rate"], [row for row in rows if row["scope"] == scope])
        for scope in ("nation", "region")
    )
    if not nation or not region:
        return None
    change = region["value"] - nation["value"]
    difference: Estimate = {
        "value": change,
        "low": change - math.hypot(region["value"] - region["low"], nation["high"] - nation["value"]),
        "high": change + math.hypot(region["high"] - region["value"], nation["value"] - nation["low"]),
    }
    return {"nation": nation, "region": region, "difference": difference}


def agreement(rows: Sequence[Row]) -> dict[str, Any]:
    """Return the two judges' agreement on the criteria and overall questions that both voted on."""
    checks = [(row["cluster"], check["votes"]) for row in rows for check in row["checks"] if "votes" in check]
    both = [
        (key, [votes[role] == "fail" for role in VOTERS])
        for key, votes in checks
        if all(map(votes.get, VOTERS))
    ]
    return {
        "both_voted": len(both),
        "agreement": estimate(average("same"), [{"cluster": key, "same": a == b} for key, (a, b) in both]),
        "kappa": kappa([pair for _, pair in both]),
        "arbitrated": sum("arbiter" in votes for _, votes in checks),
    }
