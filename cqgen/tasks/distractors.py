"""The false candidates of value selection, drawn from the values of a set's other stories."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, islice
from typing import Literal, NamedTuple

from more_itertools import unique_everseen

from cqgen.data.splits import near_duplicates
from cqgen.domain.records import Candidate, Statement, Story, Value
from cqgen.domain.text import statement_key
from cqgen.store.hashing import digest, rng_for

Distractors = Literal["matched", "paper"]
CANDIDATES = 15
_TRIES = 200
"""Draws from one group, after which it is taken to have no further distractor for the story."""

_Group = tuple[str, str, str]
"""A language, a split and a category. A distractor comes from the group of a held value."""


class _Offer(NamedTuple):
    statement: str
    attitude: str
    options: tuple[str, ...]
    """Empty where the source gave no scale."""
    wvs: str


class Pool:
    """The values of a set's stories, to draw distractors from. The stories' order does not matter."""

    def __init__(self, stories: Sequence[Story]) -> None:
        self._stories = stories

    @cached_property
    def statements(self) -> list[Statement]:
        """The distinct statements that have a scale."""
        fields = set(Statement.model_fields)
        distinct = {
            Statement(**value.model_dump(include=fields)).model_dump_json()
            for story in self._stories
            for value in story.values
        }
        ordered = map(Statement.model_validate_json, sorted(distinct))
        return list(unique_everseen(ordered, lambda one: statement_key(one.statement)))

    @cached_property
    def _groups(self) -> dict[_Group, tuple[list[_Offer], list[int]]]:
        """Each group's values, and the running total of how often they are held."""
        counts: dict[_Group, Counter[_Offer]] = defaultdict(Counter)
        for story in self._stories:
            for group, offer in _offers(story):
                counts[group][offer] += 1
        return {
            group: (sorted(seen), list(accumulate(seen[offer] for offer in sorted(seen))))
            for group, seen in counts.items()
        }

    def draws(self, group: _Group, rng: random.Random) -> Iterator[_Offer]:
        """Draw values as often as stories hold them, so that a common one is no likelier to be right."""
        offers, totals = self._groups.get(group, ([], []))
        for _ in range(_TRIES if offers else 0):
            yield rng.choices(offers, cum_weights=totals)[0]


def matched(story: Story, held: Sequence[Candidate], pool: Pool, seed: int, hard: bool) -> list[Candidate]:
    """Return `held` among distractors, such that only the story tells which candidates are held.

    Each held value brings the same number of distractors, from its own group. Where the group has too few
    statements, or with `hard`, all of its statements on the list appear with several attitudes. The list is
    empty if that cannot be done.
    """
    known = {(offer.statement, offer.attitude): (group, offer) for group, offer in _offers(story)}
    own: dict[_Group, list[_Offer]] = defaultdict(list)
    for group, offer in sorted(known[one.statement, one.attitude] for one in held):
        own[group].append(offer)
    most = max(CANDIDATES // len(held), 2)
    taken = [*(offer for _, offer in known.values()), *map(_offer, story.dropped)]
    # A story may brush against a statement that it does not show, which would make an unfair distractor.
    taken += [_offer(value) for value in story.values if not value.shown]
    spare = {}
    for group, offers in own.items():
        drawn = pool.draws(group, rng_for("vs", seed, story.cluster, group))
        spare[group] = list(islice(_unrelated(drawn, taken), len(offers) * (most - 1)))
    for each in range(most, 1, -1):
        parts = [_part(own[group], spare[group], each, hard) for group in own]
        if all(parts):
            listed = [entry for part in parts for entry in part]
            return _candidates(listed, held, seed, story.cluster)
    return []


def _offer(value: Value) -> _Offer:
    return _Offer(value.statement, value.attitude, value.options, value.wvs or "")


def _offers(story: Story) -> Iterator[tuple[_Group, _Offer]]:
    def group(category: str | None) -> _Group:
        return story.language, story.split or "", category or story.category or ""

    for value in story.values:
        if value.shown:
            yield group(value.category), _offer(value)
    scaled = {(value.statement, value.attitude) for value in story.values}
    for one in story.candidates:
        if one.held and (one.statement, one.attitude) not in scaled:
            yield group(None), _Offer(one.statement, one.attitude, (), "")


def _unrelated(drawn: Iterator[_Offer], taken: list[_Offer]) -> Iterator[_Offer]:
    """Those on a matter that is not in `taken`, which each then joins."""
    tried: set[str] = set()
    for offer in drawn:
        if offer.statement not in tried and not any(_same_matter(offer, other) for other in taken):
            taken.append(offer)
            yield offer
        tried.add(offer.statement)


def _same_matter(one: _Offer, other: _Offer) -> bool:
    return (
        bool(one.wvs and one.wvs == other.wvs)
        or statement_key(one.statement) == statement_key(other.statement)
        or near_duplicates(one.statement, other.statement)
    )


def _part(own: Sequence[_Offer], spare: Sequence[_Offer], each: int, hard: bool) -> list[tuple[_Offer, int]]:
    """One group's statements and how many attitudes to list each with: `each` candidates a held value.

    All get the same number. Were only the story's statements repeated, the list would give them away.
    """
    fewest = max(min(len(offer.options) for offer in own), 1)
    for times in range(2 if hard and fewest > 1 else 1, min(each, fewest) + 1):
        statements, left_over = divmod(len(own) * each, times)
        usable = [*own, *(offer for offer in spare if max(len(offer.options), 1) >= times)]
        if not left_over and len(usable) >= statements:
            return [(offer, times) for offer in usable[:statements]]
    return []


def _candidates(
    listed: Sequence[tuple[_Offer, int]], held: Sequence[Candidate], seed: int, cluster: str
) -> list[Candidate]:
    true = {(one.statement, one.attitude): one for one in held}
    found = []
    # Statements are placed without regard to their attitudes, so that twins list them alike.
    for offer, times in sorted(listed, key=lambda one: digest("vs order", seed, cluster, one[0].statement)):
        others = [option for option in offer.options if option != offer.attitude]
        rivals = rng_for("vs rivals", seed, cluster, offer.statement).sample(others, times - 1)
        places = {a: digest("vs order", seed, cluster, offer.statement, a) for a in (offer.attitude, *rivals)}
        found += [
            true.get((offer.statement, attitude))
            or Candidate(statement=offer.statement, attitude=attitude, held=False)
            for attitude in sorted(places, key=places.__getitem__)
        ]
    return found


def uniform(
    story: Story, held: Sequence[Candidate], statements: Sequence[Statement], seed: int
) -> list[Candidate]:
    """Return `held` among the CQ-Bench paper's distractors: any unlabelled statements, any attitudes."""
    own = (*story.values, *story.dropped)
    taken = {statement_key(value.statement) for value in own}
    taken |= {statement_key(candidate.statement) for candidate in story.candidates if candidate.held}
    matters = {value.wvs for value in own if value.wvs}
    found = list(held)
    for one in _shuffled(statements, rng_for("vs", seed, story.cluster)):
        if len(found) >= CANDIDATES:
            break
        if statement_key(one.statement) not in taken and one.wvs not in matters:
            taken.add(statement_key(one.statement))
            attitude = rng_for("vs", seed, story.cluster, "attitude", one.statement).choice(one.options)
            found.append(Candidate(statement=one.statement, attitude=attitude, held=False))
    # The last part of the hash keeps the order that stored runs and traces were made with.
    return sorted(
        found[:CANDIDATES], key=lambda c: digest("vs order", seed, story.cluster, c.statement, False)
    )


def _shuffled(pool: Sequence[Statement], rng: random.Random) -> Iterator[Statement]:
    """Lazy, since a story needs a dozen statements and a pool may hold thousands."""
    moved: dict[int, int] = {}
    for start in range(len(pool)):
        at = rng.randrange(start, len(pool))
        yield pool[moved.get(at, at)]
        moved[at] = moved.get(start, start)
