"""Print each source's audit, and look for what it leaves out: category cues, borrowed and stock phrases.

    python eval/starter_audit.py [SOURCE...]

Given two or more, it also trains word counts on the first and tests them on the second.
It needs scikit-learn, which the `dev` extra installs.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import get_args

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from cqgen.data.stories import load_stories
from cqgen.domain.records import Story, Value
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


def whole_story(story: Story, value: Value) -> str:
    return f"{text_of(story)} {value.statement}"


def evidence_only(story: Story, value: Value) -> str:
    """More than any model is given: it is told which turns matter."""
    return " ".join(story.turns[turn].text for turn in value.evidence)


def bag_of_words(train: Sequence[Story], test: Sequence[Story], view: Callable[[Story, Value], str]) -> float:
    """The accuracy of TF-IDF with logistic regression, choosing among each item's own options."""
    seen, unseen = (
        [(story, value) for story in part for value in story.values if value.shown] for part in (train, test)
    )
    words = TfidfVectorizer(sublinear_tf=True)
    model = LogisticRegression(max_iter=1000)
    model.fit(words.fit_transform([view(*item) for item in seen]), [value.attitude for _, value in seen])
    right = 0
    for (_, value), row in zip(
        unseen, model.predict_proba(words.transform([view(*item) for item in unseen])), strict=True
    ):
        chances = defaultdict(float, zip(model.classes_, row, strict=True))
        right += max(value.options, key=chances.__getitem__) == value.attitude
    return right / len(unseen)


def commonest(counted: Sequence[Story], test: Sequence[Story]) -> float:
    """The accuracy of always choosing the option that is commonest in `counted`."""
    counts = Counter(value.attitude for story in counted for value in story.values)
    values = [value for story in test for value in story.values if value.shown]
    return sum(max(value.options, key=counts.__getitem__) == value.attitude for value in values) / len(values)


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


def show_transfer(train: Sequence[Story], test: Sequence[Story]) -> None:
    print("\nFrom the first source to the second, on the labels that are shown:")
    print(f"the option commonest in training: {commonest(train, test):.3f}")
    print(f"the option commonest in the test set: {commonest(test, test):.3f}")
    print(f"bag of words on the story and statement: {bag_of_words(train, test, whole_story):.3f}")
    print(f"bag of words on the evidence turns alone: {bag_of_words(train, test, evidence_only):.3f}")


def main() -> None:
    sources = sys.argv[1:] or ["starter:train", "starter:test", "starter:validation"]
    sets = [load_stories(source) for source in sources]
    for source, stories in zip(sources, sets, strict=True):
        show(source, stories)
    if len(sets) > 1:
        show_transfer(*sets[:2])
    every = [story for stories in sets for story in stories]
    lengths = [word_count(text_of(story)) for story in every]
    print(f"\nwords a story: {min(lengths)} to {max(lengths)}, {sum(lengths) / len(lengths):.0f} on average")
    print(f"longest run of words that a statement shares with its story: {longest_borrowing(every)}")
    print("commonest run of eight words: {!r}, in {} pairs".format(*stock_phrase(every)))


if __name__ == "__main__":
    main()
