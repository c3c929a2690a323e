"""How many workers a cluster gets, and what each of them takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cqgen.errors import InputError
from cqgen.models.spec import ModelSpec

_CORES = 8
"""What a worker takes at most for each of its GPUs, and by default where there are none."""


@dataclass(frozen=True)
class Placement:
    workers: int
    cores: int
    gpus: int


def place(nodes: Sequence[Mapping[str, float]], specs: Sequence[ModelSpec], workers: int | None) -> Placement:
    """Size the workers from each node's Ray resources. Each worker holds all of a stage's models."""
    sizes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
    all_cores, all_gpus = (sum(column) for column in zip(*sizes, strict=True))
    gpus = max(map(_gpus, specs)) if all_gpus else 0

    def room(cores: int) -> int:
        return sum(min(own // cores, cards // gpus) if gpus else own // cores for own, cards in sizes)

    usual = room(1) if gpus else max(min(all_cores, 2), all_cores // _CORES)
    workers = workers or max(usual, 1)
    if room(1) < workers:
        raise InputError(
            f"the Ray cluster has room for {room(1)} workers, not {workers}: each needs {gpus} GPUs and a "
            "core on one node. Lower ray.workers or tensor_parallel_size, or add nodes."
        )
    most = _CORES * gpus or max(own for own, _ in sizes)
    return Placement(workers, max(n for n in range(1, most + 1) if room(n) >= workers), gpus)


def _gpus(spec: ModelSpec) -> int:
    return int(spec.engine.get("tensor_parallel_size", 1)) * int(spec.engine.get("pipeline_parallel_size", 1))
