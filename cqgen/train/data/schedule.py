"""The order of GRPO's prompts: shuffled, but with each step's prompts from one story where possible."""

from collections.abc import Sequence
from itertools import count
from statistics import mode

from cqgen.store.hashing import rng_for


def usual_step(sizes: Sequence[int]) -> int:
    """Prompts a step for stories with these numbers of items: whole stories, or an even part of one."""
    usual = mode(sizes)
    size = 4 if usual == 1 else next((n for n in range(8, 1, -1) if usual % n == 0), 4)
    return min(size, sum(sizes))


def order(sizes: Sequence[int], per_step: int, total: int, seed: int) -> list[int]:
    """`total` item numbers, counted through the stories in turn. Each epoch holds every item once."""
    starts = [0]
    for size in sizes:
        starts.append(starts[-1] + size)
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
