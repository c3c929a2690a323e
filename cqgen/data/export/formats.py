"""`cqgen export`: a set of stories in a form that other tools read."""

from collections.abc import Sequence
from pathlib import Path

from cqgen.data.export.export_cqbench import Selections, write_cqbench
from cqgen.data.export.export_hub import write_data_set
from cqgen.data.files.new_files import new_files
from cqgen.data.stories import load_together
from cqgen.domain.records import Split, Story
from cqgen.store.storage import write_rows

FORMATS = ("jsonl", "hf", "cqbench")


def export(sources: Sequence[str], form: str, out: Path, selections: Selections) -> list[Story]:
    """Write the stories of all `sources` to `out` in one of `FORMATS`, and return them."""
    stories = load_together(sources)
    with new_files(out) as made:
        if form == "jsonl":
            write_rows(made, stories)
        elif form == "hf":
            write_data_set(made, by_split(stories), sources)
        else:
            write_cqbench(made, by_split(stories), selections)
    return stories


def by_split(stories: Sequence[Story], unsplit: Split = "test") -> dict[str, list[Story]]:
    """Return the stories of each split. A set that has no splits is returned as `unsplit`."""
    # Beside real splits, stories without one must not pass for held-out data.
    rest = "unassigned" if any(story.split for story in stories) else unsplit
    names = ("train", "validation", "test", "unassigned")
    splits = {name: [story for story in stories if (story.split or rest) == name] for name in names}
    return {name: part for name, part in splits.items() if part}
