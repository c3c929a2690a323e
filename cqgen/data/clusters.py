"""Which stories of a set belong together: its ids and pairs are checked, and copies and languages are joined.

Intervals resample clusters, so a wrong cluster gives a wrong interval.
"""

from collections.abc import Mapping, Sequence

from more_itertools import map_reduce

from cqgen.console import note
from cqgen.data.files.tables import Row
from cqgen.domain.links import linked
from cqgen.domain.records import Story
from cqgen.domain.text import statement_key


def with_clusters(rows: Sequence[Row], stories: Sequence[Story], quiet: bool = False) -> list[Story]:
    """Return the stories, with copies and `parallel` versions in one cluster. `rows` say where each was read.

    `quiet` leaves out the notes on copies and large pairs.
    Raises InputError for a repeated id, a pair that is no set of twins, or versions in different splits.
    """
    row_of: dict[str, Row] = {}
    versions: dict[str, Story] = {}
    for row, story in zip(rows, stories, strict=True):
        if (first := row_of.setdefault(story.id, row)) is not row:
            problem = f"is also on {first.place}; give each story its own id"
            if first.source != row.source or first.place == row.place:
                problem = f"is in both {first.source} and {row.source}; use them one by one"
            raise row.error(f"the id {story.id!r} {problem}")
        if story.parallel and (other := versions.setdefault(story.parallel, story)).split != story.split:
            raise row.error(
                f"{story.id!r} and {other.id!r} are versions of one story, but differ in their split; "
                f"give all with the parallel {story.parallel!r} the same"
            )
    pairs = map_reduce(stories, lambda story: story.twins)
    large, copies = [members for members in pairs.values() if len(members) > 2], _copies(stories)
    _check_large_pairs(large, row_of)
    if large and not quiet:
        note(
            f"{row_of[large[0][0].id].source}: {len(large)} pairs hold more than two stories, each with its "
            "own attitude; twin accuracy needs all of a pair's stories right"
        )
    if copies and not quiet:
        copy, original = copies[0]
        note(
            f"{row_of[copy.id].source}: {len(copies)} stories repeat the turns of another, as {copy.id!r} "
            f"does those of {original.id!r}; each is one cluster with its original"
        )
    return linked(stories, copies)


def _check_large_pairs(pairs: Sequence[Sequence[Story]], row_of: Mapping[str, Row]) -> None:
    """More than two stories are twins only if each takes an attitude of its own to the same statements."""
    for members in pairs:
        # A story without `pair` is clustered by its id, which one twin may name, but not a whole other pair.
        if single := next((story for story in members if not story.pair), None):
            raise row_of[single.id].error(
                f"the id {single.id!r} is also the pair of {len(members) - 1} other stories; give this story "
                "another id, or the same pair if it belongs with them"
            )
        held = [{(statement_key(v.statement), v.speaker, v.attitude) for v in s.values} for s in members]
        matters = {frozenset(label[:2] for label in labels) for labels in held}
        if len(matters) > 1 or len(set().union(*held)) < sum(map(len, held)):
            first, third = row_of[members[0].id], row_of[members[2].id]
            raise third.error(
                f"the pair {members[0].pair!r} has {len(members)} stories, the first on "
                f"{first.place if first.source == third.source else first.where}; keep two twins, or give "
                "each story another attitude to the same statements"
            )


def _copies(stories: Sequence[Story]) -> list[tuple[Story, Story]]:
    """Each story that repeats the turns of one in another pair, with that one."""
    firsts: dict[str, Story] = {}
    copies = []
    for story in stories:
        text = "".join("".join(f"{turn.speaker}:{turn.text}" for turn in story.turns).casefold().split())
        if (first := firsts.setdefault(text, story)).twins != story.twins:
            copies.append((story, first))
    return copies
