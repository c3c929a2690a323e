"""How a GRPO step is divided so that it fits the device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from more_itertools import chunked

from cqgen.tasks import task_class
from cqgen.train.data import schedule
from cqgen.train.data.packing import Pair, tree_of
from cqgen.train.launch import process_count
from cqgen.train.memory import Budget
from cqgen.train.settings import GrpoSettings
from cqgen.train.trl.arguments import whole_number
from cqgen.train.trl.student import Row

_REPLY_TOKENS = 4096
"""The most reply tokens in one row. Beyond it, attention between replies costs more than sharing saves."""
_VLLM_SHARE = 0.3
_VALIDATIONS = 5
_VALIDATION_ROLLOUTS = 4


@dataclass(frozen=True)
class Plan:
    trainer: dict[str, Any]
    """Fields of `GRPOConfig`."""
    steps: int
    prompts: int
    """A step, in each process."""
    replies: int
    """A step, in all processes."""
    tokens: int
    """A step, in all processes, with every reply at its limit."""
    peak: float


def uses_vllm(settings: GrpoSettings) -> bool:
    """By default not with 4-bit weights, since vLLM would hold them at full size."""
    default = settings.model.can("sample_rollouts") and not settings.quantize
    return bool(settings.trainer.get("use_vllm", default))


def reply_limit(settings: GrpoSettings, mode: str) -> int:
    direct = max(task_class(name).rollout_tokens for name in settings.tasks)
    return settings.max_tokens or (512 if mode == "reason" else direct)


def plan(
    settings: GrpoSettings,
    budget: Budget,
    stories: Sequence[Sequence[Row]],
    validation: Sequence[Row],
    max_tokens: int,
    packed: bool,
) -> Plan:
    """Choose the largest micro-batch that fits, with gradient checkpointing only where it is needed."""
    sizes = [len(story) for story in stories]
    prompts = settings.prompts_per_step or schedule.usual_step(sizes)
    replies = prompts * settings.rollouts
    longest = max(len(row.pair.prompt) for rows in (*stories, validation) for row in rows)
    shared = _prompt_tokens(stories, prompts, settings.seed)
    use_vllm = uses_vllm(settings)
    # vLLM holds a second copy of the weights, and needs room for its cache besides.
    least = Budget.of(settings.model_copy(update={"quantize": None}), budget.device).size.weights
    share = round(max(_VLLM_SHARE, least / budget.device.memory + 0.1), 2)
    if use_vllm and budget.device.gpu and settings.trainer.get("vllm_mode", "colocate") == "colocate":
        share = settings.trainer.get("vllm_gpu_memory_utilization", share)
        budget = replace(budget, reserved=share * budget.device.memory)

    def shape(size: int, prompt_tokens: int) -> tuple[int, int]:
        if not packed:
            return size, longest + max_tokens
        return 1, min(prompt_tokens, size * longest) + size * max_tokens

    def peak(size: int, checkpointing: bool) -> float:
        return budget.learning(*shape(size, max(shared)), size * max_tokens, checkpointing)

    each = max_tokens if packed else longest + max_tokens
    even = [n for n in range(1, replies + 1) if replies % n == 0 and (n - 1) * each < _REPLY_TOKENS]
    given = settings.trainer.get("gradient_checkpointing")
    largest = max((size for size in even if budget.fits(peak(size, given is not False))), default=1)
    batch = whole_number(settings, "per_device_train_batch_size", largest)
    accumulation = whole_number(settings, "gradient_accumulation_steps", math.ceil(replies / batch))
    checkpointing = not budget.fits(peak(batch, False)) if given is None else given
    a_step = batch * accumulation * process_count(settings)
    steps = settings.steps or math.ceil(settings.epochs * sum(sizes) * settings.rollouts / a_step)
    trainer = {
        "per_device_train_batch_size": batch,
        "gradient_accumulation_steps": accumulation,
        "gradient_checkpointing": checkpointing,
        "num_generations": settings.rollouts,
        "max_completion_length": max_tokens,
        "temperature": settings.temperature,
        "lr_scheduler_type": "constant",
        "shuffle_dataset": False,
        "disable_dropout": True,
        "beta": 0.0,
        "pad_to_multiple_of": None,
        "use_vllm": use_vllm,
        "vllm_server_host": "127.0.0.1",
        "vllm_gpu_memory_utilization": share,
        # vLLM would otherwise reserve room for the model's whole context.
        "vllm_max_model_length": longest + max_tokens,
    }
    if validation:
        trainer |= {
            "eval_strategy": "steps",
            "eval_steps": math.ceil(steps / _VALIDATIONS),
            "num_generations_eval": _VALIDATION_ROLLOUTS,
            "per_device_eval_batch_size": _VALIDATION_ROLLOUTS * max(batch // _VALIDATION_ROLLOUTS, 1),
            "metric_for_best_model": "reward",
            "greater_is_better": True,
        }
    sampling = 0.0 if use_vllm else budget.sampling(math.prod(shape(batch * accumulation, max(shared))))
    tokens = math.prod(shape(batch, round(fmean(shared)))) * accumulation * process_count(settings)
    return Plan(trainer, steps, prompts, a_step, tokens, max(peak(batch, checkpointing), sampling))


def _prompt_tokens(stories: Sequence[Sequence[Row]], prompts: int, seed: int) -> list[int]:
    """The packed length of the prompts of each step of an epoch."""
    pairs = [Pair(row.pair.prompt, [0]) for story in stories for row in story]
    order = schedule.order([len(story) for story in stories], prompts, max(len(pairs), prompts), seed)
    return [len(tree_of([pairs[number] for number in step]).tokens) for step in chunked(order, prompts)]
