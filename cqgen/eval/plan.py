"""What an evaluation will ask, worked out from its files before any model is opened."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cqgen.data.source_splits import take_split
from cqgen.data.stories import load_stories, take
from cqgen.domain.records import Story
from cqgen.errors import InputError
from cqgen.eval import cautions
from cqgen.eval.benchmarks.companion_settings import CompanionSettings
from cqgen.eval.catalogue import COMPANIONS, tasks_for
from cqgen.eval.controls import story_queries
from cqgen.eval.query import Query
from cqgen.eval.settings import EvalSettings
from cqgen.models import ModelSpec
from cqgen.prompts import Prompts
from cqgen.store.hashing import digest
from cqgen.tasks import TASKS, task_class
from cqgen.tasks.benchmark import Benchmark
from cqgen.tasks.task import Task


@dataclass(frozen=True)
class Plan:
    tasks: Mapping[str, Benchmark]
    queries: dict[str, Query]
    """By id, in item order."""
    inputs: dict[str, str]
    """The hashes that a resumed run must match."""
    judges: dict[str, ModelSpec]
    stories: Sequence[Story]
    notes: list[str]


def plan_for(settings: EvalSettings | CompanionSettings) -> Plan:
    """Read the source and word every query. Raises InputError if there is nothing to ask."""
    return _on_stories(settings) if isinstance(settings, EvalSettings) else _companion(settings)


def _on_stories(settings: EvalSettings) -> Plan:
    source, notes = take_split(load_stories(settings.stories), settings.stories, "test", "validation")
    return plan_on(source, settings, notes)


def plan_on(source: Sequence[Story], settings: EvalSettings, notes: list[str]) -> Plan:
    """Word every query on stories that are already read. The plan's own notes follow `notes`."""
    stories = take(source, settings.limit, settings.seed)
    prompts = Prompts(settings.prompts)
    tasks = tasks_for(stories, source, settings, prompts)
    queries: list[Query] = []
    for task in tasks.values():
        if not (own := list(story_queries(task, settings))):
            raise _nothing_to_ask(task, settings.stories)
        queries += own
    inputs = {
        "stories": digest(list(source)),
        "the story prompt": prompts.fingerprint("story."),
        **{f"the {name} prompts": prompts.fingerprint(f"{name}_") for name in tasks},
        "questions": _digest(queries),
    }
    notes = [*notes, *cautions.before_asking(settings, stories)]
    if settings.translated:
        notes += cautions.untranslated(tasks, [q.row for q in queries if "control" not in q.row])
    return Plan(tasks, _by_id(queries), inputs, settings.judges, stories, notes)


def _companion(settings: CompanionSettings) -> Plan:
    prompts = Prompts(settings.prompts)
    task = COMPANIONS[settings.task](settings, prompts)
    queries = list(task.queries())
    contents = task.inputs() | {"the instructions": sorted({query.prefix for query in queries})}
    inputs = {name: digest(content) for name, content in contents.items()} | {
        f"the {task.name} prompts": prompts.fingerprint(f"{task.name.replace('-', '_')}_"),
        "questions": _digest(queries),
    }
    return Plan({task.name: task}, _by_id(queries), inputs, settings.judges, [], [])


def _digest(queries: Iterable[Query]) -> str:
    """A release that draws other candidates must not add its rows to an earlier one's."""
    return digest([query.question for query in queries if "control" not in query.row])


def _by_id(queries: Iterable[Query]) -> dict[str, Query]:
    found: dict[str, Query] = {}
    for query in queries:
        if found.setdefault(query.row["id"], query) is not query:
            raise InputError(f"the id {query.row['id']!r} is also that of a control. Rename that item.")
    return found


def _nothing_to_ask(task: Task, source: str) -> InputError:
    fix = "Give other stories."
    if task.has_labels and any(one.held for story in task.stories.values() for one in story.candidates):
        others = " or ".join(f"--task {name}" for name in TASKS if not task_class(name).has_labels)
        fix = f"Its values have no options to choose from; use {others}."
    return InputError(f"{source} has no labelled value that task {task.name} can ask about. {fix}")
