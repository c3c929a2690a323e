"""An exported item: one JSON string with all that grading needs, so that other tools can call our graders.

It is a string because a data set's columns would give every task's rows the same keys.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from cqgen.domain.records import Story
from cqgen.errors import InputError
from cqgen.models.interface import Finish, Messages
from cqgen.prompts import Prompts
from cqgen.store.storage import Row
from cqgen.tasks import task_class
from cqgen.tasks.benchmark import scored
from cqgen.tasks.parsing.replies import without_thinking
from cqgen.tasks.task import Task


def pack(task: Task, row: Row, settings: Mapping[str, Any]) -> str:
    """Return a row as an exported item. It holds the story as shown, since a reply may quote it."""
    story = task.story_shown(row).model_dump(mode="json", exclude={"dropped", "review_log"})
    # The story is cut down already.
    row = {key: value for key, value in row.items() if key != "excerpt"}
    return json.dumps({"row": row, "story": story, "settings": settings}, ensure_ascii=False)


def _unpack(item: str) -> tuple[Task, Row]:
    try:
        found = json.loads(item)
        row, story = found["row"], Story.model_validate(found["story"])
        return task_class(row["task"])([story], found["settings"], Prompts()), row
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"this is no `item` that `cqgen export` wrote; export again ({error!r})") from None


def reward(
    completions: Sequence[str | Messages],
    item: Sequence[str],
    completion_ids: Sequence[Sequence[int]] = (),
    stop_ids: Collection[int] = (),
    **_: Any,
) -> list[float]:
    """Return each completion's reward, from 0 to 1. Give this function to TRL's GRPOTrainer.

    `item` is that column of `cqgen export --format trl`. TRL does not say which replies were cut off. Bind
    `stop_ids`, the tokens that end a reply, and those earn 0, as in `cqgen train grpo`.
    """
    rewards = []
    for number, (completion, packed) in enumerate(zip(completions, item, strict=True)):
        task, row = _unpack(packed)
        reply = completion if isinstance(completion, str) else completion[-1].get("content")
        cut_off = stop_ids and not any(token in stop_ids for token in completion_ids[number][-1:])
        rewards.append(0.0 if cut_off else task.reward(row, reply))
    return rewards


def grade_reply(item: str, reply: str, finish: Finish = "stop") -> Row:
    """Grade a reply to an exported item, and return a row as in predictions.jsonl.

    `finish` is `stop`, `length` (cut off), `refused` or `too_long` (the prompt did not fit). The row also has
    `said`, the reply without its thinking.
    """
    task, row = _unpack(item)
    return task.grade(row | {"reply": reply, "finish": finish}) | {"said": without_thinking(reply)}


def metrics_of(rows: Iterable[Row]) -> dict[str, float]:
    """Return the value of each metric that is defined on these rows of one task, from `grade_reply`."""
    counted = scored(rows)
    if len(tasks := {row["task"] for row in counted}) > 1:
        raise InputError(f"these rows are of the tasks {' and '.join(sorted(tasks))}; give one task's.")
    estimates = task_class(tasks.pop()).estimates(counted) if tasks else {}
    return {name: found["value"] for name, found in estimates.items() if found}
