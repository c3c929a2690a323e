"""What AD, VS and VE share: an item is asked about its own story, and as a control about none or another."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar

from cqgen.domain.records import Story, Value
from cqgen.eval.benchmark import Ask, Benchmark
from cqgen.eval.donors import Donors, stand_in
from cqgen.eval.settings import EvalSettings
from cqgen.prompts import Prompts
from cqgen.store.spool import Keyed
from cqgen.store.storage import Row
from cqgen.tasks.story import evidence_of, excerpt, story_prefix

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
            # Copies of a pair share a cluster, and are still twins of their own.
            **({} if story.cluster == (own := story.pair or story.id) else {"pair": own}),
            "category": story.category,
            "regime": story.regime or ("multiple" if individual else None),
            "language": story.language,
            "speaker": speaker,
            "statement": None,
        }

    def ask(self, row: Row, story: Story | None, question: str, labels: tuple[str, ...] = ()) -> Ask:
        limit = self.settings.max_tokens or self.tokens[self.mode == "reason"]
        if story and "excerpt" in row:
            # Excerpts share only the chat template's opening, so all go to the model as one group.
            text = story_prefix(excerpt(story, row["excerpt"]), self.prompts) + question
            return Ask(row, "", text, limit, labels)
        key = story.id if story else None
        if key not in self._prefixes:
            if len(self._prefixes) == _PREFIXES:
                self._prefixes.clear()
            self._prefixes[key] = story_prefix(story, self.prompts)
        return Ask(row, self._prefixes[key], question, limit, labels)

    def with_controls(
        self,
        row: Row,
        story: Story,
        statements: Iterable[str],
        question: Callable[[str | None], str],
        labels: tuple[str, ...] = (),
        value: Value | None = None,
    ) -> Iterator[Ask]:
        """The item's ask, and its controls' if they are wanted.

        `question` words the item for a given speaker. `value` is given where it asks about that one alone.
        """
        speaker = row["speaker"]
        asked = question(speaker)
        yield self.ask(row | self.excerpt_of(story, speaker, value), story, asked, labels)
        if not self.settings.controls:
            return
        yield self.ask(control_row(row, "no_story"), None, asked, labels)
        if donor := self._donors.pick(story, statements):
            wrong = control_row(row, "wrong_story") | {"donor": donor.id}
            other = stand_in(speaker, story, donor)
            # The donor's excerpt is of the same kind: one value's turns, and the stand-in's own.
            theirs = [one for one in donor.values if one.speaker in (None, other)] or donor.values
            instead = theirs[story.values.index(value) % len(theirs)] if value and theirs else None
            yield self.ask(wrong | self.excerpt_of(donor, other, instead), donor, question(other), labels)

    def excerpt_of(self, story: Story, speaker: str | None, value: Value | None) -> Row:
        """The key that names the turns shown, where `excerpts` is set: those of `value`, or of all held."""
        if not self.settings.excerpts:
            return {}
        held = [one for one in story.values if speaker is None or one.speaker in (None, speaker)]
        return {"excerpt": evidence_of(story, [value] if value else held or story.values)}

    def story_shown(self, row: Row) -> Story:
        """The story that a reply may be quoting."""
        story = self.stories[row.get("donor") or row["story"]]
        if row.get("control") == "no_story":
            return story.model_copy(update={"turns": ()})
        return excerpt(story, row["excerpt"]) if "excerpt" in row else story

    def speaker_shown(self, row: Row) -> str | None:
        """Whom the row asks about in the story that it shows."""
        if "donor" not in row:
            return row["speaker"]
        return stand_in(row["speaker"], self.stories[row["story"]], self.stories[row["donor"]])


def control_row(row: Row, control: str) -> Row:
    return row | {"id": f"{row['id']}/{control}", "item": row["id"], "control": control}
