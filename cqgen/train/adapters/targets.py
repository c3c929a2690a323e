"""Which of a model's layers a new LoRA adapter goes on. No weight is read, so the meta device serves."""

import copy
import re
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

_NOT_ATTENTION_OR_MLP = re.compile(r"expert|router|per_layer|altup|laurel")
"""Parts of a mixture of experts, and Gemma's side paths."""


def default_targets(model: Any) -> list[str]:
    """Return the names of the linear layers of the language model's attention and dense MLPs."""
    modules, head, others = dict(model.named_modules()), model.get_output_embeddings(), other_towers(model)

    def belongs(name: str) -> bool:
        block, gate, _ = f"{name}.".partition(".gate.")
        routes = gate and hasattr(modules[block], "experts")
        elsewhere = others and re.fullmatch(others, name)
        return not (routes or elsewhere or _NOT_ATTENTION_OR_MLP.search(name))

    linear = (name for name, module in modules.items() if isinstance(module, torch.nn.Linear | Conv1D))
    return [name for name in linear if modules[name] is not head and belongs(name)]


def other_towers(model: Any) -> str | None:
    """Return a regex for the modules outside the language model, or None for a text-only model."""
    if not model.config.sub_configs:
        return None
    decoder = model.get_decoder()
    parts = getattr(decoder, "layers", decoder), model.get_input_embeddings(), model.get_output_embeddings()
    names = [re.escape(name) for name, module in model.named_modules() if module in parts]
    return rf"(?!({'|'.join(names)})(\.|$)).*"


def with_targets(config: Any, model: Any) -> Any:
    """Copy a `LoraConfig`, excluding vision and audio towers, and with default targets if it has none."""
    config = copy.deepcopy(config)
    if config.target_modules is None:
        config.target_modules = _short_names(default_targets(model), model)
    if others := other_towers(model):
        own = config.exclude_modules or ()
        patterns = [own] if isinstance(own, str) else [rf"(.*\.)?{re.escape(name)}" for name in sorted(own)]
        config.exclude_modules = "|".join([others, *patterns])
    return config


def _short_names(names: list[str], model: Any) -> set[str]:
    """For a mixture of experts, shorten names to ones such as `mlp.down_proj`.

    PEFT would shorten full names to `down_proj`, and take that for the experts too on loading the adapter.
    """
    if not any(hasattr(module, "experts") for module in model.modules()):
        return set(names)
    return {re.split(r"\.\d+\.", name, maxsplit=1)[-1] for name in names}
