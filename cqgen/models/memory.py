"""The memory that a model needs, worked out from its config. No weights are read."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from cqgen.errors import InputError
from cqgen.models.local import runtime
from cqgen.models.local.architecture import load_config
from cqgen.models.spec import ModelSpec

GIB = 2**30
_LARGE_CARD_GIB = 79
_SCALES = 1.04
"""Quantised weights come with a scale for each block."""


@dataclass(frozen=True)
class Device:
    gpu: bool
    memory: float
    """The bytes that a job may take."""
    overhead: ClassVar[float] = 0.6 * GIB
    """The bytes that CUDA's context, or Python and its libraries, hold before any model loads."""

    @classmethod
    def here(cls) -> Self:
        """What is free on this machine's GPU, or else its main memory."""
        import psutil
        import torch

        if torch.cuda.is_available():
            free, total = torch.cuda.mem_get_info()
            allowed = torch.cuda.get_per_process_memory_fraction() * total
            return cls(True, min(free + torch.cuda.memory_reserved(), allowed))
        return cls(False, psutil.virtual_memory().total)

    @classmethod
    def for_model(cls, spec: ModelSpec) -> Self:
        """The device to plan for: this one, or an 80 GB card for a `vllm:` model where there is no GPU."""
        here = cls.here()
        return cls(True, _LARGE_CARD_GIB * GIB) if not here.gpu and spec.can("reserve_gpu") else here


@dataclass(frozen=True)
class Size:
    """A model's dimensions. Widths are numbers a token in one layer."""

    weights: float
    """Bytes."""
    itemsize: int
    layers: int
    hidden: int
    queries: int
    keys: int
    mlp: int
    vocabulary: int

    @classmethod
    def of(cls, spec: ModelSpec, device: Device, four_bit: bool = False) -> Self:
        import torch

        config = load_config(spec)
        text = config.get_text_config()
        itemsize = 4 if spec.dtype == "float32" or (spec.dtype == "auto" and not device.gpu) else 2
        heads = text.num_attention_heads
        head = getattr(text, "head_dim", None) or text.hidden_size // heads
        body = _empty(config, spec)
        embeddings = body.get_input_embeddings().weight.numel()
        inner = body.num_parameters() - embeddings
        own_head = spec.can("write_text") and not getattr(config, "tie_word_embeddings", True)
        if bits := _stored_bits(config):
            quantised = inner
        else:
            # bitsandbytes leaves a mixture's experts as they are.
            linear = (one.weight.numel() for one in body.modules() if isinstance(one, torch.nn.Linear))
            bits, quantised = 4, sum(linear) if four_bit else 0
        plain = inner - quantised + embeddings * (1 + own_head)
        return cls(
            weights=plain * itemsize + quantised * bits / 8 * _SCALES,
            itemsize=itemsize,
            layers=text.num_hidden_layers,
            hidden=text.hidden_size,
            queries=heads * head,
            keys=(getattr(text, "num_key_value_heads", None) or heads) * head,
            mlp=_mlp_width(text),
            vocabulary=text.vocab_size if spec.can("write_text") else 0,
        )

    def cache(self, tokens: float) -> float:
        """The bytes of these tokens' keys and values."""
        return tokens * 2 * self.keys * self.layers * self.itemsize

    def working(self, tokens: float) -> float:
        """The bytes that one layer needs while it computes these tokens."""
        return tokens * (4 * self.hidden + 3 * self.mlp) * self.itemsize


def inference_gib(spec: ModelSpec, tokens: int, device: Device | None = None) -> float:
    """The peak memory of a model that holds this many tokens at once."""
    device = device or Device.for_model(spec)
    size = Size.of(spec, device)
    return (device.overhead + size.weights + size.cache(tokens) + size.working(tokens)) / GIB


def _empty(config: Any, spec: ModelSpec) -> Any:
    import torch
    from transformers import AutoModel

    try:
        with torch.device("meta"):
            return AutoModel.from_config(config, trust_remote_code=spec.trust_remote_code)
    except ValueError as error:
        raise InputError(f"cannot build {spec.target}: {runtime.first_line(error)}") from error


def _stored_bits(config: Any) -> int | None:
    """The bits a weight of a checkpoint that comes quantised."""
    if not (stored := getattr(config, "quantization_config", None)):
        return None
    return int(stored.get("bits") or (4 if "fp4" in str(stored) or stored.get("load_in_4bit") else 8))


def _mlp_width(text: Any) -> int:
    dense = getattr(text, "intermediate_size", None) or 4 * text.hidden_size
    if experts := getattr(text, "num_experts_per_tok", None):
        return int(experts * getattr(text, "moe_intermediate_size", dense))
    return int(dense)
