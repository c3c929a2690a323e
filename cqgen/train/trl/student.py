"""The model that is trained, and its rows as token ids."""

from dataclasses import dataclass
from typing import Any

import torch
from transformers import BitsAndBytesConfig, GenerationConfig, set_seed

from cqgen.errors import InputError
from cqgen.models.interface import user
from cqgen.models.local import runtime, tree
from cqgen.models.local.architecture import auto_class, load_config
from cqgen.models.local.chat import Chat
from cqgen.models.local.kernels import cpu_attention
from cqgen.models.local.transformers import context_length
from cqgen.train import hardware
from cqgen.train.adapters import attach
from cqgen.train.data import packing
from cqgen.train.data.corpus import Corpus, Example
from cqgen.train.job import Job, process_state
from cqgen.train.settings import TrainSettings
from cqgen.train.trl import arguments


@dataclass(frozen=True)
class Row:
    example: Example
    pair: packing.Pair


def tokenized(job: Job, corpus: Corpus, chat: Chat, room: int | None = None) -> tuple[list[list[Row]], int]:
    """Each story's rows, and the number left out as too long. `room` stands for a reply yet to be sampled."""
    spec = job.settings.model
    context = context_length(load_config(spec))
    limit = min(job.settings.max_length or context, context)
    stories, over = [], []
    for examples in corpus.stories:
        rows = []
        for example in examples:
            pair = packing.Pair(chat.prompt_ids(user(example.prompt)), chat.reply_ids(example.reply))
            if (length := len(pair.prompt) + (room or len(pair.reply))) > limit:
                over.append(length)
            else:
                rows.append(Row(example, pair))
        stories += [rows] if rows else []
    if not stories:
        raise InputError(
            f"every row is over the limit of {limit} tokens; the shortest has {min(over)}. "
            "Raise max_length, or use shorter stories or a model with a longer context."
        )
    if over:
        job.note(
            f"{len(over)} rows are over the limit of {limit} tokens (up to {max(over)}) and are left out."
        )
    return stories, len(over)


def packs(settings: TrainSettings) -> bool:
    """Whether rows will be packed, as far as the model's config shows."""
    return settings.pack and tree.attends_by_mask(load_config(settings.model))


def load_student(job: Job, chat: Chat) -> tuple[Any, bool]:
    """The model with a trainable adapter, on this process's device; and whether its rows may be packed."""
    settings, spec = job.settings, job.settings.model
    config = arguments.lora_config(settings)
    base = runtime.load_weights(auto_class(spec), spec, **_placement(settings))
    cpu_attention.install(base)
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    # Rollouts stop where evaluation's replies do, and inherit none of the model's sampling defaults.
    own = base.generation_config.eos_token_id
    stops = [chat.end_of_turn, *(own if isinstance(own, list) else [] if own is None else [own])]
    tokenizer = chat.tokenizer
    stops = list(dict.fromkeys(stops))
    # Trainer would align these with the tokenizer's itself, and warn that it had.
    special = {"bos_token_id": tokenizer.bos_token_id, "pad_token_id": tokenizer.pad_token_id}
    base.generation_config = GenerationConfig(eos_token_id=stops, **special)
    obstacle = packing.obstacle(base) if settings.pack else None
    if obstacle:
        job.note(f"{spec.target} computes a story again for each question, which is slower: {obstacle}.")
    set_seed(settings.seed)
    if spec.adapter:
        if settings.lora:
            job.note(f"The lora settings are not used: training goes on with the adapter {spec.adapter}.")
        model = attach.with_saved_adapter(base, spec, chat, trainable=True)
    else:
        model = attach.with_new_adapter(base, config)
    return model, settings.pack and not obstacle


def _placement(settings: TrainSettings) -> dict[str, Any]:
    """Weights go straight to this process's device, and into 4 bits on the way if asked."""
    placed: dict[str, Any] = {"device_map": {"": process_state().device}}
    if not settings.quantize:
        return placed
    hardware.require_bitsandbytes()
    four_bit = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=runtime.dtype_name(settings.model),
    )
    return placed | {"quantization_config": four_bit}
