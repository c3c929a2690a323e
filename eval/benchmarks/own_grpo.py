"""Time GRPO steps whose replies all run to their limit, phase by phase: own_grpo.py JOB RESULT.

Beside RESULT it saves what the peer needs to take the same steps, and the first step's gradient.
"""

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
from cqgen.train.trl.monitor import Monitor

job, result = read_json(Path(sys.argv[1])), Path(sys.argv[2])
seconds: Counter[str] = Counter()
tokens: Counter[str] = Counter()
phases: list[str] = []
steps: list[dict[str, Any]] = []
first: dict[str, dict[str, torch.Tensor]] = {}


def clock() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def time_as(phase: str, owner: Any, name: str) -> None:
    """Count a method's time to `phase`, less that of the phases within it."""
    method: Callable[..., Any] = getattr(owner, name)

    def timed(*args: Any, **kwargs: Any) -> Any:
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


def sample(model: Any, prompts: list[list[int]], *limits: Any, plain: Any = rollouts.sample) -> Any:
    max_tokens, temperature, _ = limits
    replies = plain(model, prompts, max_tokens, temperature, ())
    steps[-1] |= {"prompts": prompts, "replies": replies}
    return replies


def grade(trainer: Any, prompts: list[str], replies: list[list[int]]) -> list[float]:
    """A reward that differs within every group, whatever the model says."""
    steps[-1]["rewards"] = [float(number % 2) for number in range(len(replies))]
    return list(steps[-1]["rewards"])


def begin(*_: Any, **__: Any) -> None:
    seconds.clear()
    tokens.clear()
    steps.append({"began": clock()})


def before_the_update(*_: Any, model: Any, **__: Any) -> None:
    steps[-1]["seconds"] = clock() - steps[-1].pop("began")
    if not first:
        trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        first["weights"] = {name: weight.detach().cpu().clone() for name, weight in trained.items()}
        first["gradient"] = {name: weight.grad.cpu().clone() for name, weight in trained.items()}


rollouts.sample = sample
StoryTrainer.grade = grade
Monitor.on_step_begin, Monitor.on_pre_optimizer_step = begin, before_the_update
time_as("reading the prompts", Branches, "_read")
time_as("sampling", rollouts, "sample")
time_as("forward", StoryTrainer, "compute_loss")
time_as("backward", Accelerator, "backward")
torch.nn.modules.module.register_module_forward_pre_hook(count)
api.train_grpo(api.GrpoSettings(model=f"hf:{job['model']}", **job["settings"]), result.with_suffix(""))
torch.save(first, result.with_suffix(".pt"))
write_json(result, {"seconds": seconds, "tokens": tokens, "steps": steps})
