"""What a trainer learns from: the usable questions of several sources, story by story."""

from collections import Counter
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from cqgen.data.source_splits import take_split
from cqgen.data.stories import STARTER, load_stories, load_traces, story_file, take
from cqgen.domain.records import Mode, Split, Story
from cqgen.errors import InputError
from cqgen.prompts import Prompts
from cqgen.store.hashing import digest
from cqgen.store.runs import MANIFEST, read_manifest
from cqgen.tasks import task_class, trainable
from cqgen.tasks.task import Task
from cqgen.train.data.questions import Question, prompt_hash, questions_of
from cqgen.train.settings import GrpoSettings, SftSettings

_LEFT_OUT = {
    "failed_checks": "items rest on a value that failed a check",
    "stale_traces": "traces answer a prompt that their story and these templates no longer give",
    "wrong_traces": "traces do not end in the labelled answer",
}


@dataclass(frozen=True)
class Example:
    question: Question
    prompt: str
    reply: str


@dataclass
class Corpus:
    stories: list[list[Example]] = field(default_factory=list)
    """Each story's examples. Ids may repeat across sources, so nothing is keyed by them."""
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def digest(self) -> str:
        return digest([[(example.prompt, example.reply) for example in story] for story in self.stories])

    def counts(self) -> dict[str, int]:
        return {reason: self.left_out[reason] for reason in _LEFT_OUT}


MakeCorpus = Callable[[str, Sequence[Story], Set[str]], Corpus]
"""Takes a source, the stories to use, and the ids of its stories in other splits."""


def answers(tasks: Sequence[str], mode: Mode, settings: SftSettings | GrpoSettings) -> MakeCorpus:
    """Return a function for `gather` that pairs each item with its bare answer."""
    prompts = Prompts(settings.prompts)

    def read(source: str, stories: Sequence[Story], elsewhere: Set[str]) -> Corpus:
        corpus = Corpus()
        own = [task_class(name)(stories, dict(settings), prompts) for name in tasks]
        for story in stories:
            every = questions_of(story, own)
            sound = [question for question in every if question.sound]
            corpus.left_out["failed_checks"] += len(every) - len(sound)
            sound = [question.excerpted() for question in sound] if settings.excerpts else sound
            if asked := [q for one in sound for q in (one.both_orders() if settings.both_orders else [one])]:
                corpus.stories.append([Example(q, q.prompt(mode), q.answer) for q in asked])
        return corpus

    return read


def traces(tasks: Sequence[str], prompts: Prompts, with_answers: bool = False) -> MakeCorpus:
    """Return a function for `gather` that pairs each trace with the prompt that its teacher saw."""

    def read(source: str, stories: Sequence[Story], elsewhere: Set[str]) -> Corpus:
        corpus = Corpus()
        if not has_traces(source):
            corpus.notes.append(f"{source} has no traces: run `cqgen distill`, or train with --answers-only.")
            return corpus

        @cache
        def task_with(name: str, **settings: Any) -> Task:
            # Distractors were drawn from the whole split, whatever subset is trained on.
            return task_class(name)(stories, settings, prompts)

        found: dict[str, list[Example]] = {story.id: [] for story in stories}
        for trace in load_traces(source):
            if trace.task not in trainable():
                raise InputError(
                    f"{source}: trace {trace.id!r} has the task {trace.task!r}. "
                    f"Write one of {', '.join(trainable())}."
                )
            if trace.task not in tasks or trace.story in elsewhere:
                continue
            traced = task_class(trace.task).traced_settings
            settings = {name: getattr(trace, name, unset) for name, unset in traced.items()}
            task = task_with(trace.task, seed=trace.seed, **settings)
            items = questions_of(task.stories[trace.story], [task]) if trace.story in found else []
            question = next((item for item in items if item.id == trace.id), None)
            prompt = question.prompt("reason") if question else ""
            if question is None or getattr(trace, "prompt_hash", None) not in (None, prompt_hash(prompt)):
                corpus.left_out["stale_traces"] += 1
            elif not question.sound:
                corpus.left_out["failed_checks"] += 1
            elif question.reward(trace.reply) < 1:
                corpus.left_out["wrong_traces"] += 1
            else:
                found[trace.story].append(Example(question, prompt, trace.reply))
                if with_answers:
                    found[trace.story].append(Example(question, question.prompt("score"), question.answer))
        corpus.stories = [examples for examples in found.values() if examples]
        return corpus

    return read


def gather(
    sources: Sequence[str], read: MakeCorpus, limit: int | None, seed: int, split: Split = "train"
) -> Corpus:
    """Join the sources, taking only `split` from one that holds several.

    A limit is shared evenly, and what a small source leaves goes to the others.
    """
    joined = Corpus()
    parts = []
    for source in sources:
        path = story_file(source)
        part = Corpus() if path and not path.stat().st_size else _read_split(source, read, split)
        joined.left_out += part.left_out
        joined.notes += _unfinished(source) + part.notes
        joined.notes += [
            f"{source}: {count} {_LEFT_OUT[reason]}, and are left out."
            for reason, count in part.left_out.items()
            if count
        ]
        if part.stories:
            parts.append(part.stories)
        elif not part.notes:
            joined.notes.append(f"{source} has no usable rows.")
    if not parts:
        raise InputError(f"there is nothing to train on. {' '.join(joined.notes)}")
    for done, stories in enumerate(sorted(parts, key=len)):
        if limit is not None:
            share = -(-limit // (len(parts) - done))
            chosen = take([story_of(examples) for examples in stories], share, seed) if share > 0 else []
            ids = {story.id for story in chosen}
            stories[:] = [examples for examples in stories if story_of(examples).id in ids]
            limit -= len(stories)
    joined.stories = [examples for stories in parts for examples in stories]
    return joined


def _read_split(source: str, read: MakeCorpus, split: Split) -> Corpus:
    every = load_stories(source)
    stories, notes = take_split(every, source, split)
    corpus = read(source, stories, {story.id for story in every} - {story.id for story in stories})
    corpus.notes[:0] = notes
    return corpus


def story_of(examples: Sequence[Example]) -> Story:
    return examples[0].question.story


def has_traces(source: str) -> bool:
    stories = story_file(source)
    starter = stories is not None and stories.parent == STARTER
    path = STARTER / f"{stories.stem}.traces.jsonl" if stories and starter else Path(source) / "traces.jsonl"
    return path.expanduser().is_file() and path.expanduser().stat().st_size > 0


def _unfinished(source: str) -> list[str]:
    path = story_file(source)
    if path and path.name == "stories.jsonl" and (path.parent / MANIFEST).is_file():
        status = read_manifest(path.parent).status
        if status != "complete":
            return [f"The run {source} is {status}; only its finished rows are used."]
    return []
