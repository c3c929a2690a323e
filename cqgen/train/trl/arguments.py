"""TRL's and PEFT's configs: our defaults, overlaid with whatever the user set."""

import dataclasses
import difflib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from peft import LoraConfig

from cqgen.errors import InputError
from cqgen.models.local.runtime import first_line
from cqgen.train.hardware import device_defaults
from cqgen.train.launch import process_count
from cqgen.train.settings import TrainSettings

_LORA = {"r": 8, "lora_alpha": 64, "lora_dropout": 0.0}

EVERY_EPOCH = {
    "eval_strategy": "epoch",
    "per_device_eval_batch_size": 1,
    "prediction_loss_only": True,
    "metric_for_best_model": "loss",
}
"""How a supervised trainer uses validation rows."""

_OURS = {
    "output_dir": "use --out",
    "resume_from_checkpoint": "repeat the command to resume",
    "logging_steps logging_strategy": "every step goes into curves.jsonl",
    "model_init_kwargs trust_remote_code": "use the model's own settings, such as model.dtype",
    "chat_template_kwargs chat_template_path eos_token pad_token": (
        "prompts must be those of evaluation; use model.chat_template_kwargs"
    ),
    "packing packing_strategy eval_packing padding_free": "each story is packed already; see `pack`",
    "truncation_mode": "rows are never cut; see `max_length`",
    "dataset_kwargs dataset_text_field remove_unused_columns completion_only_loss assistant_only_loss": (
        "cqgen builds the token ids, with loss on the reply alone"
    ),
    "label_smoothing_factor": "TRL has deprecated it",
    "fsdp fsdp_config parallelism_config": "each process must hold the whole model",
    "auto_find_batch_size": "the batch must stay the same when a run resumes",
}
"""Fields that would be ignored, or would break a promise, each with what to do instead."""
_REFUSED = {key: why for keys, why in _OURS.items() for key in keys.split()}


def check_keys(shape: Any, settings: TrainSettings) -> None:
    """Find a wrong key before any weights load."""
    for section, config, given in (("trainer", shape, settings.trainer), ("lora", LoraConfig, settings.lora)):
        known = [field.name for field in dataclasses.fields(config) if field.init]
        for key in given:
            if key not in known:
                near = difflib.get_close_matches("r" if key == "rank" else key, known, n=1)
                hint = f"; did you mean {near[0]!r}?" if near else "."
                raise InputError(f"{section}.{key} is not a field of {config.__name__}{hint}")
            if section == "trainer" and key in _REFUSED:
                raise InputError(f"trainer.{key} cannot be set: {_REFUSED[key]}.")


def lora_config(settings: TrainSettings, own: Mapping[str, Any] | None = None) -> Any:
    return _build("lora", LoraConfig, {"task_type": "CAUSAL_LM"} | _LORA | dict(own or {}) | settings.lora)


def trainer_config(
    shape: Any, settings: TrainSettings, checkpoints: Path, steps: int, own: Mapping[str, Any]
) -> Any:
    common = {
        "output_dir": str(checkpoints),
        "seed": settings.seed,
        "learning_rate": settings.learning_rate,
        "max_steps": steps,
        "logging_steps": 1,
        # The filter would replace a diverged loss by the running mean.
        "logging_nan_inf_filter": False,
        "save_steps": min(max(steps // 10, 5), 100),
        "save_total_limit": 2,
        "report_to": "none",
        "disable_tqdm": True,
        "remove_unused_columns": False,
        "ddp_find_unused_parameters": False,
    }
    if hasattr(shape, "router_aux_loss_coef"):
        # A mixture of experts keeps its router frozen under LoRA, so there is nothing to balance.
        common["router_aux_loss_coef"] = 0.0
    return _build("trainer", shape, common | device_defaults(settings.model) | dict(own) | settings.trainer)


def whole_number(settings: TrainSettings, key: str, default: int) -> int:
    value = settings.trainer.get(key, default)
    if not isinstance(value, int) or value < 1:
        raise InputError(f"trainer.{key} must be a whole number of at least 1, not {value!r}.")
    return value


def steps_of(settings: TrainSettings, units: int, batch: int, accumulation: int) -> int:
    """The optimiser steps of a supervised run over this many units an epoch."""
    an_epoch = math.ceil(math.ceil(units / (batch * process_count(settings))) / accumulation)
    return settings.steps or math.ceil(settings.epochs * an_epoch)


def _build(section: str, shape: Any, fields: dict[str, Any]) -> Any:
    try:
        return shape(**fields)
    except (TypeError, ValueError, ImportError) as error:
        raise InputError(f"the {section} settings are refused: {first_line(error)}") from error
