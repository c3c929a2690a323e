"""TRL's GRPOTrainer on evaluation's token ids, computing a step's story once."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import torch
from datasets import Dataset
from transformers import TrainerCallback
from trl import GRPOConfig
from trl.models import unwrap_model_for_generation

from cqgen.errors import InputError
from cqgen.models.local import branches
from cqgen.models.local.chat import Chat
from cqgen.models.local.vllm import check_adapter_for_vllm, require_vllm
from cqgen.store.storage import write_json, write_text
from cqgen.train import hardware
from cqgen.train.data import schedule
from cqgen.train.data.packing import Pair, collate, reply_logprobs
from cqgen.train.job import NO_SIGNAL, Job
from cqgen.train.memory import Budget, Forecast, gib
from cqgen.train.settings import GrpoSettings, NoSignal
from cqgen.train.trl import arguments, colocated, grpo_plan, loop, rollouts
from cqgen.train.trl.private import HookedGrpoTrainer
from cqgen.train.trl.student import Row, load_student, packs, tokenized

_OWN_SAMPLING = {
    *("top_p", "top_k", "min_p", "repetition_penalty", "generation_kwargs", "cache_implementation"),
    "use_transformers_continuous_batching",
}
"""With any of these set, TRL samples."""


class StoryTrainer(loop.CountsTokens, HookedGrpoTrainer):
    """A prompt in its data set is the number of a row, whose ids are ready."""

    def __init__(
        self, rows: Sequence[Row], chat: Chat, packed: bool, plain_sampling: bool, **fields: Any
    ) -> None:
        self._rows, self._chat = rows, chat
        self._packed, self._plain_sampling = packed, plain_sampling
        super().__init__(reward_funcs=self.reward, processing_class=chat.tokenizer, **fields)

    def grade(self, prompts: list[str], completion_ids: list[list[int]]) -> list[float]:
        """As in evaluation, a cut-off reply is wrong. TRL's own text may have lost a thought's tags."""
        return [
            self._rows[int(prompt)].example.question.reward(self._chat.decode(ids[:-1]))
            if ids and ids[-1] in self.eos_token_ids
            else 0.0
            for prompt, ids in zip(prompts, completion_ids, strict=True)
        ]

    def reward(
        self, prompts: list[str], completion_ids: list[list[int]], log_metric: Callable[..., None], **_: Any
    ) -> list[float]:
        """Grade, and log the share of flat groups. TRL's own changes its meaning with `scale_rewards`."""
        rewards = self.grade(prompts, completion_ids)
        if self.model.training:
            every = self.accelerator.gather(torch.tensor(rewards, dtype=torch.float, device=self.args.device))
            groups = every.view(-1, self.num_generations)
            log_metric("flat_groups", (groups.amax(1) == groups.amin(1)).float().mean().item())
        return rewards

    def prompt_ids(self, prompts: list[str]) -> list[list[int]]:
        return [self._rows[int(prompt)].pair.prompt for prompt in prompts]

    def sample(self, prompts: list[list[int]]) -> list[list[int]] | None:
        if not (self._packed and self._plain_sampling):
            return None
        with unwrap_model_for_generation(
            self.model_wrapped,
            self.accelerator,
            gradient_checkpointing_kwargs=self.args.gradient_checkpointing_kwargs,
        ) as model:
            return rollouts.sample(
                model, prompts, self.max_completion_length, self.temperature, self.eos_token_ids
            )

    def logprobs(
        self, model: Any, ids: torch.Tensor, real: torch.Tensor, width: int, batch: int, entropy: bool
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        pairs = [
            Pair(row[:-width][kept[:-width]].tolist(), row[-width:][kept[-width:]].tolist())
            for row, kept in zip(ids.cpu(), real.cpu(), strict=True)
        ]
        parts = []
        for start in range(0, len(pairs), batch):
            packed = collate([pairs[start : start + batch]], self._packed)
            self.tokens += packed["input_ids"].numel() * torch.is_grad_enabled()
            parts.append(reply_logprobs(model, self.model, packed, self.temperature, entropy))

        def spread(column: int) -> torch.Tensor:
            flat = torch.cat([part[column] for part in parts])
            return flat.new_zeros(len(pairs), width).masked_scatter(real[:, -width:], flat)

        return spread(0), spread(1) if entropy else None

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        # GRPO's loss is near zero whatever the model does.
        logs.pop("eval_loss", None)
        super().log(logs, start_time)

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        """With the validation reward, which TRL only logs."""
        metrics = super().evaluate(*args, **kwargs)
        return {**metrics, "eval_reward": self.state.log_history[-1]["eval_reward"]}


class _StopWithoutSignal(TrainerCallback):
    def __init__(self, patience: int) -> None:
        self._patience = patience

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step >= self._patience and all(
            log.get("flat_groups", 1) == 1 for log in state.log_history
        ):
            control.should_training_stop = True


def train(job: Job, settings: GrpoSettings) -> None:
    """Train on the job's rows and deliver the adapter, or raise `NoSignal`."""
    arguments.check_keys(GRPOConfig, settings)
    use_vllm, max_tokens = grpo_plan.uses_vllm(settings), grpo_plan.reply_limit(settings, job.mode)
    if use_vllm:
        require_vllm()
        if settings.model.adapter:
            check_adapter_for_vllm(settings.model)
    chat = Chat(settings.model)
    if chat.thinks_first and job.mode == "score" and not (settings.max_tokens or settings.model.adapter):
        raise InputError(
            f"{settings.model.target} starts every reply by thinking, so {max_tokens} tokens would hold no "
            "answer. Use --mode reason, or raise max_tokens."
        )
    stories, over_long = tokenized(job, job.corpus, chat, max_tokens)
    validation, _ = tokenized(job, job.validation, chat, max_tokens) if job.validation.stories else ([], 0)
    rows, checks = ([row for story in part for row in story] for part in (stories, validation))
    budget = Budget.of(settings, hardware.training_device())
    model, packed = load_student(job, chat)
    if not use_vllm and budget.device.gpu and job.mode == "reason":
        job.note("Rollouts run in transformers. Long ones are faster with vLLM: see docs/training.md.")

    plan = grpo_plan.plan(settings, budget, stories, checks, max_tokens, packed)
    args = arguments.trainer_config(GRPOConfig, settings, job.checkpoints, plan.steps, plan.trainer)
    # With `num_iterations`, or a generation that spans steps, the same replies serve several of them.
    if not settings.steps:
        args.max_steps *= args.num_iterations
    reused = args.steps_per_generation * args.num_iterations
    generations = math.ceil(args.max_steps * args.gradient_accumulation_steps / reused)
    total = generations * args.generation_batch_size // settings.rollouts
    order = schedule.order([len(story) for story in stories], plan.prompts, total, settings.seed)

    def numbered(numbers: Sequence[int]) -> Any:
        return Dataset.from_dict({"prompt": [str(number) for number in numbers]})

    with colocated.environment(args):
        trainer = loop.construct(
            StoryTrainer,
            rows=[*rows, *checks],
            chat=chat,
            packed=packed,
            plain_sampling=_OWN_SAMPLING.isdisjoint(settings.trainer) and not branches.obstacle(model),
            model=model,
            args=args,
            train_dataset=numbered(order),
            eval_dataset=numbered(range(len(rows), len(rows) + len(checks))) if checks else None,
            callbacks=[_StopWithoutSignal(settings.patience)],
        )
        with colocated.released(trainer):
            result = loop.fit(job, trainer)
    homes = [home for home, story in enumerate(stories) for _ in story]
    seen = [rows[number] for number in sorted(set(order))]
    metrics = {
        "stories": len({homes[number] for number in order}),
        "rows": len(seen),
        "over_long": over_long,
        "failed_checks": job.corpus.left_out["failed_checks"],
        "packed": int(packed),
        "rollouts": len(result.series("reward")) * args.generation_batch_size,
        **result.metrics,
        **{name: fmean(result.series(name)) for name in ("reward", "flat_groups", "cut_off", "reply_tokens")},
        **result.ends("reward"),
        **result.validation("eval_reward", len(checks)),
    }
    if metrics["flat_groups"] == 1:
        message = _no_signal(metrics, max_tokens)
        if job.run:
            write_json(job.out / "metrics.json", {"grpo": metrics})
            write_text(job.out / NO_SIGNAL, message)
        raise NoSignal(message)
    if metrics["flat_groups"] > 0.9 or metrics["cut_off"] > 0.5:
        job.note(f"GRPO had little to learn from: {_shares(metrics, max_tokens)}.")
    recipe = {"tasks": settings.tasks, "rollouts": settings.rollouts, "max_tokens": max_tokens}
    loop.deliver(
        job,
        trainer,
        result,
        [row.example for row in seen],
        metrics,
        recipe | {"temperature": settings.temperature},
    )


def forecast(job: Job, settings: GrpoSettings, budget: Budget) -> Forecast:
    """What `train` would take, with every reply at its limit."""
    max_tokens = grpo_plan.reply_limit(settings, job.mode)
    stories, _ = tokenized(job, job.corpus, Chat(settings.model), max_tokens)
    plan = grpo_plan.plan(settings, budget, stories, [], max_tokens, packs(settings))
    steps = settings.steps or plan.steps * arguments.whole_number(settings, "num_iterations", 1)
    return Forecast(steps, steps * plan.tokens, plan.steps * plan.replies, gib(plan.peak))


def _shares(metrics: dict[str, float], max_tokens: int) -> str:
    return (
        f"{metrics['flat_groups']:.0%} of groups had equal rewards, and "
        f"{metrics['cut_off']:.0%} of rollouts were cut off at {max_tokens} tokens"
    )


def _no_signal(metrics: dict[str, float], max_tokens: int) -> str:
    if metrics["cut_off"] > 0.9:
        cause = "The model does not finish its replies: raise max_tokens, or start from an SFT adapter"
    elif metrics["reward"] == 0:
        cause = "No rollout was right: start from an SFT adapter, or raise rollouts"
    elif metrics["reward"] == 1:
        cause = "Every rollout was right: train on harder stories"
    else:
        cause = "The model always gives an item the same answer: raise temperature or rollouts"
    return (
        f"GRPO had no learning signal in {metrics['steps']} steps: {_shares(metrics, max_tokens)}. "
        f"{cause}, with a new --out."
    )
