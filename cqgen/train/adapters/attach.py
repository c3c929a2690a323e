"""Putting an adapter on a model: a new one to train, or a saved one that is proved to act."""

from typing import Any

import torch
from peft import PeftModel, get_peft_model

from cqgen.errors import InputError
from cqgen.models.interface import user
from cqgen.models.local import runtime
from cqgen.models.local.adapters import check_adapter
from cqgen.models.local.chat import Chat
from cqgen.models.spec import ModelSpec


def probe(model: Any, chat: Chat) -> torch.Tensor:
    """Log-probabilities on a fixed prompt."""
    ids = torch.tensor([chat.prompt_ids(user("Hello"))], device=model.device)
    with torch.no_grad():
        return model.eval()(input_ids=ids).logits[0, -1].float().log_softmax(-1)


def with_saved_adapter(base: Any, spec: ModelSpec, chat: Chat, trainable: bool) -> Any:
    check_adapter(spec)
    before = probe(base, chat)
    model = PeftModel.from_pretrained(base, str(spec.adapter), is_trainable=trainable)
    if torch.equal(probe(model, chat), before):
        raise runtime.inert_adapter(spec)
    return model


def with_new_adapter(base: Any, config: Any) -> Any:
    try:
        return get_peft_model(base, config)
    except (TypeError, ValueError) as error:
        raise InputError(f"the lora settings do not fit the model: {runtime.first_line(error)}") from error


def trained_weights(model: Any) -> dict[str, torch.Tensor]:
    return {name: p.detach().to("cpu", copy=True) for name, p in model.named_parameters() if p.requires_grad}
