"""The memory of a stage that trains nothing, from its models' configs."""

from collections.abc import Mapping
from dataclasses import dataclass

from cqgen.experiment.forecast.calls import Calls
from cqgen.models.memory import GIB, Device, inference_gib
from cqgen.models.spec import ModelSpec, sharing_the_gpu

_DEFAULT_SHARE = 0.9
_PASSAGE_TOKENS = 128
"""About two turns and a statement: what an nli: model or a finder reads at a time."""


@dataclass(frozen=True)
class Engine:
    """A vLLM engine, which takes its share of a card whole and fills what is left with its KV cache."""

    role: str
    spec: ModelSpec
    share: float
    weights_gib: float
    """With the overhead of its process."""
    request_gib: float
    """What its longest request needs beside the weights."""

    def cache_room(self, card_gib: float) -> float:
        """Return the GiB left for the KV cache over all its cards. It needs at least `request_gib`."""
        return self.share * card_gib * int(self.spec.engine.get("tensor_parallel_size", 1)) - self.weights_gib


def peak_and_engines(
    models: Mapping[str, ModelSpec], calls: Mapping[str, Calls], device: Device | None
) -> tuple[float, list[Engine]]:
    """Return the peak GiB of the models that are loaded together, and each vLLM engine among them."""
    needs, engines, overhead = {}, [], 0.0
    for role, spec in sharing_the_gpu(models).items():
        if spec.can("reserve_gpu"):
            longest = calls[role].longest if role in calls else 0
            weights = inference_gib(spec, 0, device)
            limit = spec.engine.get("max_model_len")
            needs[role] = inference_gib(
                spec, limit if isinstance(limit, int) and limit > 0 else longest, device
            )
            share = float(spec.engine.get("gpu_memory_utilization", _DEFAULT_SHARE))
            engines.append(Engine(role, spec, share, weights, needs[role] - weights))
        elif spec.can("load_weights"):
            # An engine is a process of its own. These models share this one, whose overhead counts once.
            overhead = Device.overhead / GIB
            needs[role] = inference_gib(spec, _tokens_at_once(spec, calls.get(role)), device) - overhead
    finder = needs.pop("finder", 0.0)
    # A writer and its checker take turns, so both stay loaded. A judge loads once the model is freed.
    together = sum(needs.values()) if "writer" in models else max(needs.values(), default=0.0)
    return overhead + together + finder, engines


def _tokens_at_once(spec: ModelSpec, calls: Calls | None) -> int:
    """Return an upper bound on the tokens that transformers holds at once."""
    if not calls:
        return spec.batch_size * _PASSAGE_TOKENS
    reply = calls.most.reply // calls.most.calls
    if reply == 1:
        # Scoring computes one story at a time, with its short questions beside it.
        return 2 * calls.longest
    return min(spec.batch_size, calls.most.calls) * (reply + (calls.longest - reply) // calls.copies)
