"""CQ-Bench's three layouts, written so that `cqbench` reads the same labels back."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cqgen.console import note
from cqgen.data.cqbench import story_fields
from cqgen.data.files.tables import Row
from cqgen.domain.records import NOT_SHOWN, Candidate, Story, Value
from cqgen.domain.scales import offers_not_shown
from cqgen.errors import InputError
from cqgen.store.storage import write_json

Selections = Callable[[Sequence[Story]], Mapping[str, Sequence[Mapping[str, Any]]]]
"""Gives each story's VS items. The task that draws their candidates lies above this layer."""

_CATEGORIES = ("political", "social", "religious", "ethical")
_ONLY_OURS = "CQ-Bench's layout has no evidence, checks, merge groups, translations or survey shares."


def write_cqbench(folder: Path, splits: Mapping[str, Sequence[Story]], selections: Selections) -> None:
    """Write the stories into `folder` as CQ-Bench's original, setting 1 and setting 2 files."""
    for split, stories in splits.items():
        items = selections(stories)
        off_scale = [NOT_SHOWN] if offers_not_shown(stories) else []
        files = defaultdict(list)
        for story in stories:
            name = _set_name(story)
            files[f"dataset_{name}_original.json"].append(_original(story))
            if story.values:
                files[f"dataset_setting1_{name}.json"].append(_setting1(story, off_scale))
            if name != "multiple" and story.id in items:
                files[f"dataset_setting2_{name}.json"].append(_setting2(story, items[story.id][0]))
        # The layout does not know splits, so only a folder can keep them apart.
        place = folder / split if len(splits) > 1 else folder
        place.mkdir(parents=True)
        for name, records in files.items():
            write_json(place / name, records)
    note(_ONLY_OURS)


def _held(story: Story) -> list[Value | Candidate]:
    return [*(value for value in story.values if value.shown), *(one for one in story.candidates if one.held)]


def _set_name(story: Story) -> str:
    if story.regime == "multiple" or any(value.speaker for value in [*story.values, *_held(story)]):
        return "multiple"
    if story.regime == "random" or not story.category:
        return "random"
    return story.category if story.category in _CATEGORIES else "other"


def _start(story: Story) -> dict[str, Any]:
    lines = (f"{turn.speaker}: {turn.text}" if turn.speaker else turn.text for turn in story.turns)
    prose = "\n".join(" ".join(line.split()) for line in lines)
    where_set = story.model_dump(include={"level", "country", "parallel"})
    return {"id": story.id, "pair": story.pair, "language": story.language, **where_set, "story": prose}


def _texts(values: Sequence[Value | Candidate]) -> list[str]:
    texts = (f"{v.speaker + ':' if v.speaker else ''}{v.statement}--{v.attitude}" for v in values)
    return list(dict.fromkeys(texts))


def _original(story: Story) -> dict[str, Any]:
    given = story.model_extra or {}
    dropped = [value for value in story.dropped if value.shown]
    record = _start(story) | {
        "values": _texts(_held(story)),
        "original_values": given.get("original_values") or _texts([*_held(story), *dropped]),
        "contradiction": given.get("contradiction") or {},
    }
    return _checked(record, _held(story))


def _setting1(story: Story, off_scale: Sequence[str]) -> dict[str, Any]:
    questions = [
        {
            "name": value.speaker or "",
            "value": value.statement,
            "options": [*value.options, *off_scale],
            "gold label": value.attitude,
        }
        for value in story.values
    ]
    return _start(story) | {"questions": questions}


def _setting2(story: Story, item: Mapping[str, Any]) -> dict[str, Any]:
    offered = [Candidate(**one, held=n in item["gold"]) for n, one in enumerate(item["candidates"], 1)]
    held = [candidate for candidate in offered if candidate.held]
    return _checked(_start(story) | {"options": _texts(offered), "values": _texts(held)}, offered)


def _checked(record: dict[str, Any], values: Sequence[Value | Candidate]) -> dict[str, Any]:
    """`Name:statement--attitude` has no escapes, so some texts would come back as another label."""
    read = story_fields(Row("the export", f"story {record['id']!r}", record))["candidates"]
    back = {(one["speaker"], one["statement"], one["attitude"]) for one in read}
    for value in values:
        if (value.speaker, value.statement.strip(), value.attitude.strip()) not in back:
            raise InputError(
                f"story {record['id']!r}: {_texts([value])[0]!r} would be misread in CQ-Bench's "
                "`Name:statement--attitude` form. Take ':' out of the statement and '--' out of the "
                "attitude, and capitalise the name; or use --format jsonl."
            )
    return record
