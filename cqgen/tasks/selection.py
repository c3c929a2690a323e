"""Value selection: pick the values that a story holds from a list of candidates."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from cqgen.data.bank import load_bank
from cqgen.domain.records import Candidate, Mode, Statement, Story
from cqgen.domain.scales import side_of
from cqgen.domain.text import statement_key
from cqgen.prompts import Prompts
from cqgen.store.hashing import digest, rng_for
from cqgen.tasks.parsing.picks import read_picks
from cqgen.tasks.story import held_by_speaker, transcript

CANDIDATES = 15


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


def pool_of(stories: Iterable[Story]) -> list[Statement]:
    """The distinct statements that the stories label, whatever order the stories come in."""
    fields = set(Statement.model_fields)
    distinct = {
        Statement(**value.model_dump(include=fields)).model_dump_json()
        for story in stories
        for value in story.values
    }
    pool: dict[str, Statement] = {}
    for statement in map(Statement.model_validate_json, sorted(distinct)):
        pool.setdefault(statement_key(statement.statement), statement)
    return list(pool.values())


def items(story: Story, pool: Sequence[Statement], seed: int, *, hard: bool = False) -> list[Item]:
    """One item a story, or one a character where characters hold values of their own.

    Candidates that came with the story are kept as given if they include distractors, even with `hard`.
    """
    found = []
    for number, (speaker, held) in enumerate(held_by_speaker(story).items()):
        candidates = [given for given in story.candidates if not given.speaker or given.speaker == speaker]
        if all(given.held for given in candidates):
            candidates = _draw(story, held, pool, seed, hard)
        if {candidate.held for candidate in candidates} == {True, False}:
            found.append(Item(f"{story.id}/vs/{number}", story, speaker, tuple(candidates)))
    return found


def full_items(story: Story, pool: Sequence[Statement], seed: int, *, hard: bool = False) -> list[Item]:
    """As `items`, with further distractors from the bank where the pool has too few."""
    found = items(story, pool, seed, hard=hard)
    if found and all(len(item.candidates) >= CANDIDATES for item in found):
        return found
    return items(story, [*pool, *load_bank()], seed, hard=hard)


def _draw(
    story: Story, held: Sequence[Candidate], pool: Sequence[Statement], seed: int, hard: bool
) -> list[Candidate]:
    def rng(*parts: str) -> random.Random:
        return rng_for("vs", seed, story.cluster, *parts)

    def place(candidate: Candidate) -> str:
        # Without rivals the attitude is left out, so that twins number their statements alike.
        return digest("vs order", seed, story.cluster, candidate.statement, hard and candidate.attitude)

    candidates = list(held)
    if hard:
        scales = {statement.statement: statement for statement in (*pool, *story.dropped, *story.values)}
        for value in held:
            if scale := scales.get(value.statement):
                candidates += _rival(scale, value.attitude, rng("rival", value.statement))
    for statement in _unrelated(story, _own_category_first(story, pool) if hard else [pool], rng()):
        if len(candidates) >= CANDIDATES:
            break
        attitude = rng("attitude", statement.statement).choice(statement.options)
        candidates.append(Candidate(statement=statement.statement, attitude=attitude, held=False))
        if hard:
            # Were only the story's statements listed twice, the list alone would give them away.
            candidates += _rival(statement, attitude, rng("rival", statement.statement))
    return sorted(candidates[:CANDIDATES], key=place)


def _rival(scale: Statement, attitude: str, rng: random.Random) -> list[Candidate]:
    """The statement with an attitude that is not merely another grade of `attitude`, if it has one."""
    if attitude not in scale.options:
        return []
    others = [option for option in scale.options if side_of(scale, option) != side_of(scale, attitude)]
    return [Candidate(statement=scale.statement, attitude=rng.choice(others), held=False)] if others else []


def _own_category_first(story: Story, pool: Sequence[Statement]) -> list[Sequence[Statement]]:
    """Among distractors of every category, a story of one is given away by the commonest on the list."""
    categories = {value.category or story.category for value in (*story.values, *story.dropped)}
    if len(categories) != 1 or None in categories:
        return [pool]
    return [[one for one in pool if (one.category in categories) is own] for own in (True, False)]


def _unrelated(story: Story, pools: Sequence[Sequence[Statement]], rng: random.Random) -> Iterator[Statement]:
    """Each pool in turn in a random order, less anything that the story may well hold."""
    own = (*story.values, *story.dropped)
    taken = {statement_key(value.statement) for value in own}
    taken |= {statement_key(candidate.statement) for candidate in story.candidates if candidate.held}
    matters = {value.wvs for value in own if value.wvs}
    for pool in pools:
        for statement in _shuffled(pool, rng):
            key = statement_key(statement.statement)
            if key not in taken and statement.wvs not in matters:
                taken.add(key)
                yield statement


def _shuffled(pool: Sequence[Statement], rng: random.Random) -> Iterator[Statement]:
    """Lazy, since a story needs a dozen statements and a pool may hold thousands."""
    moved: dict[int, int] = {}
    for start in range(len(pool)):
        at = rng.randrange(start, len(pool))
        yield pool[moved.get(at, at)]
        moved[at] = moved.get(start, start)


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


def grade(item: Item, picks: Sequence[int] | None) -> tuple[float, float]:
    """Precision and recall. No picks earn 0 on both."""
    if not picks:
        return 0.0, 0.0
    hits = len(set(picks) & set(item.gold))
    return hits / len(set(picks)), hits / len(item.gold)


def reward(item: Item, reply: str | None) -> float:
    """Precision, but 0 for the wrong number of picks, so that one safe pick or all of them earn nothing."""
    picks = read(item, reply)
    return grade(item, picks)[0] if picks and len(picks) == len(item.gold) else 0.0


def answer_text(item: Item) -> str:
    return ", ".join(str(index + 1) for index in item.gold)
