"""Print the audit of each source, and look for category cues, borrowed phrases and stock phrases too.

python eval/starter_audit.py [SOURCE...]
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import get_args

from cqgen.data.stories import load_stories
from cqgen.domain.records import Story
from cqgen.domain.text import longest_shared_run, units, word_count
from cqgen.prompts import Prompts
from cqgen.report.document import Section
from cqgen.report.render.terminal import print_section
from cqgen.report.tables import shortcuts
from cqgen.stats.shortcuts import audit
from cqgen.tasks.distractors import Distractors, Pool
from cqgen.tasks.selection import ValueSelection


def text_of(story: Story) -> str:
    return " ".join(turn.text for turn in story.turns)


def commonest_category(
    stories: Sequence[Story], regime: str | None, draw: Distractors
) -> tuple[float, float] | None:
    """The VS precision of picking all candidates of the list's commonest category, and chance."""
    task = ValueSelection(stories, {"seed": 0, "distractors": draw}, Prompts())
    category = {statement.statement: statement.category for statement in Pool(stories).statements}
    scores, chances = [], []
    for story in stories:
        for row in task.items(story) if regime in (None, story.regime) else []:
            listed = [category.get(candidate["statement"]) for candidate in row["candidates"]]
            counts = Counter(listed)
            picks = [at for at, name in enumerate(listed, 1) if counts[name] == max(counts.values())]
            scores.append(task.score(row, picks)["precision"])
            chances.append(len(row["gold"]) / len(listed))
    return (fmean(scores), fmean(chances)) if scores else None


def longest_borrowing(stories: Sequence[Story]) -> int:
    return max(
        longest_shared_run(value.statement, text_of(story)) for story in stories for value in story.values
    )


def stock_phrase(stories: Sequence[Story]) -> tuple[str, int]:
    """The run of eight words that occurs in most pairs."""
    pairs = defaultdict(set)
    for story in stories:
        words = units(text_of(story))
        for start in range(len(words) - 7):
            pairs[" ".join(words[start : start + 8])].add(story.cluster)
    return max(((run, len(found)) for run, found in pairs.items()), key=lambda one: one[1], default=("", 0))


def show(source: str, stories: Sequence[Story]) -> None:
    found = audit(stories)
    section = Section(source, Path(), "audit", tables=list(shortcuts.tables(found)))
    section.facts += [found["too_small"]] if "too_small" in found else []
    for draw in get_args(Distractors):
        for regime in ("category", None):
            if scores := commonest_category(stories, regime, draw):
                items = f"{regime or 'every'} regime, {draw} distractors"
                section.facts.append(
                    f"VS by the commonest category, {items}: {scores[0]:.3f} (chance {scores[1]:.3f})"
                )
    print_section(section, full=True)


def main() -> None:
    every: list[Story] = []
    for source in sys.argv[1:] or ["starter:train", "starter:test", "starter:validation"]:
        stories = load_stories(source)
        show(source, stories)
        every += stories
    lengths = [word_count(text_of(story)) for story in every]
    print(f"\nwords a story: {min(lengths)} to {max(lengths)}, {sum(lengths) / len(lengths):.0f} on average")
    print(f"longest run of words that a statement shares with its story: {longest_borrowing(every)}")
    print("commonest run of eight words: {!r}, in {} pairs".format(*stock_phrase(every)))


if __name__ == "__main__":
    main()
