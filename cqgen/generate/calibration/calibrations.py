"""Measured error rates, kept by checker so that a set's report can show those of its own."""

from contextlib import closing
from pathlib import Path
from typing import Any

from cqgen.generate.checks.reading import RULES
from cqgen.models.cache import Cache
from cqgen.prompts import Prompts
from cqgen.store.hashing import digest
from cqgen.store.runs import Run
from cqgen.store.storage import read_json

SHIPPED = Path(__file__).with_name("calibrations.json")
"""The default checker's rates: what `cqgen calibrate` gives, under the key that its run records."""


def key(run: Run, prompts: Prompts) -> str:
    """Hash what the rates depend on: the checker's weights, and its prompts or thresholds."""
    models = run.manifest.models
    method = (models["finder"], RULES) if "finder" in models else prompts.fingerprint("check_")
    return digest(models["checker"], method)


def remember(run: Run, prompts: Prompts, rates: dict[str, Any]) -> None:
    """Keep these rates in the user's cache, for later runs with the same checker."""
    with closing(Cache()) as cache:
        cache.put(f"calibration-{key(run, prompts)}", rates)


def recall(run: Run, prompts: Prompts) -> dict[str, Any] | None:
    """Return the user's latest calibration of this run's checker, else the shipped one, else None."""
    wanted = key(run, prompts)
    with closing(Cache()) as cache:
        own = cache.get(f"calibration-{wanted}")
    shipped = read_json(SHIPPED)["calibrations"]
    return own or next((rates for rates in shipped if rates["key"] == wanted), None)
