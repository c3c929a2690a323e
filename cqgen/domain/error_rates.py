"""A checker's error rates, under the names that reports and data cards give them."""

from collections.abc import Mapping
from typing import Any


def named_rates(calibration: Mapping[str, Any]) -> dict[str, Any]:
    """Each rate that a calibration holds. One that could not be measured is None."""
    rates = {f"caught: {kind}": rate for kind, rate in calibration["catch"].items()}
    rates["false alarms"] = calibration["false_alarm"]
    rates["balanced accuracy"] = calibration["balanced_accuracy"]
    for key, name in (("blind", "blind reading"), ("with_blind", "all four checks")):
        if part := calibration.get(key):
            rates |= {f"{name}, caught: {kind}": rate for kind, rate in part["catch"].items()}
            rates[f"{name}, false alarms"] = part["false_alarm"]
    return rates
