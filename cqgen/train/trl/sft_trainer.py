"""TRL's SFTTrainer on rows that each hold one story and all its questions."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from cqgen.models.local.chat import Chat
from cqgen.train import hardware
from cqgen.train.data.corpus import Corpus
from cqgen.train.data.packing import Batch, Pair, collate, reply_logprobs, tree_of
from cqgen.train.data.schedule import in_contrast
from cqgen.train.job import Job, processes
from cqgen.train.settings import SftSettings
from cqgen.train.trl import arguments, fitting

_ROW_TOKENS = 4096
"""A story with more packed tokens than this is spread over several rows, to bound memory."""
_FEWEST_STEPS = 400
"""A GPU takes larger batches only where that leaves this many steps, since LoRA learns by the step."""


class StoryTrainer(fitting.Private, SFTTrainer):
    loss_is_scaled_for_ga = True

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        self._tokens = 0

    def _get_num_items_in_batch(self, batch_samples: list[Batch], device: Any) -> Any:
        """The labels of a whole step, over all processes, so that each label weighs the same."""
        count = torch.tensor(sum(len(batch["labels"]) for batch in batch_samples), device=device)
        return self.accelerator.gather(count).sum()

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> torch.Tensor:
        # TRL's own loss runs the output layer over every prompt token wherever Triton is absent.
        logprobs, _ = reply_logprobs(model, self.model, inputs)
        if not self.model.training:
            return -logprobs.mean()
        self._tokens += inputs["input_ids"].numel()
        if self.args.loss_type == "dft":
            logprobs = logprobs * logprobs.detach().exp()
        # DDP averages gradients over processes, which the count has done already.
        return -logprobs.sum() / num_items_in_batch * self.accelerator.num_processes

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            tokens = torch.tensor(self._tokens, device=self.args.device)
            logs["tokens"], self._tokens = self.accelerator.gather(tokens).sum().item(), 0
        super().log(logs, start_time)


def train(job: Job, settings: SftSettings, held_out: Corpus) -> None:
    arguments.check_keys(SFTConfig, settings)
    chat = Chat(settings.model)
    if settings.answers_only:
        # An adapter for `score` mode is of no use on a model that cannot be scored.
        chat.scoring_ids("Hello")
    stories, over_long = fitting.tokenized(job, job.corpus, chat)
    validation, _ = fitting.tokenized(job, held_out, chat) if held_out.stories else ([], 0)
    model, packed = fitting.load_student(job, chat)
    units = _units(stories, settings)
    groups, checks = _groups(units, packed), _groups(validation, packed)
    widths = [len(tree_of([row.pair for row in group]).tokens) for group in groups]
    own, steps = _plan(settings, model, len(units), widths, packed)
    if checks:
        own |= {"eval_strategy": "epoch", "per_device_eval_batch_size": 1, "prediction_loss_only": True}
    args = arguments.trainer_config(SFTConfig, settings, job.checkpoints, steps, own)
    every = [*groups, *checks]

    def collator(chosen: list[dict[str, int]]) -> Batch:
        pairs: list[list[Pair]] = [[row.pair for row in every[one["group"]]] for one in chosen]
        return collate(pairs, packed)

    trainer = fitting.construct(
        StoryTrainer,
        model=model,
        args=args,
        processing_class=chat.tokenizer,
        data_collator=collator,
        train_dataset=Dataset.from_dict({"group": range(len(groups))}),
        eval_dataset=Dataset.from_dict({"group": range(len(groups), len(every))}) if checks else None,
    )
    result = fitting.fit(job, trainer)
    rows = [row for story in stories for row in story]
    metrics = {
        "stories": len(stories),
        "rows": len(rows),
        "over_long": over_long,
        **job.corpus.counts(),
        "packed": int(packed),
        "epochs": round(trainer.state.epoch, 3),
        "label_tokens": sum(len(row.pair.reply) for row in rows),
        "epoch_tokens": sum(widths),
        "epoch_tokens_unpacked": sum(len(row.pair.prompt) + len(row.pair.reply) - 1 for row in rows),
        **result.metrics,
        **result.ends("loss"),
        **fitting.validation_metrics(trainer, result, sum(map(len, validation))),
    }
    fitting.deliver(
        job, trainer, result, [row.example for row in rows], metrics, {"answers_only": settings.answers_only}
    )


def _units(stories: list[list[fitting.Row]], settings: SftSettings) -> list[list[fitting.Row]]:
    """What a step takes: a story, or a few excerpts, which have no story to share."""
    if not settings.excerpts:
        return stories

    def matter(row: fitting.Row) -> tuple[str, ...]:
        question = row.example.question
        return question.story.cluster, *question.statements

    return in_contrast(chain(*stories), matter, settings.seed)


def _groups(stories: Sequence[list[fitting.Row]], packed: bool) -> list[list[fitting.Row]]:
    """The rows that are computed together."""
    if not packed:
        return [[row] for story in stories for row in story]
    groups = []
    for story in stories:
        longest = max(len(row.pair.prompt) for row in story)
        branches = len(tree_of([row.pair for row in story]).tokens) - longest
        parts = max(math.ceil(branches / max(_ROW_TOKENS - longest, longest)), 1)
        size = math.ceil(len(story) / parts)
        groups += [story[start : start + size] for start in range(0, len(story), size)]
    return groups


def _plan(
    settings: SftSettings, model: Any, stories: int, widths: list[int], packed: bool
) -> tuple[dict[str, Any], int]:
    """The batch for this device, and the number of steps."""
    gpu = model.device.type == "cuda"
    per_step = min(max(int(stories * settings.epochs / processes() / _FEWEST_STEPS), 1), 4) if gpu else 1
    # Unpacked, a step still takes a story's worth of questions.
    per_step *= 1 if packed else round(len(widths) / stories)
    room = hardware.tokens_that_fit(model) / max(widths) if gpu else 1
    fitting_batch = max(
        size for size in range(1, per_step + 1) if per_step % size == 0 and size <= max(room, 1)
    )
    batch = arguments.whole_number(settings, "per_device_train_batch_size", fitting_batch)
    accumulation = arguments.whole_number(settings, "gradient_accumulation_steps", max(per_step // batch, 1))
    an_epoch = math.ceil(math.ceil(len(widths) / (batch * processes())) / accumulation)
    steps = settings.steps or math.ceil(settings.epochs * an_epoch)
    own = {
        "per_device_train_batch_size": batch,
        "gradient_accumulation_steps": accumulation,
        "gradient_checkpointing": gpu and room < batch,
        "warmup_steps": steps // 25,
        "max_length": None,
        "dataset_kwargs": {"skip_prepare_dataset": True},
    }
    return own, steps
