"""Checking and loading a saved adapter. PEFT and vLLM would both load one that fits only in part."""

import warnings
from pathlib import Path
from typing import Any

from cqgen.console import warn
from cqgen.errors import InputError
from cqgen.models.interface import user
from cqgen.models.local import runtime
from cqgen.models.local.architecture import auto_class, load_config
from cqgen.models.local.chat import Chat
from cqgen.models.spec import ModelSpec

Shapes = dict[str, tuple[int, ...]]


def check_adapter(spec: ModelSpec) -> None:
    """Refuse an adapter unless each of its weights has a place in the model, and each place a weight.

    The model's weights are not read, so this is quick and serves every engine.
    """
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    assert spec.adapter
    try:
        weights = load_file(spec.adapter / "adapter_model.safetensors")
        needed, allowed = _places(spec)
    except (OSError, KeyError, TypeError, ValueError, SafetensorError) as error:
        raise _does_not_fit(spec, runtime.first_line(error)) from error
    for name, weight in weights.items():
        if name not in allowed:
            raise _does_not_fit(spec, f"the model has no place for {name}")
        if tuple(weight.shape) != allowed[name]:
            raise _does_not_fit(spec, f"{name} has the shape {tuple(weight.shape)}, not {allowed[name]}")
        if not weight.isfinite().all():
            raise InputError(f"the adapter {spec.adapter} holds NaN or infinite weights. Train it again.")
    if missing := sorted(needed.keys() - weights.keys()):
        raise _does_not_fit(spec, f"it lacks {len(missing)} of {len(needed)} weights, such as {missing[0]}")
    # A classifier's head is saved whole, trained or not, so it shows nothing.
    classifier = spec.can("judge_entailment")
    trained = (name for name in weights if ".lora_A." not in name and (".lora_" in name or not classifier))
    if not any(weights[name].any() for name in trained):
        raise runtime.inert_adapter(spec)


def load_adapter(base: Any, spec: ModelSpec, chat: Chat, trainable: bool = False) -> Any:
    """Put `spec.adapter` on a language model. Raises InputError if that leaves its output unchanged."""
    from peft import PeftModel

    before = trial_logits(base, chat)
    try:
        model = PeftModel.from_pretrained(base, str(spec.adapter), is_trainable=trainable)
    except (RuntimeError, ValueError) as error:
        raise _does_not_fit(spec, runtime.first_line(error)) from error
    if trial_logits(model, chat).equal(before):
        raise runtime.inert_adapter(spec)
    return model


def trial_logits(model: Any, chat: Chat) -> Any:
    """Return the logits at each token of a fixed prompt. Leaves the model in eval mode."""
    import torch

    ids = torch.tensor([chat.prompt_ids(user("Hello"))], device=model.device)
    with torch.no_grad():
        return model.eval()(input_ids=ids).logits[0].float()


def _does_not_fit(spec: ModelSpec, cause: str) -> InputError:
    return InputError(
        f"the adapter {spec.adapter} does not fit {spec.target}: {cause.rstrip('.')}. "
        "Give the model that it was trained on."
    )


def _places(spec: ModelSpec) -> tuple[Shapes, Shapes]:
    """Return the shapes of the weights that the adapter must have, and of all that it may have."""
    import torch
    from peft import PeftConfig, get_peft_model, get_peft_model_state_dict
    from transformers import AutoModelForSequenceClassification

    config = PeftConfig.from_pretrained(str(spec.adapter))
    base = config.base_model_name_or_path
    if base and base != spec.target and not Path(base).is_absolute() and not Path(spec.target).is_dir():
        warn(f"the adapter {spec.adapter} was trained on {base}, not on {spec.target}.")
    architecture = load_config(spec)
    # Some ways to initialise an adapter read the base weights, and there are none here.
    config.init_lora_weights = True
    loader = AutoModelForSequenceClassification if spec.can("judge_entailment") else auto_class(spec)
    with warnings.catch_warnings(action="ignore"):
        with torch.device("meta"):
            empty = loader.from_config(architecture, trust_remote_code=spec.trust_remote_code)
        model = get_peft_model(empty, config, low_cpu_mem_usage=True)
        needed, allowed = (get_peft_model_state_dict(model, save_embedding_layers=s) for s in (False, True))
    return {k: tuple(v.shape) for k, v in needed.items()}, {k: tuple(v.shape) for k, v in allowed.items()}
