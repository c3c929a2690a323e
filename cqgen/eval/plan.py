"""What an evaluation will ask, worked out from its files before any model is opened."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cqgen.data.source_splits import take_split
from cqgen.data.stories import spool_stories, take
from cqgen.domain.records import Story
from cqgen.errors import InputError
from cqgen.eval import cautions
from cqgen.eval.asks import Asks
from cqgen.eval.benchmark import Ask, Benchmark
from cqgen.eval.benchmarks.companion_settings import CompanionSettings
from cqgen.eval.catalogue import COMPANIONS, tasks_for
from cqgen.eval.settings import EvalSettings
from cqgen.models import ModelSpec
from cqgen.prompts import Prompts
from cqgen.store.hashing import digest, list_digest


@dataclass(frozen=True)
class Plan:
    tasks: Mapping[str, Benchmark]
    asks: Asks
    inputs: dict[str, str]
    """The hashes that a resumed run must match."""
    judges: dict[str, ModelSpec]
    stories: Sequence[Story]
    notes: list[str]


def plan_for(settings: EvalSettings | CompanionSettings) -> Plan:
    return _on_stories(settings) if isinstance(settings, EvalSettings) else _companion(settings)


def _on_stories(settings: EvalSettings) -> Plan:
    source, notes = take_split(spool_stories(settings.stories), settings.stories, "test", "validation")
    stories = take(source, settings.limit, settings.seed) if settings.limit else source
    prompts = Prompts(settings.prompts)
    tasks = tasks_for(stories, source, settings, prompts)
    asks = Asks(
        (ask for task in tasks.values() for ask in _asks(task, settings.stories, stories)), spooled=True
    )
    inputs = {
        "stories": list_digest(source),
        "the story prompt": prompts.fingerprint("story."),
        **{f"the {name} prompts": prompts.fingerprint(f"{name}_") for name in tasks},
        "questions": asks.questions,
    }
    judges = {"judge": settings.judge} if settings.judge and "ve" in settings.tasks else {}
    return Plan(tasks, asks, inputs, judges, stories, [*notes, *cautions.before_asking(settings, stories)])


def _companion(settings: CompanionSettings) -> Plan:
    prompts = Prompts(settings.prompts)
    task = COMPANIONS[settings.task](settings, prompts)
    asks = Asks(task.asks(), spooled=False)
    contents: dict[str, Any] = task.inputs() | {"the instructions": sorted(asks.prefixes)}
    inputs = {name: digest(content) for name, content in contents.items()} | {
        f"the {task.name} prompts": prompts.fingerprint(f"{task.name.replace('-', '_')}_"),
        "questions": asks.questions,
    }
    return Plan({task.name: task}, asks, inputs, settings.judges, [], [])


def _asks(task: Benchmark, source: str, stories: Sequence[Story]) -> Iterator[Ask]:
    asks = task.asks()
    if first := next(asks, None):
        yield first
        yield from asks
        return
    fix = "Give other stories."
    if task.name == "ad" and any(candidate.held for story in stories for candidate in story.candidates):
        fix = "Its values have no options to choose from; use --task vs or --task ve."
    raise InputError(f"{source} has no labelled value that task {task.name} can ask about. {fix}")
