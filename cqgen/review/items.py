"""A task's items on a set, exactly as `cqgen eval` asks them of a model."""

from collections.abc import Sequence

from more_itertools import map_reduce

from cqgen.console import warn
from cqgen.domain.records import Story
from cqgen.prompts import Prompts
from cqgen.store.storage import Row
from cqgen.tasks import task_class


def items_by_story(name: str, stories: Sequence[Story], seed: int) -> dict[str, list[Row]]:
    """Return the named task's items under their stories' ids. Stories with nothing to ask are left out."""
    task = task_class(name)(stories, {"seed": seed}, Prompts())
    found = map_reduce(task.all_items(), lambda row: row["story"])
    for message in task.notes:
        warn(message)
    return found
