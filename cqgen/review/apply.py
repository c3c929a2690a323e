"""`cqgen review apply`: write a set with its labels corrected or dropped as its reviewers decided."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from more_itertools import map_reduce

from cqgen.console import note, warn
from cqgen.data.files.new_files import new_files
from cqgen.data.stories import load_stories
from cqgen.domain.records import Review, Story, Value
from cqgen.errors import InputError
from cqgen.review.edits import as_twins, carried_out, reviews_of
from cqgen.review.filled import Filled, read_sheets
from cqgen.review.key import Key, read_key
from cqgen.review.readings import Label, readings_of, story_comments
from cqgen.review.rule import Rule
from cqgen.store.storage import write_rows

_OTHER_SET = "Give --stories the set that the sheet was made from, or a corrected copy of it."


@dataclass(frozen=True)
class Applied:
    stories: list[Story]
    sheets: list[Filled]
    reviews: list[tuple[str, Review]]
    """What was added to the logs, each with its story's id."""


def apply(
    review: Path,
    sheets: Sequence[Path],
    out: Path,
    rule: Rule,
    source: str | None = None,
    people: bool = False,
) -> Applied:
    """Write the whole set to the new file `out`, with the sheets' decisions carried out and logged.

    `source` stands in for the set that the key names. `people` vouches for sheets that do not say who
    filled them in.
    """
    key = read_key(review)
    if not key.about_labels:
        raise InputError(
            f"A sheet of task {key.task} is about a judge's verdicts, so it corrects no labels. "
            "Use `cqgen review score`."
        )
    filled = list(read_sheets(sheets, key, people).values())
    before = _reviewed_set(key, source)
    after = dict(before)
    for story, decision in decisions(key, filled, before, rule):
        after[story] = carried_out(after[story], decision)
    comments = story_comments(key, filled)
    for name, readings in comments.items():
        remarks = Review(task=key.task, outcome="noted", readings=tuple(readings))
        if name and remarks not in after[name].review_log:
            after[name] = carried_out(after[name], remarks)
    for twins in map_reduce(before.values(), lambda one: one.twins).values():
        after |= {one.id: one for one in as_twins(twins, [after[one.id] for one in twins], key.task)}
    added = [(name, one) for name in after for one in after[name].review_log[len(before[name].review_log) :]]
    if not added:
        raise InputError("The sheets hold no new answer or comment on a label, so there is nothing to apply.")
    with new_files(out) as made:
        write_rows(made, after.values())
    applied = Applied(list(after.values()), filled, added)
    _caution(applied, after)
    if None in comments:
        warn(f"{len(comments[None])} comments are on no known story; only `cqgen review score` shows them")
    return applied


def decisions(
    key: Key, sheets: Sequence[Filled], stories: Mapping[str, Story], rule: Rule
) -> Iterator[tuple[str, Review]]:
    """Yield the decision on each label that has new answers or comments, with its story's id."""
    shown = {story.id: story for story in key.stories}
    for label, readings in readings_of(key, sheets).items():
        value, asked = _value(stories[label.story], label), _value(shown[label.story], label)
        if value.options != asked.options:
            raise InputError(f"story {label.story!r} has other options for {label.statement!r}. {_OTHER_SET}")
        earlier = reviews_of(stories[label.story], value)
        if any(one.readings == tuple(readings) and one.by for one in earlier):
            continue
        decision = rule.decide(key.task, value, readings, earlier)
        # An attitude that was chosen blind holds whatever the label is now. Other answers judge one label.
        blind = key.task != "checks" and not any(one.objections for one in readings)
        if value.attitude != asked.attitude and not blind and decision.by:
            stale = {"by": None, "after": value.attitude, "rule": f"the sheet was about {asked.attitude!r}"}
            decision = decision.model_copy(update={"outcome": "noted", **stale})
        if decision not in earlier:
            yield label.story, decision


def _value(story: Story, label: Label) -> Value:
    for value in (*story.values, *story.dropped):
        if Label(story.id, value.statement, value.speaker) == label:
            return value
    raise InputError(f"story {story.id!r} has no label on {label.statement!r}. {_OTHER_SET}")


def _reviewed_set(key: Key, source: str | None) -> dict[str, Story]:
    """The key holds only the stories on the sheet, and so not their twins."""
    try:
        stories = {story.id: story for story in load_stories(source or key.source)}
    except InputError as error:
        if source:
            raise
        raise InputError(f"The reviewed set cannot be read ({error}). {_OTHER_SET}") from None
    for shown in key.stories:
        if shown.id not in stories or _text(stories[shown.id]) != _text(shown):
            raise InputError(f"{source or key.source} lacks story {shown.id!r} as it was read. {_OTHER_SET}")
    return stories


def _text(story: Story) -> list[tuple[str, str]]:
    return [(turn.speaker, turn.text) for turn in story.turns]


def _caution(applied: Applied, stories: Mapping[str, Story]) -> None:
    if unstated := [sheet.reviewer for sheet in applied.sheets if sheet.kind == "unstated"]:
        note(
            f"Nothing says whether a person or a model filled in the sheets of {', '.join(unstated)}, so the "
            "card will not credit people. If people did, repeat with --people and a new --out."
        )
    changes = [(stories[name], one) for name, one in applied.reviews if one.after != one.before]
    if count := sum(bool(story.parallel) for story, one in changes if one.outcome != "noted"):
        note(f"{count} changed labels are in parallel stories, whose other languages are left as they are.")
