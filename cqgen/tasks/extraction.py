"""Value extraction: name a story's values unprompted. A judge matches them to the true ones."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict

from cqgen.domain.records import Candidate, Mode, Story
from cqgen.prompts import Prompts
from cqgen.tasks.parsing.lists import read_list
from cqgen.tasks.story import held_by_speaker

LIMIT = 10
CREDIT = {"same": 1.0, "topic": 0.5, "opposite": 0.0, "missing": 0.0}


@dataclass(frozen=True)
class Item:
    id: str
    story: Story
    speaker: str | None
    gold: tuple[Candidate, ...]


class Match(BaseModel):
    """A true value and the closest extracted one, both counted from 1."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    value: int
    extracted: int | None
    verdict: Literal["same", "topic", "opposite", "missing"]


class Judgement(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    matches: list[Match]


def items(story: Story) -> list[Item]:
    """One item a story, or one a character where characters hold values of their own."""
    return [
        Item(f"{story.id}/ve/{number}", story, speaker, gold)
        for number, (speaker, gold) in enumerate(held_by_speaker(story).items())
    ]


def question(item: Item, mode: Mode, prompts: Prompts) -> str:
    """The text that follows `story_prefix`. `score` asks as `direct`."""
    mode = "reason" if mode == "reason" else "direct"
    return prompts.render("ve_question", speaker=item.speaker, limit=LIMIT, mode=mode)


def read(reply: str | None) -> tuple[str, ...] | None:
    """The first ten distinct values that the reply lists, or None if it lists none."""
    return read_list(reply)[:LIMIT] or None


def judge_prompt(item: Item, extracted: Sequence[str], prompts: Prompts) -> str:
    """A whole message: the judge compares two lists and does not see the story."""
    return prompts.render("ve_judge", gold=item.gold, extracted=extracted[:LIMIT])


def grade(item: Item, extracted: Sequence[str], judgement: Judgement) -> tuple[float, float]:
    """Precision and recall. Raises ValueError, worded for the judge, if the judgement cannot be right.

    Precision is a lower bound, since a story may show values that nobody labelled.
    """
    count = min(len(extracted), LIMIT)
    if sorted(match.value for match in judgement.matches) != list(range(1, len(item.gold) + 1)):
        raise ValueError(f"matches must hold each true value from 1 to {len(item.gold)} exactly once")
    for match in judgement.matches:
        if (match.extracted is None) != (match.verdict == "missing"):
            raise ValueError(f"true value {match.value}: extracted is null if, and only if, it is missing")
        if match.extracted is not None and not 1 <= match.extracted <= count:
            raise ValueError(f"true value {match.value}: extracted must lie between 1 and {count}")
    earned = credit((match.extracted, match.verdict) for match in judgement.matches)
    return earned / count if count else 0.0, earned / len(item.gold)


def credit(verdicts: Iterable[tuple[Hashable, str]]) -> float:
    """The sum over (extracted value, verdict) pairs, in which an extracted value counts once, at its best."""
    best: dict[Hashable, float] = {}
    for extracted, verdict in verdicts:
        best[extracted] = max(best.get(extracted, 0.0), CREDIT[verdict])
    return sum(best.values())
