"""Value selection: pick the values that a story holds from a list of candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

from cqgen.domain.records import Candidate, Mode, Statement, Story
from cqgen.prompts import Prompts
from cqgen.tasks.distractors import Distractors, Pool, matched, uniform
from cqgen.tasks.parsing.picks import read_picks
from cqgen.tasks.story import held_by_speaker, transcript


@dataclass(frozen=True)
class Item:
    id: str
    story: Story
    speaker: str | None
    candidates: tuple[Candidate, ...]

    @property
    def gold(self) -> tuple[int, ...]:
        """The positions of the held candidates, counted from 0."""
        return tuple(index for index, candidate in enumerate(self.candidates) if candidate.held)


def pool_of(stories: Sequence[Story]) -> Pool:
    """The values that these stories' distractors are drawn from."""
    return Pool(stories)


def items(
    story: Story,
    pool: Pool,
    seed: int,
    distractors: Distractors = "matched",
    *,
    hard: bool = False,
    extra: Sequence[Statement] = (),
) -> list[Item]:
    """One item a story, or one a character where characters hold values of their own.

    Candidates that came with the story are kept as given if they include distractors. `hard` changes only
    the matched draw, and `extra` statements join only the paper's.
    """
    found = []
    for number, (speaker, held) in enumerate(held_by_speaker(story).items()):
        candidates = [given for given in story.candidates if not given.speaker or given.speaker == speaker]
        if all(given.held for given in candidates):
            if distractors == "paper":
                candidates = uniform(story, held, [*pool.statements, *extra], seed)
            else:
                candidates = matched(story, held, pool, seed, hard)
        if {candidate.held for candidate in candidates} == {True, False}:
            found.append(Item(f"{story.id}/vs/{number}", story, speaker, tuple(candidates)))
    return found


def question(item: Item, mode: Mode, prompts: Prompts, *, hide_count: bool = False) -> str:
    """The text that follows `story_prefix`. A set has no single-token label, so `score` asks as `direct`."""
    return prompts.render(
        "vs_question",
        candidates=[{"statement": shown.statement, "attitude": shown.attitude} for shown in item.candidates],
        speaker=item.speaker,
        count=None if hide_count else len(item.gold),
        mode="reason" if mode == "reason" else "direct",
    )


def read(item: Item, reply: str | None) -> tuple[int, ...] | None:
    """The distinct picks, counted from 0 and in ascending order, or None where they are unclear."""
    return read_picks(reply, item.candidates, transcript(item.story))


def grade(item: Item, picks: Sequence[int] | None, *, capped: bool = True) -> tuple[float, float]:
    """Precision and recall. No picks earn 0 on both.

    With `capped`, too many picks get the recall that the right number of them, kept at random, would have.
    Without it, as in the CQ-Bench paper, picking every candidate has a recall of 1.
    """
    if not picks:
        return 0.0, 0.0
    count, hits = len(set(picks)), len(set(picks) & set(item.gold))
    return hits / count, hits / (max(count, len(item.gold)) if capped else len(item.gold))


def reward(item: Item, reply: str | None) -> float:
    """Precision, but 0 for the wrong number of picks, so that one safe pick or all of them earn nothing."""
    picks = read(item, reply)
    return grade(item, picks)[0] if picks and len(picks) == len(item.gold) else 0.0


def answer_text(item: Item) -> str:
    return ", ".join(str(index + 1) for index in item.gold)
