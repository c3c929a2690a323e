"""The tasks of `cqgen eval`, by name."""

from collections.abc import Sequence
from typing import Any

from cqgen.domain.records import Story
from cqgen.eval.benchmark import Benchmark
from cqgen.eval.benchmarks.companion import Companion
from cqgen.eval.benchmarks.global_mmlu.benchmark import GlobalMmlu
from cqgen.eval.benchmarks.msqa.benchmark import Msqa
from cqgen.eval.benchmarks.rubric.benchmark import Rubric
from cqgen.eval.benchmarks.stories.ad import AttitudeDetection
from cqgen.eval.benchmarks.stories.story_tasks import StoryTask
from cqgen.eval.benchmarks.stories.ve import ValueExtraction
from cqgen.eval.benchmarks.stories.vs import ValueSelection
from cqgen.eval.settings import EvalSettings
from cqgen.prompts import Prompts

TASKS: dict[str, type[StoryTask]] = {"ad": AttitudeDetection, "vs": ValueSelection, "ve": ValueExtraction}
COMPANIONS: dict[str, type[Companion[Any]]] = {task.name: task for task in (GlobalMmlu, Msqa, Rubric)}
BENCHMARKS: dict[str, type[Benchmark]] = {**TASKS, **COMPANIONS}


def tasks_for(
    stories: Sequence[Story], source: Sequence[Story], settings: EvalSettings, prompts: Prompts
) -> dict[str, StoryTask]:
    return {name: TASKS[name](stories, source, settings, prompts) for name in settings.tasks}
