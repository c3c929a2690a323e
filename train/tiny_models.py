"""Tiny models with random weights, one for each family that cqgen is tested on.

Each has its family's architecture, checkpoint layout and chat template, and a tokenizer of one token a word.
The templates are the copies that TRL ships, so nothing is downloaded.
"""

import re
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedTokenizerFast,
)

WINDOW = 16
"""The sliding window, in tokens: shorter than any story."""
WORDS = (*"ABC", "Answer:", "final", *(f"w{number}" for number in range(200)))
"""What the tokenizer knows, besides its template's control tokens. Other words are all alike to it."""

_VOCABULARY = 256
_CONTROL_TOKEN = re.compile(r"<\|\w+\|>|<\w+_of_\w+>|\[/?[A-Z_]{3,}\]|</s>")
# vLLM's kernels take no smaller heads. Large weights let a wrong mask or position show in the logits.
_TEXT = {
    "vocab_size": _VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 64,
    "initializer_range": 0.1,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
_VISION = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
_SLIDING = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}


@dataclass(frozen=True)
class Family:
    title: str
    model_type: str
    template: str
    """The name of its chat template among TRL's."""
    end: str
    """The token that ends a reply."""
    text: dict[str, Any] = field(default_factory=dict)
    """The language model's config, beyond the sizes that all share."""
    wrapper: dict[str, Any] | None = None
    """Where real checkpoints hold a vision tower too: the rest of the config around the language model's."""


FAMILIES = {
    "llama": Family("Llama", "llama", "llama3_2", "<|eot_id|>", {"tie_word_embeddings": True}),
    "qwen3": Family("Qwen3", "qwen3", "qwen3", "<|im_end|>"),
    "qwen3_moe": Family(
        "Qwen3 MoE",
        "qwen3_moe",
        "qwen3",
        "<|im_end|>",
        {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64},
    ),
    "qwen3_5": Family(
        "Qwen3.5",
        "qwen3_5",
        "qwen3_5_think",
        "<|im_end|>",
        {
            "layer_types": ["linear_attention", "full_attention"],
            "linear_num_key_heads": 1,
            "linear_num_value_heads": 2,
            "linear_key_head_dim": 128,
            "linear_value_head_dim": 128,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 1e7,
                "partial_rotary_factor": 0.25,
                "mrope_interleaved": True,
                "mrope_section": [3, 3, 2],
            },
        },
        {
            "vision_config": {
                "depth": 1,
                "hidden_size": 32,
                "intermediate_size": 32,
                "num_heads": 2,
                "out_hidden_size": _TEXT["hidden_size"],
            }
        },
    ),
    "gemma3": Family(
        "Gemma 3",
        "gemma3",
        "gemma3",
        "<end_of_turn>",
        _SLIDING | {"query_pre_attn_scalar": _TEXT["head_dim"]},
        {
            "vision_config": _VISION | {"image_size": 28, "patch_size": 14, "vision_use_head": False},
            "mm_tokens_per_image": 4,
            "initializer_range": _TEXT["initializer_range"],
        },
    ),
    "mistral3": Family(
        "Mistral 3",
        "mistral3",
        "mistral_medium_3_5",
        "</s>",
        {"model_type": "ministral3"},
        {
            "vision_config": _VISION | {"model_type": "pixtral", "image_size": 28, "patch_size": 14},
            "tie_word_embeddings": False,
        },
    ),
    "phi": Family("Phi", "phi3", "phi3", "<|end|>", {"sliding_window": WINDOW}),
    "gpt_oss": Family(
        "gpt-oss",
        "gpt_oss",
        "gptoss",
        "<|return|>",
        _SLIDING | {"num_local_experts": 4, "num_experts_per_tok": 2},
    ),
}


def write_model(name: str, folder: Path, dtype: torch.dtype = torch.float32) -> Path:
    """Write the model and tokenizer of `FAMILIES[name]` into `folder`, and return the folder."""
    family = FAMILIES[name]
    fields = _TEXT | family.text
    if family.wrapper:
        fields = {"text_config": fields, **family.wrapper}
    loader = AutoModelForImageTextToText if family.wrapper else AutoModelForCausalLM
    torch.manual_seed(0)
    loader.from_config(AutoConfig.for_model(family.model_type, **fields), dtype=dtype).save_pretrained(folder)
    _tokenizer(family).save_pretrained(folder)
    return folder


def _tokenizer(family: Family) -> Any:
    template = (files("trl") / "chat_templates" / f"{family.template}.jinja").read_text(encoding="utf-8")
    control = list(dict.fromkeys(["<|endoftext|>", "<s>", family.end, *_CONTROL_TOKEN.findall(template)]))
    words = [*control, "<unknown>", *WORDS]
    words += [f"spare{number}" for number in range(_VOCABULARY - len(words))]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unknown>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(control)
    # For some families, transformers rebuilds the tokenizer as byte pairs. Added tokens stay whole.
    tokenizer.add_tokens([AddedToken(word, single_word=True) for word in WORDS])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token="<|endoftext|>",
        bos_token="<s>",
        eos_token=family.end,
        chat_template=template,
    )
