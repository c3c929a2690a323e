"""A task's items as training sees them, each with evaluation's own prompt and grader."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from cqgen.domain.records import Mode, Story, Value
from cqgen.store.hashing import digest
from cqgen.store.storage import Row
from cqgen.tasks.story import evidence_of, story_prefix
from cqgen.tasks.task import Task


@dataclass(frozen=True)
class Question:
    task: Task
    row: Row

    @property
    def id(self) -> str:
        return self.row["id"]

    @cached_property
    def story(self) -> Story:
        return self.task.story_shown(self.row)

    @property
    def value(self) -> Value | None:
        """The label that it asks about, or None if it is about a whole story."""
        return self.task.values(self.row)[0] if self.row["statement"] else None

    @property
    def statements(self) -> list[str]:
        """Every statement that training on it shows, distractors included."""
        return self.task.quoted(self.row) or self.task.statements(self.row)

    @property
    def answer(self) -> str:
        """The right reply in `score` and `direct` mode."""
        return self.task.right_reply(self.row)

    @property
    def sound(self) -> bool:
        """Whether no label that the answer rests on has failed a check."""
        # The blind reading is left aside: a set may keep such labels on purpose, as the paper's does.
        checks = (value.checks for value in self.task.values(self.row) if value.checks)
        return not any(False in (one.incorporated, one.consistent, one.implicit) for one in checks)

    def prompt(self, mode: Mode) -> str:
        return story_prefix(self.story, self.task.prompts) + self.task.question(self.row, mode)

    def reward(self, reply: str) -> float:
        return self.task.reward(self.row, reply)

    def excerpted(self) -> Self:
        """Return the same item on only the turns that show its answer."""
        return replace(self, row=self.row | {"excerpt": evidence_of(self.story, self.task.values(self.row))})

    def both_orders(self) -> list[Self]:
        """Return itself, and the same item with its options reversed if its task allows that."""
        turned = self.task.reordered(self.row)
        return [self, replace(self, row=turned)] if turned else [self]


def questions_of(story: Story, tasks: Iterable[Task]) -> list[Question]:
    """Return a story's items, task by task."""
    return [Question(task, row) for task in tasks for row in task.items(story)]


def prompt_hash(prompt: str) -> str:
    """Return the hash that a trace keeps, to prove that its rebuilt prompt is the one its teacher saw."""
    return digest(prompt)[:16]
