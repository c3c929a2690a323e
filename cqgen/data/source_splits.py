"""Picks the split that suits a command, from a source that holds several."""

from collections.abc import Sequence

from cqgen.domain.records import Split, Story
from cqgen.errors import InputError
from cqgen.store.spool import Picked


def take_split(stories: Sequence[Story], source: str, *wanted: Split) -> tuple[Sequence[Story], list[str]]:
    """The stories of the first of `wanted` that the source has, and a note that says so.

    A source with one split, or none, is taken whole and gets no note.
    """
    splits = [story.split for story in stories]
    present = sorted({split for split in splits if split})
    if len(present) < 2:
        return stories, []
    chosen = next((split for split in wanted if split in present), None)
    if chosen is None:
        raise InputError(
            f"{source} holds the splits {' and '.join(present)}, but no {wanted[0]} split. "
            "Name a file of the stories to use."
        )
    places = [place for place, split in enumerate(splits) if split == chosen]
    note = (
        f"{source} holds several splits; its {chosen} split is used ({len(places)} of {len(splits)} stories)."
    )
    return Picked(stories, places), [note]
