"""What `vllm.LLM` has no public way to do: stop, tell of its death, or take new weights on a CPU."""

from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch


def shut_down(llm: Any) -> None:
    """Stop the engine of a `vllm.LLM`, which frees its share of the GPU."""
    llm.llm_engine.engine_core.shutdown()


def shut_down_colocated(trainer: Any) -> None:
    """Stop the engine that TRL's GRPO trainer started in this process, and end its process groups."""
    from vllm.distributed.parallel_state import cleanup_dist_env_and_memory

    shut_down(trainer.vllm_generation.llm)
    del trainer.vllm_generation
    cleanup_dist_env_and_memory()


def updatable_weights() -> AbstractContextManager[Any]:
    """For an engine built in this process. On AVX-512, vLLM would pack its weights beyond TRL's reach."""
    import torch

    def plain(layer: Any, remove_weight: bool) -> None:
        layer.cpu_linear = torch.nn.functional.linear

    return patch("vllm.model_executor.layers.utils.dispatch_cpu_unquantized_gemm", plain)


def engine_dead_error() -> type[Exception]:
    """Return the class of error that `LLM.generate` raises once its engine has died."""
    from vllm.v1.engine.exceptions import EngineDeadError

    return EngineDeadError
