"""The stories that the wrong-story control shows in place of an item's own."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cqgen.domain.records import Story
from cqgen.domain.text import statement_key
from cqgen.store.hashing import rng_for


class _Donor(NamedTuple):
    id: str
    cluster: str
    language: str
    matters: frozenset[str]


class Donors:
    def __init__(self, stories: Mapping[str, Story], seed: int) -> None:
        self._stories = stories
        self._seed = seed
        self._donors: list[_Donor] = []
        self._of_cluster: dict[str, set[str]] = defaultdict(set)
        self._ranking: tuple[tuple[str, str], list[_Donor]] | None = None

    def pick(self, story: Story, statements: Iterable[str]) -> Story | None:
        """A story of another pair that says nothing on `statements`; None if the set has none."""
        asked = {statement_key(statement) for statement in statements}
        asked |= {f"wvs:{v.wvs}" for v in story.values if v.wvs and statement_key(v.statement) in asked}
        return next((self._stories[one.id] for one in self._ranked(story) if not asked & one.matters), None)

    def _ranked(self, story: Story) -> list[_Donor]:
        """The same order for both twins. A story unrelated to the whole pair can serve all its items."""
        if not self._donors:
            for other in map(self._stories.__getitem__, sorted(self._stories)):
                self._donors.append(
                    _Donor(other.id, other.cluster, other.language, frozenset(_matters(other)))
                )
                self._of_cluster[other.cluster] |= self._donors[-1].matters
        key = (story.cluster, story.language)
        if not self._ranking or self._ranking[0] != key:
            own = self._of_cluster[story.cluster]
            others = [other for other in self._donors if other.cluster != key[0]]
            rng_for("wrong story", self._seed, story.cluster).shuffle(others)
            others.sort(key=lambda other: (other.language != key[1], not own.isdisjoint(other.matters)))
            self._ranking = key, others
        return self._ranking[1]


def stand_in(speaker: str | None, story: Story, donor: Story) -> str | None:
    """Whom to ask about in `donor`. A name that it lacks would tell the model that the story is wrong."""
    cast = donor.speakers or tuple(dict.fromkeys(value.speaker for value in donor.values if value.speaker))
    if speaker is None or not cast:
        return None
    place = story.speakers.index(speaker) if speaker in story.speakers else 0
    return cast[place % len(cast)]


def _matters(story: Story) -> set[str]:
    # A dropped value failed its checks, but may still be in the text.
    values = (*story.values, *story.dropped)
    matters = {statement_key(value.statement) for value in values}
    matters |= {statement_key(candidate.statement) for candidate in story.candidates if candidate.held}
    return matters | {f"wvs:{value.wvs}" for value in values if value.wvs}
