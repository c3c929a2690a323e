"""How many stories go through the writer and checker together."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from more_itertools import chunked

from cqgen.console import one_display
from cqgen.models import ModelSpec
from cqgen.models.remote.interleave import interleave

Item = TypeVar("Item")
Result = TypeVar("Result")

_AHEAD = 8
"""Items under way for each request in flight, so that a request is always ready to go."""


def in_chunks(
    items: Sequence[Item],
    work: Callable[[Sequence[Item]], Result],
    save: Callable[[Result], None],
    models: Sequence[ModelSpec],
    size: int,
) -> None:
    """Run `work` on chunks of `items`, and `save` each result in order. Local models get `size` at once.

    An interruption loses no reply, since each is cached as it arrives.
    """
    served = [_AHEAD * model.concurrency for model in models if model.can("call_server")]
    if len(served) == len(models):
        # A server needs no batches, so each item goes at its own pace and waits for no other's reply.
        with one_display():
            interleave(([item] for item in items), work, save, max(served))
        return
    # Each wave through batch files is a wait, so those runs take all their items at once.
    size = max([size, *served, *(len(items) for model in models if model.can("answer_later"))])
    for chunk in chunked(items, size):
        with one_display():
            save(work(chunk))
