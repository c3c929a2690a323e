"""Linear layers for a CPU. They can skip padding, and use oneDNN where it is faster than torch's default."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch

_ONEDNN_ROWS = range(4, sys.maxsize if torch.backends.cpu.get_cpu_capability() == "AVX512" else 257)
"""The default, MKL, is slow on few rows, and on AMD's AVX-512 cores half as fast on any number."""
_TAKEN: ContextVar[torch.Tensor | None] = ContextVar("taken", default=None)


def install(model: Any) -> None:
    """A model that is not in float32 on an x86 CPU is left alone."""
    fits = model.device.type == "cpu" and model.dtype == torch.float32
    if fits and torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available():
        for module in model.modules():
            if type(module) is torch.nn.Linear:
                module.forward = partial(_forward, module)


@contextmanager
def only(taken: torch.Tensor) -> Iterator[None]:
    """Compute the tokens that `taken[row, slot]` marks. The others get zeros, so no token may see them."""
    token = _TAKEN.set(None if taken.all() else taken)
    try:
        yield
    finally:
        _TAKEN.reset(token)


def _forward(layer: Any, states: torch.Tensor) -> torch.Tensor:
    if (taken := _TAKEN.get()) is None or states.shape[:-1] != taken.shape:
        return _product(layer, states)
    result = states.new_zeros(*taken.shape, layer.out_features)
    result[taken] = _product(layer, states[taken])
    return result


def _product(layer: Any, states: torch.Tensor) -> torch.Tensor:
    learns = torch.is_grad_enabled() and layer.weight.requires_grad
    if learns or states.numel() // layer.in_features not in _ONEDNN_ROWS:
        return torch.nn.functional.linear(states, layer.weight, layer.bias)
    return torch.nn.functional.linear(states.to_mkldnn(), layer.weight, layer.bias).to_dense()
