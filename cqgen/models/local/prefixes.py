"""Finding the prompts that share a story."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from more_itertools import split_when

from cqgen.models.interface import Request, text_of

T = TypeVar("T")


def common_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    shorter = min(len(first), len(second))
    return next((n for n in range(shorter) if first[n] != second[n]), shorter)


def prompt_text(request: Request) -> str:
    return "\n".join(map(text_of, request.messages))


def by_story(requests: Iterable[Request]) -> list[list[Request]]:
    """Group neighbouring requests: each joins the one before if the first half of its text is the same."""

    def apart(previous: Request, request: Request) -> bool:
        text = prompt_text(request)
        return not prompt_text(previous).startswith(text[: len(text) // 2])

    return list(split_when(requests, apart))


def even_size(count: int, most: int) -> int:
    """Return the size that splits `count` things into the fewest, most even parts of at most `most`."""
    return math.ceil(count / math.ceil(count / most)) if count else most


def in_rows(
    prompts: Iterable[tuple[T, list[int]]], size: int, branch_tokens: int
) -> Iterator[list[tuple[T, list[int]]]]:
    """Cut a story's prompts into rows of at most `size`, whose branches add at most `branch_tokens`."""
    row: list[tuple[T, list[int]]] = []
    added = 0
    for owner, ids in prompts:
        added += len(ids) - common_length(row[-1][1], ids) if row else 0
        if len(row) == size or added > branch_tokens:
            yield row
            row, added = [], 0
        row.append((owner, ids))
    if row:
        yield row
