"""TRL's SFTTrainer on rows that each hold one story and all its questions."""

import math
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

import torch
from datasets import Dataset
from more_itertools import chunked
from trl import SFTConfig, SFTTrainer

from cqgen.models.local.chat import Chat
from cqgen.train import hardware
from cqgen.train.data.packing import Batch, Pair, collate, reply_logprobs, tree_of
from cqgen.train.data.schedule import in_contrast
from cqgen.train.job import Job
from cqgen.train.launch import process_count
from cqgen.train.memory import Budget, Forecast, gib
from cqgen.train.settings import SftSettings
from cqgen.train.trl import arguments, loop
from cqgen.train.trl.private import Quiet
from cqgen.train.trl.student import Row, load_student, packs, tokenized

_ROW_TOKENS = 4096
"""A story with more packed tokens than this is spread over several rows, to bound memory."""
_FEWEST_STEPS = 400
"""A GPU takes larger batches only where that leaves this many steps, since LoRA learns by the step."""


class StoryTrainer(Quiet, loop.CountsTokens, SFTTrainer):
    loss_is_scaled_for_ga = True

    def get_batch_samples(
        self, epoch_iterator: Any, num_batches: int, device: Any
    ) -> tuple[list[Batch], Any]:
        """A step's batches, and its labels over all processes, so that each label weighs the same."""
        batches = list(islice(epoch_iterator, num_batches))
        count = torch.tensor(sum(len(batch["labels"]) for batch in batches), device=device)
        return batches, self.accelerator.gather(count).sum()

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> torch.Tensor:
        # TRL's own loss runs the output layer over every prompt token wherever Triton is absent.
        logprobs, _ = reply_logprobs(model, self.model, inputs)
        if not self.model.training:
            return -logprobs.mean()
        self.tokens += inputs["input_ids"].numel()
        if self.args.loss_type == "dft":
            logprobs = logprobs * logprobs.detach().exp()
        # DDP averages gradients over processes, which the count has done already.
        return -logprobs.sum() / num_items_in_batch * self.accelerator.num_processes


def train(job: Job, settings: SftSettings) -> None:
    """Train on the job's rows and deliver the adapter."""
    arguments.check_keys(SFTConfig, settings)
    chat = Chat(settings.model)
    if settings.answers_only:
        # An adapter for `score` mode is of no use on a model that cannot be scored.
        chat.scoring_ids("Hello")
    stories, over_long = tokenized(job, job.corpus, chat)
    validation, _ = tokenized(job, job.validation, chat) if job.validation.stories else ([], 0)
    budget = Budget.of(settings, hardware.training_device())
    model, packed = load_student(job, chat)
    units = _units(stories, settings)
    groups, checks = _groups(units, packed), _groups(validation, packed)
    own, steps, _ = _plan(settings, budget, len(units), groups, packed)
    own |= arguments.EVERY_EPOCH if checks else {}
    args = arguments.trainer_config(SFTConfig, settings, job.checkpoints, steps, own)
    every = [*groups, *checks]

    def collator(chosen: list[dict[str, int]]) -> Batch:
        pairs: list[list[Pair]] = [[row.pair for row in every[one["group"]]] for one in chosen]
        return collate(pairs, packed)

    trainer = loop.construct(
        StoryTrainer,
        model=model,
        args=args,
        processing_class=chat.tokenizer,
        data_collator=collator,
        train_dataset=Dataset.from_dict({"group": range(len(groups))}),
        eval_dataset=Dataset.from_dict({"group": range(len(groups), len(every))}) if checks else None,
    )
    result = loop.fit(job, trainer)
    rows = [row for story in stories for row in story]
    metrics = {
        "stories": len(stories),
        "rows": len(rows),
        "over_long": over_long,
        **job.corpus.counts(),
        "packed": int(packed),
        "epochs": round(trainer.state.epoch, 3),
        "label_tokens": sum(len(row.pair.reply) for row in rows),
        "epoch_tokens": sum(map(_width, groups)),
        "epoch_tokens_unpacked": sum(len(row.pair.prompt) + len(row.pair.reply) - 1 for row in rows),
        **result.metrics,
        **result.ends("loss"),
        **result.validation("eval_loss", sum(map(len, validation))),
    }
    loop.deliver(
        job, trainer, result, [row.example for row in rows], metrics, {"answers_only": settings.answers_only}
    )


def forecast(job: Job, settings: SftSettings, budget: Budget) -> Forecast:
    """What `train` would take."""
    stories, _ = tokenized(job, job.corpus, Chat(settings.model))
    units, packed = _units(stories, settings), packs(settings)
    groups = _groups(units, packed)
    own, steps, peak = _plan(settings, budget, len(units), groups, packed)
    a_step = own["per_device_train_batch_size"] * own["gradient_accumulation_steps"] * process_count(settings)
    epochs = steps / math.ceil(len(groups) / a_step)
    return Forecast(steps, round(epochs * sum(map(_width, groups))), 0, gib(peak))


def _width(group: list[Row]) -> int:
    return len(tree_of([row.pair for row in group]).tokens)


def _units(stories: list[list[Row]], settings: SftSettings) -> list[list[Row]]:
    """What a step takes: a story, or a few excerpts, which have no story to share."""
    if not settings.excerpts:
        return stories

    def matter(row: Row) -> tuple[str, ...]:
        question = row.example.question
        return question.story.cluster, *question.statements

    return in_contrast(chain(*stories), matter, settings.seed)


def _groups(stories: Sequence[list[Row]], packed: bool) -> list[list[Row]]:
    """The rows that are computed together."""
    if not packed:
        return [[row] for story in stories for row in story]
    groups: list[list[Row]] = []
    for story in stories:
        longest = max(len(row.pair.prompt) for row in story)
        branches = len(tree_of([row.pair for row in story]).tokens) - longest
        parts = max(math.ceil(branches / max(_ROW_TOKENS - longest, longest)), 1)
        groups += chunked(story, math.ceil(len(story) / parts))
    return groups


def _plan(
    settings: SftSettings, budget: Budget, stories: int, groups: list[list[Row]], packed: bool
) -> tuple[dict[str, Any], int, float]:
    """The trainer's settings for this device, the number of steps, and the peak memory."""
    gpu = budget.device.gpu
    per_step = (
        min(max(int(stories * settings.epochs / process_count(settings) / _FEWEST_STEPS), 1), 4) if gpu else 1
    )
    # Unpacked, a step still takes a story's worth of questions.
    per_step *= 1 if packed else round(len(groups) / stories)
    shapes = {(_width(group), sum(len(row.pair.reply) for row in group)) for group in groups}

    def peak(size: int, checkpointing: bool) -> float:
        return max(budget.learning(size, width, size * labels, checkpointing) for width, labels in shapes)

    sizes = [size for size in range(2, per_step + 1) if gpu and per_step % size == 0]
    largest = max((size for size in sizes if budget.fits(peak(size, False))), default=1)
    batch = arguments.whole_number(settings, "per_device_train_batch_size", largest)
    accumulation = arguments.whole_number(settings, "gradient_accumulation_steps", max(per_step // batch, 1))
    steps = arguments.steps_of(settings, len(groups), batch, accumulation)
    checkpointing = settings.trainer.get("gradient_checkpointing", not budget.fits(peak(batch, False)))
    own = {
        "per_device_train_batch_size": batch,
        "gradient_accumulation_steps": accumulation,
        "gradient_checkpointing": checkpointing,
        "warmup_steps": steps // 25,
        "max_length": None,
        "dataset_kwargs": {"skip_prepare_dataset": True},
    }
    return own, steps, peak(batch, checkpointing)
