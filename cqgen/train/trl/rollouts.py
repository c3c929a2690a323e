"""Sampling many replies from prompts that share a story, with one copy of the story's cache."""

from collections.abc import Collection, Sequence
from typing import Any

import torch

from cqgen.models.local.branches import Branches


@torch.no_grad()
def sample(
    model: Any, prompts: Sequence[list[int]], max_tokens: int, temperature: float, stops: Collection[int]
) -> list[list[int]]:
    """One reply a prompt, with its stop token if it reached one."""
    replies: list[list[int]] = [[] for _ in prompts]

    def choose(live: list[int], logits: torch.Tensor) -> list[int | None]:
        tokens = torch.multinomial((logits.float() / temperature).softmax(-1), 1)[:, 0].tolist()
        for index, token in zip(live, tokens, strict=True):
            replies[index].append(token)
        return [None if token in stops or len(replies[live[0]]) == max_tokens else token for token in tokens]

    Branches(model).write([prompts], choose)
    return replies
