"""Picks the split that suits a command, from a source that holds several."""

from collections.abc import Sequence

from cqgen.domain.records import Split, Story
from cqgen.errors import InputError


def take_split(stories: Sequence[Story], source: str, *wanted: Split) -> tuple[list[Story], list[str]]:
    """Return the stories of the first of `wanted` that the source has, and a note that says so.

    A source with one split, or none, is taken whole and gets no note.
    """
    present = sorted({story.split for story in stories if story.split})
    if len(present) < 2:
        return list(stories), []
    chosen = next((split for split in wanted if split in present), None)
    if chosen is None:
        raise InputError(
            f"{source} holds the splits {' and '.join(present)}, but no {wanted[0]} split. "
            "Name a file of the stories to use."
        )
    taken = [story for story in stories if story.split == chosen]
    share = f"{len(taken)} of {len(stories)} stories"
    return taken, [f"{source} holds several splits; its {chosen} split is used ({share})."]
