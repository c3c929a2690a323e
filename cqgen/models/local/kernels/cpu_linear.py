"""Linear layers through oneDNN where a CPU decodes a batch: on few rows it outruns torch's default."""

from functools import partial
from typing import Any

import torch

_FEW_ROWS = range(4, 257)


def install(model: Any) -> None:
    """For inference. A model that is not in float32 on an x86 CPU is left alone."""
    fits = model.device.type == "cpu" and model.dtype == torch.float32
    if fits and torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available():
        for module in model.modules():
            if type(module) is torch.nn.Linear:
                module.forward = partial(_forward, module)


def _forward(layer: Any, states: torch.Tensor) -> torch.Tensor:
    if torch.is_grad_enabled() or states.numel() // layer.in_features not in _FEW_ROWS:
        return torch.nn.functional.linear(states, layer.weight, layer.bias)
    return torch.nn.functional.linear(states.to_mkldnn(), layer.weight, layer.bias).to_dense()
