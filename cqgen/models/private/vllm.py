"""Stopping a vLLM engine and noticing its death. `vllm.LLM` has no public way to do either."""

from typing import Any


def shut_down(llm: Any) -> None:
    """Stop the engine of a `vllm.LLM`, which frees its share of the GPU."""
    llm.llm_engine.engine_core.shutdown()


def shut_down_colocated(trainer: Any) -> None:
    """Stop the engine that TRL's GRPO trainer started in this process, and end its process groups."""
    from vllm.distributed.parallel_state import cleanup_dist_env_and_memory

    shut_down(trainer.vllm_generation.llm)
    del trainer.vllm_generation
    cleanup_dist_env_and_memory()


def engine_dead_error() -> type[Exception]:
    """Return the class of error that `LLM.generate` raises once its engine has died."""
    from vllm.v1.engine.exceptions import EngineDeadError

    return EngineDeadError
