"""The AD and VS items of a set, exactly as `cqgen eval` asks them of a model."""

from collections.abc import Sequence

from cqgen.console import warn
from cqgen.domain.records import Story
from cqgen.eval.catalogue import tasks_for
from cqgen.eval.settings import EvalSettings
from cqgen.prompts import Prompts
from cqgen.store.storage import Row


def items_by_story(task: str, stories: Sequence[Story], seed: int) -> dict[str, list[Row]]:
    """Stories with nothing to ask are left out."""
    # Settings must name a model, though none is opened.
    settings = EvalSettings.parse({"stories": "", "model": "batch:people", "tasks": task, "seed": seed})
    benchmark = tasks_for(stories, stories, settings, Prompts())[task]
    found: dict[str, list[Row]] = {}
    for ask in benchmark.asks():
        found.setdefault(ask.row["story"], []).append(ask.row)
    for message in benchmark.notes:
        warn(message)
    return found
