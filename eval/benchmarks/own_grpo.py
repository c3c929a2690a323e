"""Split one GRPO step at the default settings into its phases: own_grpo.py JOB RESULT."""

import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator

from cqgen import api
from cqgen.models.local.branches import Branches
from cqgen.store.storage import read_json, write_json
from cqgen.train.trl import rollouts
from cqgen.train.trl.grpo_trainer import StoryTrainer

job, result = read_json(Path(sys.argv[1])), Path(sys.argv[2])
seconds: Counter[str] = Counter()
tokens: Counter[str] = Counter()
phases: list[str] = []
sampled: list[tuple[list[int], list[int]]] = []


def clock() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def time_as(phase: str, owner: Any, name: str, outermost: bool = False) -> None:
    """Count a method's time to `phase`, less that of the phases within it."""
    method: Callable[..., Any] = getattr(owner, name)

    def timed(*args: Any, **kwargs: Any) -> Any:
        if not phases and not outermost:
            return method(*args, **kwargs)
        phases.append(phase)
        start = clock()
        try:
            return method(*args, **kwargs)
        finally:
            spent = clock() - start
            seconds[phases.pop()] += spent
            for outer in phases[-1:]:
                seconds[outer] -= spent

    setattr(owner, name, timed)


def count(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
    if phases and isinstance(module, torch.nn.Embedding):
        tokens[phases[-1]] += inputs[0].numel()


def sample(model: Any, prompts: list[list[int]], *rest: Any, plain: Any = rollouts.sample) -> Any:
    replies = plain(model, prompts, *rest)
    sampled.extend(zip(prompts, replies, strict=True))
    return replies


rollouts.sample = sample
time_as("the rest", StoryTrainer, "train", outermost=True)
time_as("reading the prompts", Branches, "_read")
time_as("sampling", rollouts, "sample")
time_as("rewards", StoryTrainer, "_calculate_rewards")
time_as("forward", StoryTrainer, "compute_loss")
time_as("backward", Accelerator, "backward")
torch.nn.modules.module.register_module_forward_pre_hook(count)
settings = api.GrpoSettings(stories=job["stories"], model=f"hf:{job['model']}", steps=1)
api.train_grpo(settings, result.with_suffix(""))
distinct = {tuple(prompt) for prompt, _ in sampled}
write_json(
    result,
    {
        "seconds": seconds,
        "tokens": tokens,
        "prompts": len(distinct),
        "rollouts": settings.rollouts,
        "prompt_tokens": sum(len(prompt) for prompt, _ in sampled),
        "distinct_prompt_tokens": sum(map(len, distinct)),
        "reply_tokens": sum(len(reply) for _, reply in sampled),
    },
)
