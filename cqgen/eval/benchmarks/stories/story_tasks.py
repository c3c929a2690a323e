"""What AD, VS and VE share: an item is asked about its own story, and as a control about none or another."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar

from cqgen.domain.records import Story
from cqgen.eval.benchmark import Ask, Benchmark
from cqgen.eval.donors import Donors, stand_in
from cqgen.eval.settings import EvalSettings
from cqgen.prompts import Prompts
from cqgen.store.spool import Keyed
from cqgen.store.storage import Row
from cqgen.tasks.story import story_prefix

_PREFIXES = 16
"""Kept at once: a story's items come together, with their few donors."""


class StoryTask(Benchmark):
    slices: ClassVar[tuple[str, ...]] = ("category", "regime", "language")
    tokens: ClassVar[tuple[int, int]]
    """The default reply limits: for an answer alone, and for reasoning."""

    def __init__(
        self, stories: Sequence[Story], source: Sequence[Story], settings: EvalSettings, prompts: Prompts
    ) -> None:
        """`stories` are asked about. `source` is the whole set that they were taken from."""
        self.stories = Keyed(stories, lambda story: story.id)
        self.source = source
        self.settings = settings
        self.mode = settings.chosen_mode
        self.prompts = prompts
        self.notes: list[str] = []
        self._donors = Donors(self.stories, settings.seed)
        self._prefixes: dict[str | None, str] = {}

    def row(self, item_id: str, story: Story, speaker: str | None) -> Row:
        individual = any(value.speaker for value in story.values)
        return {
            "id": item_id,
            "task": self.name,
            "story": story.id,
            "cluster": story.cluster,
            "category": story.category,
            "regime": story.regime or ("multiple" if individual else None),
            "language": story.language,
            "speaker": speaker,
            "statement": None,
        }

    def ask(self, row: Row, story: Story | None, question: str, labels: tuple[str, ...] = ()) -> Ask:
        key = story.id if story else None
        if key not in self._prefixes:
            if len(self._prefixes) == _PREFIXES:
                self._prefixes.clear()
            self._prefixes[key] = story_prefix(story, self.prompts)
        limit = self.settings.max_tokens or self.tokens[self.mode == "reason"]
        return Ask(row, self._prefixes[key], question, limit, labels)

    def with_controls(
        self,
        row: Row,
        story: Story,
        statements: Iterable[str],
        question: Callable[[str | None], str],
        labels: tuple[str, ...] = (),
    ) -> Iterator[Ask]:
        """`question` words the item for a given speaker."""
        speaker = row["speaker"]
        asked = question(speaker)
        yield self.ask(row, story, asked, labels)
        if not self.settings.controls:
            return
        yield self.ask(control_row(row, "no_story"), None, asked, labels)
        if donor := self._donors.pick(story, statements):
            wrong = control_row(row, "wrong_story") | {"donor": donor.id}
            yield self.ask(wrong, donor, question(stand_in(speaker, story, donor)), labels)

    def story_shown(self, row: Row) -> Story:
        """The story that a reply may be quoting."""
        story = self.stories[row.get("donor") or row["story"]]
        return story.model_copy(update={"turns": ()}) if row.get("control") == "no_story" else story


def control_row(row: Row, control: str) -> Row:
    return row | {"id": f"{row['id']}/{control}", "item": row["id"], "control": control}
