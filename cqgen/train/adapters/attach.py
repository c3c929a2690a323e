"""Putting a new or a saved adapter on a model, for training or merging."""

import re
from pathlib import Path
from typing import Any

import torch
from peft import get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.tuners.tuners_utils import BaseTunerLayer
from safetensors.torch import load_file

from cqgen.console import warn
from cqgen.errors import InputError
from cqgen.models.local import runtime
from cqgen.models.local.adapters import check_adapter, load_adapter
from cqgen.models.local.chat import Chat
from cqgen.models.spec import ModelSpec
from cqgen.train.adapters.targets import other_towers, with_targets


def with_saved_adapter(base: Any, spec: ModelSpec, chat: Chat, trainable: bool) -> Any:
    """Attach `spec.adapter`. Raises InputError if it does not fit the model, or changes nothing."""
    check_adapter(spec)
    if trainable:
        _require_trainable(base)
    towers = other_towers(base)
    model = load_adapter(base, spec, chat, trainable)
    # Text gives a vision tower no gradient, and DDP stops on a trainable weight without one.
    for name, module in base.named_modules():
        if towers and isinstance(module, BaseTunerLayer) and re.fullmatch(towers, name):
            module.requires_grad_(False)
    return model


def with_new_adapter(base: Any, config: Any) -> Any:
    """Attach a new adapter. A `LoraConfig` that names no `target_modules` gets the default ones."""
    _require_trainable(base)
    try:
        model = get_peft_model(base, with_targets(config, base))
    except (TypeError, ValueError) as error:
        raise InputError(f"the lora settings do not fit the model: {runtime.first_line(error)}") from error
    if model.active_peft_config.target_parameters:
        warn(
            "the lora settings adapt a mixture's experts or router, which vLLM may refuse. "
            "Use the adapter with hf:, or leave out lora.target_modules and lora.target_parameters."
        )
    return model


def _require_trainable(base: Any) -> None:
    quantizer = getattr(base, "hf_quantizer", None)
    if quantizer and not quantizer.is_trainable:
        method = quantizer.quantization_config.quant_method
        raise InputError(
            f"{base.name_or_path} is quantized with {getattr(method, 'value', method)}, which passes no "
            "gradients. Train a bfloat16 release of the model."
        )


def restore(model: Any, checkpoint: Path) -> None:
    """Load a checkpoint's adapter weights. PEFT alone would pass over those that match no layer."""
    saved = load_file(checkpoint / "adapter_model.safetensors")
    own = get_peft_model_state_dict(model, save_embedding_layers=False)
    if differing := sorted(name for name in saved.keys() ^ own.keys() if ".lora_" in name):
        raise InputError(
            f"{checkpoint} adapts other layers than this run would, such as {differing[0]}. "
            "Give it as --adapter, with a new --out."
        )
    set_peft_model_state_dict(model, saved)


def trained_weights(model: Any) -> dict[str, torch.Tensor]:
    return {name: p.detach().to("cpu", copy=True) for name, p in model.named_parameters() if p.requires_grad}
