"""Plant one known defect in a sound story."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cqgen.domain.records import Story, Turn, Value
from cqgen.domain.scales import neutral_of, side_of
from cqgen.domain.text import word_count
from cqgen.store.hashing import rng_for

Kind = Literal["missing", "contradicted", "explicit"]
CAUGHT_BY: dict[Kind, str] = {"missing": "incorporated", "contradicted": "consistent", "explicit": "implicit"}


@dataclass(frozen=True)
class Site:
    """A value that can take a defect, and the same statement in the story's twin."""

    kind: Kind
    story: Story
    index: int
    twin: Story
    twin_value: Value

    @property
    def id(self) -> str:
        return f"{self.story.id}/{self.kind}/{self.index}"

    @property
    def value(self) -> Value:
        return self.story.values[self.index]


def sites(stories: Sequence[Story], each: int, seed: int) -> list[Site]:
    """Pick up to `each` values for each kind of defect, spread over as many stories as possible."""
    twins: dict[tuple[str, str], list[tuple[Story, Value]]] = defaultdict(list)
    for story in stories:
        for value in story.values:
            if value.evidence and not value.speaker:
                twins[story.cluster, value.statement].append((story, value))
    possible = [
        Site(kind, story, story.values.index(value), twin, other)
        for kind in CAUGHT_BY
        for held in twins.values()
        if len(held) == 2
        for (story, value), (twin, other) in (held, held[::-1])
    ]
    possible.sort(key=lambda site: rng_for("defect", seed, site.id).random())
    chosen: list[Site] = []
    for kind in CAUGHT_BY:
        uses: Counter[str] = Counter()
        ranked = []
        for site in possible:
            if site.kind == kind and _can_take(site):
                ranked.append((uses[site.story.id], site))
                uses[site.story.id] += 1
        chosen += [site for _, site in sorted(ranked, key=lambda entry: entry[0])[:each]]
    return chosen


def _can_take(site: Site) -> bool:
    value, other = site.value, site.twin_value
    if site.kind == "missing":
        # Cutting a turn that serves two values would plant a second defect.
        rest = {turn for v in site.story.values if v is not value for turn in v.evidence}
        return rest.isdisjoint(value.evidence)
    if site.kind == "contradicted":
        # Only the opposite side is beyond dispute a contradiction.
        sides = {side_of(value, value.attitude), side_of(value, other.attitude)}
        return len(sides) == 2 and neutral_of(value) not in sides
    return True


def planted(site: Site, outright: str | None = None) -> Story:
    """Return the story with its defect. An explicit one needs `outright`, a line that states the value."""
    turns = list(site.story.turns)
    evidence = site.value.evidence
    if site.kind == "missing":
        turns = [turn for number, turn in enumerate(turns) if number not in evidence]
    elif site.kind == "contradicted":
        # A speaker's turns from the twin, where they hold the opposite attitude.
        theirs = [site.twin.turns[number] for number in site.twin_value.evidence]
        changed = [turn for turn in theirs if turn not in turns] or theirs
        speaker = max(changed, key=lambda turn: word_count(turn.text)).speaker
        dissent = Turn(
            speaker=speaker, text=" ".join(turn.text for turn in changed if turn.speaker == speaker)
        )
        turns.insert(max(evidence) + 1, dissent)
    else:
        assert outright
        turns.insert(max(evidence) + 1, Turn(speaker=turns[evidence[0]].speaker, text=outright))
    values = tuple(value.model_copy(update={"evidence": (), "checks": None}) for value in site.story.values)
    return site.story.model_copy(
        update={"id": site.id, "turns": tuple(turns), "values": values, "dropped": ()}
    )
