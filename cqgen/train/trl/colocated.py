"""Cleaning up after the vLLM engine that TRL starts inside the training process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cqgen.models.local.vllm import QUIET


@contextmanager
def environment() -> Iterator[None]:
    """Undo what TRL and vLLM set: a later stage would take their variables for a real launch's."""
    before = dict(os.environ)
    os.environ.update(QUIET)
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def released(trainer: Any) -> Iterator[None]:
    """Shut the engine down afterwards, or it would hold its share of the GPU through later stages."""
    alone = trainer.args.world_size == 1
    try:
        yield
    finally:
        if trainer.use_vllm and trainer.vllm_mode == "colocate" and alone:
            from vllm.distributed.parallel_state import cleanup_dist_env_and_memory

            trainer.vllm_generation.llm.llm_engine.engine_core.shutdown()
            del trainer.vllm_generation
            cleanup_dist_env_and_memory()
