"""What depends on the device: precision, checkpointing, batch size and advice when memory runs out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import torch
from accelerate.utils import gather_object

from cqgen.errors import CqgenError, InputError
from cqgen.models.local import runtime
from cqgen.models.memory import Device
from cqgen.models.spec import ModelSpec
from cqgen.train.job import process_state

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


def require_bitsandbytes() -> None:
    if not find_spec("bitsandbytes"):
        raise InputError('--quantize needs bitsandbytes. In cqgen\'s folder: pip install ".[quantize]"')


def training_device() -> Device:
    """This process's device, with the least memory of any in the launch, so that all plan alike."""
    process_state()  # Picks this process's GPU.
    own = Device.here()
    return replace(own, memory=min(gather_object([own.memory])))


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
            "Otherwise use --quantize 4bit, or a smaller model."
        ) from None
