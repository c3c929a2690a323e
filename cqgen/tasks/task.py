"""What a task on stories must say. Evaluation, distillation, training and review all go through this class.

A subclass writes `items`, `question`, `parse` and `score`, and `right_reply` if it is to be trained on.
tests/tasks/toy_task.py is a whole example.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Protocol

from cqgen.domain.records import Mode, Statement, Story, Value
from cqgen.prompts import Prompts
from cqgen.stats.intervals import average, harmonic_mean
from cqgen.store.storage import Row
from cqgen.tasks.benchmark import Benchmark, status_of
from cqgen.tasks.story import excerpt, stand_in

SET_METRICS = {
    # As in the paper: the harmonic mean of the two means, not the mean of each story's F1.
    "f1": average("precision", "recall", combine=harmonic_mean),
    "precision": average("precision"),
    "recall": average("recall"),
}


class Reads(Protocol):
    """`cqgen.reader.reader.Reader`, which lies above this layer."""

    def read(
        self,
        asked: Sequence[tuple[Story, Statement, str | None]],
        *,
        whole: bool = ...,
        topic: bool = ...,
        not_shown: bool = ...,
    ) -> list[tuple[tuple[int, ...], dict[str, float] | None]]: ...


class Task(Benchmark):
    slices: ClassVar[tuple[str, ...]] = ("category", "regime", "language")
    identity: ClassVar[tuple[str, ...]] = ("story", "cluster", "speaker", "gold")
    tokens: ClassVar[tuple[int, int]] = (64, 1024)
    """Evaluation's default limits on a reply: for an answer alone, and for reasoning."""
    rollout_tokens: ClassVar[int] = 16
    """GRPO's default limit on an answer alone."""
    has_labels: ClassVar[bool] = False
    """Whether it has `labels`. Without them, mode `score` asks as `direct` does."""
    has_reader: ClassVar[bool] = False
    """Whether it has `by_reader`."""
    traced_settings: ClassVar[Mapping[str, Any]] = {}
    """The settings that a trace records, each with its value for a trace that does not."""
    review_instruction: ClassVar[str] = ""
    """What a review sheet tells people. Set it where rows have `options` and `shown`, or `candidates`."""

    def __init__(
        self,
        stories: Sequence[Story],
        settings: Mapping[str, Any],
        prompts: Prompts,
        source: Sequence[Story] = (),
    ) -> None:
        """`settings` are the command's, with at least `seed`. `source` is the set that `stories` are from."""
        self.stories = {story.id: story for story in stories}
        self.source = source or stories
        self.settings = settings
        self.prompts = prompts
        self.notes = []

    @abstractmethod
    def items(self, story: Story) -> list[Row]:
        """Return a story's items: each a `row` with `gold`, and a `statement` if it is about one value."""

    @abstractmethod
    def question(self, row: Row, mode: Mode) -> str:
        """Return the part of the prompt that follows the story."""

    @abstractmethod
    def parse(self, row: Row, reply: str | None) -> Any:
        """Return the answer that a reply gives, as JSON, or None where that is unclear."""

    @abstractmethod
    def score(self, row: Row, answer: Any) -> Row:
        """Return what an answer, or None, earns: `score`, and whatever else the metrics read."""

    def right_reply(self, row: Row) -> str:
        """Return the reply that training teaches in modes `score` and `direct`."""
        raise NotImplementedError(f"task {self.name} has no right_reply, so it cannot be trained on")

    def reward(self, row: Row, reply: str | None) -> float:
        """Return a reply's reward, from 0 to 1. Distillation keeps only replies that earn 1."""
        return float(self.score(row, self.parse(row, reply))["score"])

    def grade(self, row: Row) -> Row:
        answer = self.parse(row, row["reply"])
        status = status_of(row, answer)
        answer = answer if status == "ok" else None
        scores = self.score(row, answer)
        scores = dict.fromkeys(scores) if status == "too_long" else scores
        return row | {"answer": answer, "status": status} | scores

    def all_items(self) -> Iterable[Row]:
        """Return the items that evaluation and review ask, and add to `notes` what is amiss with them."""
        return [row for story in self.stories.values() for row in self.items(story)]

    def labels(self, row: Row) -> tuple[str, ...]:
        """Return the one-token replies whose `logprobs` mode `score` compares. `grade` gets those."""
        return ()

    def reordered(self, row: Row, always: bool = False) -> Row | None:
        """Return the item with its options the other way round, if another seed might show it so.

        With `always`, any item that has options is turned.
        """
        return None

    def by_reader(self, rows: Sequence[Row], reader: Reads) -> Iterator[Row]:
        """Return each row with the reader's findings in place of a reply."""
        raise NotImplementedError

    def statements(self, row: Row) -> list[str]:
        """Return the statements that an item asks about. A wrong story must hold none of them."""
        return [value.statement for value in self.values(row)]

    def quoted(self, row: Row) -> list[str]:
        """Return the statements that an item's question shows, distractors included."""
        return [row["statement"]] if row["statement"] else []

    def hashes(self, rows: Sequence[Row]) -> dict[str, str]:
        """Return hashes of what was drawn for these items, which a resumed distillation must match."""
        return {}

    def row(self, story: Story, number: int, speaker: str | None) -> Row:
        """Return the keys that all items have, for a story's item of that number."""
        individual = any(value.speaker for value in story.values)
        return {
            "id": f"{story.id}/{self.name}/{number}",
            "task": self.name,
            "story": story.id,
            "cluster": story.cluster,
            # A pair's copies and other languages share its cluster, and are still twins of their own.
            **({} if story.cluster == story.twins else {"pair": story.twins}),
            **({"parallel": story.parallel} if story.parallel else {}),
            **({"country": story.country} if story.country else {}),
            "category": story.category,
            "regime": story.regime or ("multiple" if individual else None),
            "language": story.language,
            "speaker": speaker,
            "statement": None,
        }

    def values(self, row: Row) -> list[Value]:
        """Return the labels that an item's answer rests on: its statement's, or all its speaker shows."""
        values = self.stories[row["story"]].values
        if row["statement"] is None:
            return [value for value in values if value.shown and value.speaker in (None, row["speaker"])]
        return [v for v in values if (v.statement, v.speaker) == (row["statement"], row["speaker"])]

    def story_shown(self, row: Row) -> Story:
        """Return the story in a row's prompt: its own, the wrong one, an excerpt, or one with no turns."""
        story = self.stories[row.get("donor") or row["story"]]
        if row.get("control") == "no_story":
            return story.model_copy(update={"turns": ()})
        return excerpt(story, row["excerpt"]) if "excerpt" in row else story

    def speaker_shown(self, row: Row) -> str | None:
        """Return whom the row asks about in the story that it shows."""
        if "donor" not in row:
            return row["speaker"]
        return stand_in(row["speaker"], self.stories[row["story"]], self.stories[row["donor"]])


def set_scores(precision: float, recall: float) -> Row:
    """Return the scores that `SET_METRICS` read. The item's own score is its F1."""
    f1 = 2 * precision * recall / (precision + recall) if precision and recall else 0.0
    return {"precision": precision, "recall": recall, "score": f1}
