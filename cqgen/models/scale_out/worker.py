"""What runs on a Ray worker: the backends of one machine, answering jobs."""

import os
import pickle
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from cqgen.errors import CqgenError
from cqgen.models.backends import open_backend
from cqgen.models.interface import Backend
from cqgen.models.spec import ModelSpec, sharing_the_gpu


@dataclass(frozen=True)
class Job:
    role: str
    verb: Literal["generate", "score"]
    requests: list[Any]


@dataclass
class Done:
    identity: dict[str, Any] | None = None
    """The model as this worker sees it: its files and its hardware decide."""
    results: list[Any] = field(default_factory=list)
    error: CqgenError | None = None


class Worker:
    def __init__(self, specs: Mapping[str, ModelSpec], folder: str) -> None:
        # Relative paths of models and adapters are the caller's, where the disk is shared.
        with suppress(OSError):
            os.chdir(folder)
        self._specs = sharing_the_gpu(specs)
        self._opened: dict[str, tuple[Backend, dict[str, Any]]] = {}

    def __call__(self, batch: Any) -> dict[str, list[Any]]:
        jobs = [pickle.loads(job) for job in batch["job"].to_pylist()]
        return {"number": batch["number"].to_pylist(), "done": [pickle.dumps(self._do(job)) for job in jobs]}

    def _do(self, job: Job) -> Done:
        done = Done()
        try:
            if job.role not in self._opened:
                backend = open_backend(self._specs[job.role])
                self._opened[job.role] = backend, backend.identity()
            backend, done.identity = self._opened[job.role]
            done.results.extend(getattr(backend, job.verb)(job.requests))
        except CqgenError as error:
            done.error = error
        return done
