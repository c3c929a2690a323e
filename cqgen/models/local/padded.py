"""Inference in plain left-padded batches, for the models that `Branches` would get wrong."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from cqgen.models.local.sampling import Sampler


def rescaled_after(config: Any) -> float:
    """Return the length past which a model encodes all of a batch's positions anew, as Phi does."""
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    return rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else math.inf


class Padded:
    """Has the methods of `Branches`, but computes every prompt whole, in left-padded batches."""

    def __init__(self, model: Any, context: int) -> None:
        self._model = model
        self._context = context
        self._stop = model.generation_config.eos_token_id[0]

    def next_logits(self, prompts: Sequence[list[int]]) -> tuple[torch.Tensor, list[int]]:
        lengths = [len(prompt) for prompt in prompts]
        logits = []
        for part in [[ids] for ids in prompts] if self._straddles(min(lengths), max(lengths)) else [prompts]:
            inputs = self._inputs(part)
            positions = (inputs["attention_mask"].cumsum(dim=1) - 1).clamp(min=0)
            logits.append(self._model(**inputs, position_ids=positions, logits_to_keep=1).logits[:, -1])
        return torch.cat(logits), lengths

    def write(self, rows: Sequence[Sequence[list[int]]], choose: Sampler) -> None:
        limits = [request.max_tokens for request in choose.requests]
        prompts = [prompt for row in rows for prompt in row]
        numbers = list(range(len(prompts)))
        # Every row runs as long as the longest, so that must fit too.
        longest = max(map(len, prompts)) + max(limits)
        fits = longest <= self._context and not self._straddles(min(map(len, prompts)), longest)
        for part in [numbers] if fits else [[number] for number in numbers]:
            self._model.generate(
                **self._inputs([prompts[number] for number in part]),
                max_new_tokens=max(limits[number] for number in part),
                logits_processor=[_ForceTokens(part, choose, self._stop)],
            )

    def _straddles(self, shortest: int, longest: int) -> bool:
        return shortest <= rescaled_after(self._model.config) < longest

    def _inputs(self, prompts: Sequence[list[int]]) -> dict[str, torch.Tensor]:
        width = max(map(len, prompts))
        inputs = {
            "input_ids": [[self._stop] * (width - len(ids)) + ids for ids in prompts],
            "attention_mask": [[0] * (width - len(ids)) + [1] * len(ids) for ids in prompts],
        }
        return {name: torch.tensor(rows, device=self._model.device) for name, rows in inputs.items()}


class _ForceTokens:
    """A logits processor that leaves one token possible in each row: the chosen one, or else a stop."""

    def __init__(self, numbers: list[int], choose: Sampler, stop: int) -> None:
        self._numbers, self._choose, self._stop = numbers, choose, stop
        self._live = list(range(len(numbers)))

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        live = self._live
        tokens = self._choose([self._numbers[row] for row in live], scores[live]) if live else []
        chosen = {row: token for row, token in zip(live, tokens, strict=True) if token is not None}
        self._live = list(chosen)
        only = torch.full_like(scores, -torch.inf)
        only[list(range(len(only))), [chosen.get(row, self._stop) for row in range(len(only))]] = 0
        return only
