"""TRL's GRPOTrainer on evaluation's token ids, computing a step's story once."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from statistics import fmean
from typing import Any

import torch
from datasets import Dataset
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer
from trl.models import unwrap_model_for_generation

from cqgen.errors import InputError
from cqgen.models.local import branches
from cqgen.models.local.chat import Chat
from cqgen.models.local.vllm import QUIET, check_adapter_for_vllm, require_vllm
from cqgen.store.storage import write_json, write_text
from cqgen.train import hardware
from cqgen.train.data import schedule
from cqgen.train.data.packing import Pair, collate, reply_logprobs
from cqgen.train.job import NO_SIGNAL, Job, processes
from cqgen.train.settings import GrpoSettings, NoSignal
from cqgen.train.trl import arguments, fitting, rollouts

_REPLY_TOKENS = 4096
"""The most reply tokens in one backward pass, each of which holds logits over the whole vocabulary."""
_VLLM_SHARE = 0.3
_OWN_SAMPLING = {
    *("top_p", "top_k", "min_p", "repetition_penalty", "generation_kwargs", "cache_implementation"),
    "use_transformers_continuous_batching",
}
"""With any of these set, TRL samples."""


class StoryTrainer(fitting.Private, GRPOTrainer):
    """A prompt in its data set is the number of a row, whose ids are ready."""

    def __init__(
        self, rows: Sequence[fitting.Row], chat: Chat, packed: bool, plain_sampling: bool, **fields: Any
    ) -> None:
        self._rows, self._chat = rows, chat
        self._packed, self._plain_sampling = packed, plain_sampling
        self._tokens = 0
        super().__init__(reward_funcs=self.grade, processing_class=chat.tokenizer, **fields)

    def grade(self, prompts: list[str], completion_ids: list[list[int]], **_: Any) -> list[float]:
        """As in evaluation, a cut-off reply is wrong. TRL's own text may have lost a thought's tags."""
        return [
            self._rows[int(prompt)].example.question.reward(self._chat.decode(ids[:-1]))
            if ids and ids[-1] in self.eos_token_ids
            else 0.0
            for prompt, ids in zip(prompts, completion_ids, strict=True)
        ]

    def _tokenize_prompts(self, prompts: list[str]) -> tuple[list[list[int]], None, dict[str, Any]]:
        return [self._rows[int(prompt)].pair.prompt for prompt in prompts], None, {}

    def _generate_single_turn(self, prompt_ids: list[list[int]], *args: Any, **kwargs: Any) -> Any:
        if self.use_vllm or not (self._packed and self._plain_sampling):
            return super()._generate_single_turn(prompt_ids, *args, **kwargs)
        with unwrap_model_for_generation(
            self.model_wrapped,
            self.accelerator,
            gradient_checkpointing_kwargs=self.args.gradient_checkpointing_kwargs,
        ) as model:
            replies = rollouts.sample(
                model, prompt_ids, self.max_completion_length, self.temperature, self.eos_token_ids
            )
        return replies, None, None

    def _calculate_rewards(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        rewards = super()._calculate_rewards(*args, **kwargs)
        # TRL's own share changes its meaning with `scale_rewards`.
        groups = rewards.view(-1, self.num_generations)
        self._metrics["train"]["flat_groups"].append((groups.amax(1) == groups.amin(1)).float().mean().item())
        return rewards

    def _get_per_token_logps_and_entropies(
        self,
        model: Any,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        logits_to_keep: int,
        batch_size: int | None = None,
        compute_entropy: bool = False,
        **extras: Any,
    ) -> tuple[torch.Tensor, torch.Tensor | None, None]:
        real = attention_mask.bool()
        replied = real[:, -logits_to_keep:]
        if extras.get("sampling_mask") is not None or extras.get("compute_aux_loss") or not replied.any():
            self._tokens += input_ids.numel() * torch.is_grad_enabled()
            return super()._get_per_token_logps_and_entropies(
                model, input_ids, attention_mask, logits_to_keep, batch_size, compute_entropy, **extras
            )
        pairs = [
            Pair(ids[:-logits_to_keep][mask[:-logits_to_keep]].tolist(), ids[-logits_to_keep:][kept].tolist())
            for ids, mask, kept in zip(input_ids.cpu(), real.cpu(), replied.cpu(), strict=True)
        ]
        size = batch_size or len(pairs)
        parts = []
        for start in range(0, len(pairs), size):
            batch = collate([pairs[start : start + size]], self._packed)
            self._tokens += batch["input_ids"].numel() * torch.is_grad_enabled()
            with self.accelerator.autocast():
                parts.append(reply_logprobs(model, self.model, batch, self.temperature, compute_entropy))

        def spread(column: int) -> torch.Tensor:
            flat = torch.cat([part[column] for part in parts])
            return flat.new_zeros(replied.shape).masked_scatter(replied, flat)

        return spread(0), spread(1) if compute_entropy else None, None

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            tokens = torch.tensor(self._tokens, device=self.args.device)
            logs["tokens"], self._tokens = self.accelerator.gather(tokens).sum().item(), 0
        super().log(logs, start_time)


class _StopWithoutSignal(TrainerCallback):
    def __init__(self, patience: int) -> None:
        self._patience = patience

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step >= self._patience and all(
            log.get("flat_groups", 1) == 1 for log in state.log_history
        ):
            control.should_training_stop = True


def train(job: Job, settings: GrpoSettings, max_tokens: int) -> None:
    arguments.check_keys(GRPOConfig, settings)
    use_vllm = settings.trainer.get("use_vllm", settings.model.kind == "vllm")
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
    stories, over_long = fitting.tokenized(job, job.corpus, chat, room=max_tokens)
    rows = [row for story in stories for row in story]
    sizes = [len(story) for story in stories]
    model, packed = fitting.load_student(job, chat)
    if not use_vllm and model.device.type == "cuda":
        job.note("Rollouts run in transformers. Long ones are faster with vLLM: install it and drop `hf:`.")

    per_step = settings.prompts_per_step or schedule.usual_step(sizes)
    own = _plan(settings, model, rows, per_step, max_tokens, packed, use_vllm)
    replies = own["per_device_train_batch_size"] * own["gradient_accumulation_steps"] * processes()
    steps = settings.steps or math.ceil(settings.epochs * len(rows) * settings.rollouts / replies)
    args = arguments.trainer_config(GRPOConfig, settings, job.checkpoints, steps, own)
    # With `num_iterations`, or a generation that spans steps, the same replies serve several of them.
    if not settings.steps:
        args.max_steps *= args.num_iterations
    reused = args.steps_per_generation * args.num_iterations
    generations = math.ceil(args.max_steps * args.gradient_accumulation_steps / reused)
    total = generations * args.generation_batch_size // settings.rollouts
    order = schedule.order(sizes, per_step, total, settings.seed)

    with ExitStack() as engine:
        engine.enter_context(_vllm_environment())
        trainer = fitting.construct(
            StoryTrainer,
            rows=rows,
            chat=chat,
            packed=packed,
            plain_sampling=_OWN_SAMPLING.isdisjoint(settings.trainer) and not branches.obstacle(model),
            model=model,
            args=args,
            train_dataset=Dataset.from_dict({"prompt": [str(number) for number in order]}),
            callbacks=[_StopWithoutSignal(settings.patience)],
        )
        engine.enter_context(_released(trainer))
        result = fitting.fit(job, trainer)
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
    fitting.deliver(
        job,
        trainer,
        result,
        [row.example for row in seen],
        metrics,
        recipe | {"temperature": settings.temperature},
    )


@contextmanager
def _vllm_environment() -> Iterator[None]:
    """TRL sets a launch's variables for colocated vLLM, and a later stage would take them for real."""
    launch = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
    unset = [name for name in launch if name not in os.environ]
    os.environ.update(QUIET)
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
    try:
        yield
    finally:
        for name in unset:
            os.environ.pop(name, None)


@contextmanager
def _released(trainer: Any) -> Iterator[None]:
    """A colocated engine lives in this process, and would hold its share of the GPU through later stages."""
    alone = trainer.args.world_size == 1
    try:
        yield
    finally:
        if trainer.use_vllm and trainer.vllm_mode == "colocate" and alone:
            from vllm.distributed.parallel_state import cleanup_dist_env_and_memory

            trainer.vllm_generation.llm.llm_engine.engine_core.shutdown()
            del trainer.vllm_generation
            cleanup_dist_env_and_memory()


def _plan(
    settings: GrpoSettings,
    model: Any,
    rows: Sequence[fitting.Row],
    per_step: int,
    max_tokens: int,
    packed: bool,
    use_vllm: bool,
) -> dict[str, Any]:
    longest = max(len(row.pair.prompt) for row in rows)
    replies = per_step * settings.rollouts
    each = max_tokens if packed else longest + max_tokens
    most = max(
        size for size in range(1, replies + 1) if replies % size == 0 and (size - 1) * each < _REPLY_TOKENS
    )
    batch = arguments.whole_number(settings, "per_device_train_batch_size", most)
    accumulation = arguments.whole_number(settings, "gradient_accumulation_steps", math.ceil(replies / batch))
    colocated = use_vllm and settings.trainer.get("vllm_mode", "colocate") == "colocate"
    # vLLM holds a second copy of the weights, and needs room for its cache besides.
    share = _VLLM_SHARE
    if colocated and model.device.type == "cuda":
        share = max(share, model.get_memory_footprint() / torch.cuda.mem_get_info(model.device)[1] + 0.1)
    tokens = batch * each + packed * min(per_step, batch) * longest
    return {
        "per_device_train_batch_size": batch,
        "gradient_accumulation_steps": accumulation,
        "gradient_checkpointing": tokens > hardware.tokens_that_fit(model, share if colocated else 0.0),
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
        "vllm_gpu_memory_utilization": round(share, 2),
        # vLLM would otherwise reserve room for the model's whole context.
        "vllm_max_model_length": longest + max_tokens,
    }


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
