"""Setting up for, and cleaning up after, the vLLM engine that TRL starts inside the training process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

from cqgen.models.local.vllm import quiet_variables
from cqgen.models.private.vllm import shut_down_colocated, updatable_weights


@contextmanager
def environment(args: Any) -> Iterator[None]:
    """Quieten vLLM, and restore the variables afterwards: a later stage would take TRL's for a launcher's."""
    on_cpu = args.use_vllm and args.vllm_mode == "colocate" and args.device.type == "cpu"
    with patch.dict(os.environ, quiet_variables()), updatable_weights() if on_cpu else nullcontext():
        yield


@contextmanager
def released(trainer: Any) -> Iterator[None]:
    """Shut the engine down afterwards, or it would hold its share of the GPU through later stages."""
    alone = trainer.args.world_size == 1
    try:
        yield
    finally:
        if trainer.use_vllm and trainer.vllm_mode == "colocate" and alone:
            shut_down_colocated(trainer)
