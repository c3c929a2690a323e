"""What depends on the device: precision, checkpointing, batch size and advice when memory runs out."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from cqgen.errors import CqgenError
from cqgen.models.local import runtime
from cqgen.models.spec import ModelSpec

_MEMORY_ERRORS = ("out of memory", "can't allocate memory", "cache memory", "free memory on device")


def device_defaults(spec: ModelSpec) -> dict[str, Any]:
    """TRL turns on bfloat16 and checkpointing everywhere, and both are very slow on a CPU."""
    cuda = runtime.device() == "cuda"
    dtype = runtime.dtype_name(spec)
    return {
        "use_cpu": runtime.device() == "cpu",
        "bf16": cuda and dtype == "bfloat16",
        "fp16": cuda and dtype == "float16",
        "gradient_checkpointing": False,
        "dataloader_pin_memory": cuda,
    }


def tokens_that_fit(model: Any, reserved: float = 0.0) -> float:
    """A cautious estimate of the tokens whose activations fit the GPU without checkpointing.

    `reserved` is the share of its memory that something else will take.
    """
    if model.device.type != "cuda":
        return float("inf")
    free, total = torch.cuda.mem_get_info(model.device)
    config = model.config.get_text_config()
    # A layer keeps about 40 hidden-size vectors a token; LoRA's float32 inputs add about half again.
    layers = 60 * config.hidden_size * config.num_hidden_layers * model.dtype.itemsize
    logits = 3 * 4 * config.vocab_size
    return float(0.8 * (free - reserved * total) / (layers + logits))


def peak_memory() -> dict[str, float]:
    if not torch.cuda.is_available():
        return {}
    return {"peak_gpu_gib": round(torch.cuda.max_memory_allocated() / 2**30, 2)}


def is_memory_error(error: Exception) -> bool:
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in _MEMORY_ERRORS)


@contextmanager
def attention_for_varied_lengths() -> Iterator[None]:
    """cuDNN's attention builds a plan for each new shape, and nearly every row here has a new one."""
    enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(enabled)


@contextmanager
def memory_advice(kind: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, MemoryError) as error:
        if not is_memory_error(error):
            raise
        batch = (
            "trainer.per_device_train_batch_size=1"
            if kind == "sft"
            else "trainer.per_device_train_batch_size=2, fewer rollouts or a lower max_tokens; with vLLM, "
            "another trainer.vllm_gpu_memory_utilization or trainer.vllm_mode=server"
        )
        raise CqgenError(
            f"training ran out of memory ({runtime.first_line(error)}). With --set, try "
            f"trainer.gradient_checkpointing=true; {batch}; or max_length=N, which leaves out longer rows. "
            "Otherwise use a smaller model."
        ) from None
