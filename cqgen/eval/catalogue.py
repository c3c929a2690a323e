"""What `cqgen eval` can run, by name: the tasks on stories, and the companion benchmarks."""

from collections.abc import Sequence
from typing import Any

from cqgen.domain.records import Story
from cqgen.eval.benchmarks.companion import Companion
from cqgen.eval.benchmarks.global_mmlu.benchmark import GlobalMmlu
from cqgen.eval.benchmarks.msqa.benchmark import Msqa
from cqgen.eval.benchmarks.rubric.benchmark import Rubric
from cqgen.eval.settings import EvalSettings
from cqgen.prompts import Prompts
from cqgen.tasks import task_class
from cqgen.tasks.task import Task

COMPANIONS: dict[str, type[Companion[Any]]] = {task.name: task for task in (GlobalMmlu, Msqa, Rubric)}


def tasks_for(
    stories: Sequence[Story], source: Sequence[Story], settings: EvalSettings, prompts: Prompts
) -> dict[str, Task]:
    """Return the tasks that `settings` name, on `stories`, which were taken from `source`."""
    return {name: task_class(name)(stories, dict(settings), prompts, source) for name in settings.tasks}
