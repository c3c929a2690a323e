"""Choose the turns that bear on a statement, from each turn's similarity to it.

The constants were chosen on `starter:validation` and a quarter of `starter:train`.
"""

from collections.abc import Mapping, Sequence

from cqgen.domain.records import Story

Passage = tuple[int, ...]
"""The numbers of neighbouring turns."""

_WIDTHS = (2, 3)
_WORTH_A_TURN = 0.12
"""The cosine above which a further turn adds more than it distracts."""
_NEIGHBOURS = ((-2, 0.3), (-1, 0.5), (0, 1.0), (1, 0.5), (2, 0.3))
"""A reply such as "Me too" has its topic from the turns around it."""
_CLOSE_CALL = 0.12
_FAINT_SPAN, _FAINT_TURN = 0.05, 0.2
"""A rival that scores no more than this is too seldom right to be worth judging."""


def candidates(story: Story, cosines: Sequence[float], speaker: str | None) -> list[Passage]:
    """Return the likeliest passage, then its rival elsewhere in the story if the two are too close to call.

    For a `speaker` who has turns, a passage is one of those. A story with no turns has one empty passage.
    """
    if not cosines:
        return [()]
    if own := [number for number, turn in enumerate(story.turns) if turn.speaker == speaker]:
        scores: dict[Passage, float] = {(number,): _with_neighbours(cosines, number) for number in own}
    else:
        widths = [width for width in _WIDTHS if width <= len(cosines)] or [1]
        spans = (range(start, start + width) for width in widths for start in range(len(cosines) - width + 1))
        scores = {tuple(span): sum(cosines[n] - _WORTH_A_TURN for n in span) for span in spans}
    best, *others = sorted(scores, key=lambda passage: -scores[passage])
    least = max(scores[best] - _CLOSE_CALL, _FAINT_TURN if own else _FAINT_SPAN)
    rivals = (passage for passage in others if set(passage).isdisjoint(best) and scores[passage] > least)
    return [best, *list(rivals)[:1]]


def taken_by_others(story: Story, cosines: Mapping[str, Sequence[float]]) -> dict[str, frozenset[int]]:
    """For each of a story's statements, return the turns that belong to another of them.

    A turn belongs to another statement if it lies in that one's passage and is nearer to it.
    """
    best = {statement: candidates(story, own, None)[0] for statement, own in cosines.items()}
    return {
        statement: frozenset(n for other in cosines for n in best[other] if cosines[other][n] > own[n])
        for statement, own in cosines.items()
    }


def _with_neighbours(cosines: Sequence[float], number: int) -> float:
    near = ((number + step, weight) for step, weight in _NEIGHBOURS)
    return sum(weight * cosines[place] for place, weight in near if 0 <= place < len(cosines))
