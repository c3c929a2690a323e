"""Which stories of a set belong together: its ids and pairs are checked, and copies are joined.

Intervals resample clusters, so a wrong cluster gives a wrong interval.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from sys import intern
from typing import NamedTuple

from cqgen.console import note
from cqgen.data.files.tables import Row
from cqgen.domain.records import Story
from cqgen.domain.text import statement_key
from cqgen.store.hashing import digest


class Entry(NamedTuple):
    """What the checks need of a story, so that a set need not be held in memory."""

    row: Row
    id: str
    pair: str | None
    text: str
    """A hash of the turns, whatever their case and spacing."""
    labels: tuple[str, ...]
    """The statement, speaker and attitude of each value in turn."""

    @property
    def cluster(self) -> str:
        return self.pair or self.id


def entry_of(story: Story, source: str, place: str) -> Entry:
    text = "".join("".join(f"{turn.speaker}:{turn.text}" for turn in story.turns).casefold().split())
    labels = (
        part for v in story.values for part in (statement_key(v.statement), v.speaker or "", v.attitude)
    )
    return Entry(Row(source, place, {}), story.id, story.pair, digest(text)[:24], tuple(map(intern, labels)))


def settle_clusters(entries: Sequence[Entry]) -> dict[str, str]:
    """By id, the cluster of each story that a copy ties to an earlier cluster than its own.

    Raises InputError for a repeated id, or a pair that is no set of twins.
    """
    _refuse_repeats(entries)
    _refuse_merged_clusters(entries)
    _refuse_crowded_pairs(entries)
    return _join_copies(entries)


def _join_copies(entries: Sequence[Entry]) -> dict[str, str]:
    firsts: dict[str, Entry] = {}
    copies = [
        (one, first) for one in entries if (first := firsts.setdefault(one.text, one)).cluster != one.cluster
    ]
    if not copies:
        return {}
    from scipy.cluster.hierarchy import DisjointSet

    clusters = DisjointSet(one.cluster for one in entries)
    for copy, first in copies:
        clusters.merge(first.cluster, copy.cluster)
    copy, first = copies[0]
    note(
        f"{copy.row.source}: {len(copies)} stories repeat the turns of another, as {copy.id!r} does those of "
        f"{first.id!r}; each is one cluster with its original"
    )
    names: dict[str, str] = {}
    named = ((one, names.setdefault(clusters[one.cluster], one.cluster)) for one in entries)
    return {one.id: name for one, name in named if name != one.cluster}


def _place(entry: Entry, seen_from: Entry) -> str:
    return entry.row.place if entry.row.source == seen_from.row.source else entry.row.where


def _refuse_repeats(entries: Sequence[Entry]) -> None:
    ids: dict[str, Entry] = {}
    for entry in entries:
        if (first := ids.setdefault(entry.id, entry)) is not entry:
            problem = f"is also on {first.row.place}; give each story its own id"
            if first.row.source != entry.row.source or first.row.place == entry.row.place:
                problem = f"is in both {first.row.source} and {entry.row.source}; use them one by one"
            raise entry.row.error(f"the id {entry.id!r} {problem}")


def _refuse_merged_clusters(entries: Sequence[Entry]) -> None:
    """A story without `pair` is clustered by its id, which one twin may name, but not a whole other pair."""
    members = Counter(entry.pair for entry in entries)
    for entry in entries:
        if entry.pair is None and members[entry.id] > 1:
            raise entry.row.error(
                f"the id {entry.id!r} is also the pair of {members[entry.id]} other stories; give this story "
                "another id, or the same pair if it belongs with them"
            )


def _refuse_crowded_pairs(entries: Sequence[Entry]) -> None:
    """More than two stories are twins only if each takes an attitude of its own to the same statements."""
    pairs = defaultdict(list)
    for entry in entries:
        pairs[entry.cluster].append(entry)
    crowded = [members for members in pairs.values() if len(members) > 2]
    for members in crowded:
        held = [set(zip(one.labels[::3], one.labels[1::3], one.labels[2::3], strict=True)) for one in members]
        matters = {frozenset(label[:2] for label in labels) for labels in held}
        if len(matters) > 1 or len(set().union(*held)) < sum(map(len, held)):
            raise members[2].row.error(
                f"the pair {members[0].cluster!r} has {len(members)} stories, the first on "
                f"{_place(members[0], members[2])}; keep two twins, or give each story another attitude to "
                "the same statements"
            )
    if crowded:
        note(
            f"{crowded[0][0].row.source}: {len(crowded)} pairs hold more than two stories, each with its own "
            "attitude; twin accuracy needs all of a pair's stories right"
        )
