"""Logits in float32 from a model in half precision, whose own are so coarse that labels often tie."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_TOKENS_AT_ONCE = 8192
"""A float32 copy of a whole output layer can take gigabytes."""


@contextmanager
def in_float32(model: Any) -> Iterator[None]:
    """Within this, the model's output layer computes in float32. A float32 model is left alone."""
    with ExitStack() as hooks:
        if model.dtype != torch.float32:
            head = model.get_output_embeddings()
            # An adapter may wrap the layer.
            for layer in head.modules():
                if isinstance(layer, torch.nn.Linear) and layer.weight.shape == head.weight.shape:
                    hooks.enter_context(layer.register_forward_hook(_recomputed))
        yield


def _recomputed(layer: Any, inputs: tuple[torch.Tensor, ...], _: torch.Tensor) -> torch.Tensor:
    states = inputs[0].float()
    logits = torch.cat([states @ part.float().T for part in layer.weight.split(_TOKENS_AT_ONCE)], dim=-1)
    return logits if layer.bias is None else logits + layer.bias.float()
