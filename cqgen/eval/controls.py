"""A task's queries: each item on its own story and, as controls, on no story, a wrong one, or reversed."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache

from cqgen.domain.records import Story
from cqgen.domain.text import statement_key
from cqgen.eval.query import Query, control_row
from cqgen.eval.settings import EvalSettings
from cqgen.store.hashing import rng_for
from cqgen.store.storage import Row
from cqgen.tasks.story import evidence_of, story_prefix
from cqgen.tasks.task import Task

_RANK_ALL_UP_TO = 1000
"""Stories. In a larger set each pair ranks a sample, so that planning stays linear."""
_SAMPLE = 100


def story_queries(task: Task, settings: EvalSettings) -> Iterator[Query]:
    """Yield the query of each of the task's items, followed by those of the controls that are wanted."""
    mode = settings.chosen_mode
    limit = settings.max_tokens or task.tokens[mode == "reason"]
    prefix = cache(lambda name: story_prefix(task.stories[name] if name else None, task.prompts))
    for row in _with_controls(task, settings):
        # Twins and controls mostly repeat a question, which is then held once.
        question = sys.intern(task.question(row, mode))
        labels = task.labels(row) if mode == "score" else ()
        if row.get("control") == "no_story":
            yield Query(row, prefix(None), question, limit, labels)
        elif settings.excerpts:
            row = row | {"excerpt": _evidence(task, row)}
            # Excerpts share only the chat template's opening, so all go to the model as one group.
            yield Query(row, "", story_prefix(task.story_shown(row), task.prompts) + question, limit, labels)
        else:
            yield Query(row, prefix(task.story_shown(row).id), question, limit, labels)


def _with_controls(task: Task, settings: EvalSettings) -> Iterator[Row]:
    wrong_stories = WrongStories(task.stories, settings.seed) if settings.controls else None
    for row in task.all_items():
        yield row
        if wrong_stories:
            yield control_row(row, "no_story")
            if wrong := wrong_stories.pick(task.stories[row["story"]], task.statements(row)):
                yield control_row(row, "wrong_story") | {"donor": wrong}
        if settings.every_order and (turned := task.reordered(row, always=True)):
            yield control_row(turned, "reversed")


def _evidence(task: Task, row: Row) -> list[int]:
    """The turns of a row's excerpt. A wrong story's are alike: one value's, or all of the stand-in's."""
    story, speaker = task.story_shown(row), task.speaker_shown(row)
    theirs = [value for value in story.values if value.speaker in (None, speaker)] or story.values
    if row["statement"] is None or not theirs:
        return evidence_of(story, theirs if speaker else story.values)
    (value,) = task.values(row)
    if "donor" in row:
        value = theirs[task.stories[row["story"]].values.index(value) % len(theirs)]
    return evidence_of(story, [value])


class WrongStories:
    """Chooses the story that the wrong-story control shows. A row names it as its `donor`."""

    def __init__(self, stories: Mapping[str, Story], seed: int) -> None:
        self._stories = stories
        self._seed = seed
        self._names = sorted(stories)
        self._topics = {name: _topics(stories[name]) for name in self._names}
        self._cluster_topics: dict[str, set[str]] = defaultdict(set)
        self._in_language: dict[str, list[str]] = defaultdict(list)
        for name in self._names:
            self._cluster_topics[stories[name].cluster] |= self._topics[name]
            self._in_language[stories[name].language].append(name)
        self._ranked = lru_cache(1)(self._rank)
        self._silent_on = cache(lambda asked: [n for n in self._names if asked.isdisjoint(self._topics[n])])

    def pick(self, story: Story, statements: Iterable[str]) -> str | None:
        """Return the id of a story of another pair that says nothing on `statements`, if the set has one."""
        asked = {statement_key(statement) for statement in statements}
        asked |= {f"wvs:{v.wvs}" for v in story.values if v.wvs and statement_key(v.statement) in asked}
        for name in self._ranked(story.cluster, story.language):
            if asked.isdisjoint(self._topics[name]):
                return name
        # A sample may miss the few stories that would do.
        others = [n for n in self._silent_on(frozenset(asked)) if self._stories[n].cluster != story.cluster]
        return min(others, key=lambda name: self._stories[name].language != story.language, default=None)

    def _rank(self, cluster: str, language: str) -> list[str]:
        """The same order for both twins. A story unrelated to the whole pair can serve all its items."""
        rng, own = rng_for("wrong story", self._seed, cluster), self._cluster_topics[cluster]
        names = self._names
        if len(names) > _RANK_ALL_UP_TO:
            names = rng.sample(self._in_language[language], min(_SAMPLE, len(self._in_language[language])))
        others = [name for name in names if self._stories[name].cluster != cluster]
        rng.shuffle(others)
        return sorted(
            others, key=lambda n: (self._stories[n].language != language, not own.isdisjoint(self._topics[n]))
        )


def _topics(story: Story) -> set[str]:
    # A dropped value failed its checks, but may still be in the text.
    values = (*story.values, *story.dropped)
    topics = {statement_key(value.statement) for value in values}
    topics |= {statement_key(candidate.statement) for candidate in story.candidates if candidate.held}
    return topics | {f"wvs:{value.wvs}" for value in values if value.wvs}
