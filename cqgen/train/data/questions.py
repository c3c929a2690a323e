"""The items that can be learnt from, each with evaluation's own prompt and grader."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from cqgen.domain.records import Mode, Story, Value
from cqgen.prompts import Prompts
from cqgen.store.hashing import digest
from cqgen.tasks import attitude, selection
from cqgen.tasks.distractors import Distractors, Pool
from cqgen.tasks.story import evidence_of, excerpt, story_prefix
from cqgen.train.settings import TrainedTask

TEMPLATES = ("story.", "ad_question", "vs_question")
_SEEDS = 32


@dataclass(frozen=True)
class Question:
    item: attitude.Item | selection.Item

    @property
    def id(self) -> str:
        return self.item.id

    @property
    def story(self) -> Story:
        return self.item.story

    @property
    def task(self) -> TrainedTask:
        return "ad" if isinstance(self.item, attitude.Item) else "vs"

    @property
    def statements(self) -> list[str]:
        if isinstance(self.item, attitude.Item):
            return [self.item.value.statement]
        return [candidate.statement for candidate in self.item.candidates]

    @property
    def answer(self) -> str:
        """The right reply in `score` and `direct` mode."""
        if isinstance(self.item, attitude.Item):
            return self.item.gold_label
        return selection.answer_text(self.item)

    @property
    def sound(self) -> bool:
        """Whether no label that the answer rests on has failed a check."""
        if isinstance(self.item, attitude.Item):
            return not _failed(self.item.value)
        return not any(_failed(v) for v in self.story.values if v.speaker in (None, self.item.speaker))

    def prompt(self, mode: Mode, prompts: Prompts) -> str:
        if isinstance(self.item, attitude.Item):
            return story_prefix(self.story, prompts) + attitude.question(self.item, mode, prompts)
        return story_prefix(self.story, prompts) + selection.question(self.item, mode, prompts)

    def reward(self, reply: str) -> float:
        if isinstance(self.item, attitude.Item):
            return attitude.reward(self.item, reply)
        return selection.reward(self.item, reply)

    def parses(self, reply: str) -> bool:
        if isinstance(self.item, attitude.Item):
            return attitude.read(self.item, reply) is not None
        return selection.read(self.item, reply) is not None

    def excerpted(self) -> Self:
        """The same item, on only the turns that show its answer."""
        if isinstance(self.item, attitude.Item):
            values = [self.item.value]
        else:
            values = [value for value in self.story.values if value.speaker in (None, self.item.speaker)]
        story = excerpt(self.story, evidence_of(self.story, values))
        return replace(self, item=replace(self.item, story=story))

    def both_orders(self) -> list[Self]:
        """Itself, and for AD the same item as another seed would letter it."""
        if isinstance(self.item, attitude.Item) and not self.item.words:
            # Seeds are tried, since options that carry letters of their own are shown one way only.
            for seed in range(_SEEDS):
                other = next(item for item in attitude.items(self.story, seed) if item.id == self.id)
                if other.shown != self.item.shown:
                    return [self, replace(self, item=other)]
        return [self]


def questions_of(
    story: Story,
    tasks: Iterable[str],
    pool: Pool,
    seed: int,
    word_labels: bool = False,
    distractors: Distractors = "matched",
) -> list[Question]:
    found: list[Question] = []
    for task in tasks:
        items = (
            attitude.items(story, seed, word_labels)
            if task == "ad"
            else selection.items(story, pool, seed, distractors)
        )
        found += map(Question, items)
    return found


def prompt_hash(prompt: str) -> str:
    """Kept with a trace, to prove later that the prompt rebuilt for it is the one that the teacher saw."""
    return digest(prompt)[:16]


def _failed(value: Value) -> bool:
    """The blind reading is left aside: a set may keep such labels on purpose, as the paper's does."""
    checks = value.checks
    return checks is not None and False in (checks.incorporated, checks.consistent, checks.implicit)
