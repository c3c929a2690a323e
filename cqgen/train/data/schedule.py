"""Which items share a training step: those of one story, or short ones beside their contrasts."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate, count
from statistics import mode
from typing import TypeVar

from more_itertools import chunked, map_reduce

from cqgen.store.hashing import rng_for

T = TypeVar("T")

STEP_ITEMS = 8


def in_contrast(
    items: Iterable[T], key: Callable[[T], Hashable], seed: int, length: Callable[[T], int] | None = None
) -> list[list[T]]:
    """Split short items into steps of about `STEP_ITEMS`, keeping those with the same `key` together.

    Twins differ only in their attitudes, so a step that holds both teaches the attitude and not the topic.
    With `length`, a step's items are of like length, which saves padding.
    """
    alike = map_reduce(items, key)
    groups = rng_for("contrasts", seed).sample(list(alike.values()), len(alike))
    if length:
        groups.sort(key=lambda group: max(map(length, group)))
    steps: list[list[T]] = []
    for group in groups:
        for part in chunked(group, STEP_ITEMS):
            if room := next((step for step in steps[-3:] if len(step) + len(part) <= STEP_ITEMS), None):
                room += part
            else:
                steps.append(part)
    return steps


def usual_step(sizes: Sequence[int]) -> int:
    """Choose the prompts a step, from each story's number of items: a whole story, or an even part."""
    usual = mode(sizes)
    size = 4 if usual == 1 else next((n for n in range(8, 1, -1) if usual % n == 0), 4)
    return min(size, sum(sizes))


def order(sizes: Sequence[int], per_step: int, total: int, seed: int) -> list[int]:
    """Return `total` item numbers in training order, story by story. Each epoch holds every item once."""
    starts = list(accumulate(sizes, initial=0))
    schedule: list[int] = []
    for epoch in count():
        rng = rng_for("grpo order", seed, epoch)
        steps, rest = [], []
        for story in rng.sample(range(len(sizes)), len(sizes)):
            items = rng.sample(range(starts[story], starts[story + 1]), sizes[story])
            while len(items) >= per_step:
                steps.append(items[:per_step])
                items = items[per_step:]
            rest += items
        # The step that the last epoch left open is filled first, so that later ones begin with a story.
        filling = -len(schedule) % per_step
        while len(rest) < filling and steps:
            rest += steps.pop()
        schedule, rest = schedule + rest[:filling], rest[filling:]
        while len(rest) >= per_step:
            steps.append(rest[:per_step])
            rest = rest[per_step:]
        rng.shuffle(steps)
        schedule += [item for step in steps for item in step] + rest
        if len(schedule) >= total:
            break
    return schedule[:total]
