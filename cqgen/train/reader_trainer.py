"""Train a LoRA adapter for an `nli:` model, on the reader's own hypotheses."""

import math
import re
from collections.abc import Sequence
from typing import Any

import torch
from datasets import Dataset
from peft import PeftModel
from transformers import TrainingArguments, set_seed

from cqgen.errors import InputError
from cqgen.models.local import runtime
from cqgen.models.local.adapters import check_adapter
from cqgen.models.local.entailment import class_numbers, load_classifier, pair_limit
from cqgen.models.local.kernels import cpu_linear
from cqgen.reader.lessons import Lesson
from cqgen.train.adapters import attach
from cqgen.train.data.schedule import in_contrast
from cqgen.train.job import Job, process_state
from cqgen.train.memory import Budget, Forecast, gib
from cqgen.train.settings import SftSettings
from cqgen.train.trl import arguments, loop

_Batch = dict[str, torch.Tensor]


class ReaderTrainer(loop.CountsTokens):
    def compute_loss(
        self, model: Any, inputs: _Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """The negative log of the chance of any right class."""
        right, lengths = inputs["labels"], inputs["attention_mask"].sum(-1)
        losses = []
        # The shorter half goes apart from the longer, which saves padding.
        for rows in lengths.argsort().chunk(2):
            part = {
                name: ids[rows, : lengths[rows].max()] for name, ids in inputs.items() if name != "labels"
            }
            logprobs = model(**part).logits.float().log_softmax(-1)
            losses.append(-logprobs.masked_fill(~right[rows], -math.inf).logsumexp(-1))
            self.tokens += part["input_ids"].numel() if self.model.training else 0
        loss = torch.cat(losses).mean()
        return (loss, {}) if return_outputs else loss


def train(job: Job, settings: SftSettings, lessons: Sequence[Lesson], held_out: Sequence[Lesson]) -> None:
    """Train on `lessons`, log the loss on `held_out` each epoch, and deliver the adapter."""
    arguments.check_keys(TrainingArguments, settings)
    tokenizer = runtime.load_tokenizer(settings.model)
    model = _student(job)
    classes = class_numbers(model.config, settings.model)
    limit = min(settings.max_length or math.inf, pair_limit(tokenizer, model.config))
    length = _lengths(tokenizer, [*lessons, *held_out])
    kept, checked = ([one for one in part if length[one] <= limit] for part in (lessons, held_out))
    if not kept:
        raise InputError(f"every row is over the limit of {limit} tokens. Name fewer evidence turns.")
    if over_long := len(lessons) - len(kept):
        job.note(f"{over_long} rows are over the limit of {limit} tokens and are left out.")
    batches, checks = (
        in_contrast(part, lambda one: one.matter, settings.seed, length.__getitem__)
        for part in (kept, checked)
    )
    every = [*batches, *checks]

    def collator(chosen: list[dict[str, int]]) -> _Batch:
        rows = [one for entry in chosen for one in every[entry["batch"]]]
        texts = [one.premise for one in rows], [one.hypothesis for one in rows]
        right = torch.zeros(len(rows), model.config.num_labels, dtype=torch.bool)
        for row, one in zip(right, rows, strict=True):
            row[[classes[name] for name in one.classes]] = True
        return {**tokenizer(*texts, padding=True, padding_side="right", return_tensors="pt"), "labels": right}

    size, steps = _plan(settings, len(batches))
    own = {"per_device_train_batch_size": size, "warmup_steps": steps // 25, "label_names": ["labels"]}
    own |= arguments.EVERY_EPOCH if checks else {}
    own |= {"bf16": True} if runtime.bfloat16_is_faster(settings.model) else {}
    trainer = loop.construct(
        ReaderTrainer,
        model=model,
        args=arguments.trainer_config(TrainingArguments, settings, job.checkpoints, steps, own),
        data_collator=collator,
        train_dataset=Dataset.from_dict({"batch": range(len(batches))}),
        eval_dataset=Dataset.from_dict({"batch": range(len(batches), len(every))}) if checks else None,
    )
    # The loss is a mean over one batch, which Trainer must divide by the batches of a step.
    trainer.model_accepts_loss_kwargs = False
    _speed_up(model, trainer.args)
    result = loop.fit(job, trainer)
    metrics = {
        "stories": len(job.corpus.stories),
        "rows": len(kept),
        "over_long": over_long,
        **job.corpus.counts(),
        "epochs": round(trainer.state.epoch, 3),
        **result.metrics,
        **result.ends("loss"),
        **result.validation("eval_loss", len(checked)),
    }
    examples = [example for story in job.corpus.stories for example in story]
    loop.deliver(job, trainer, result, examples, metrics, {})


def forecast(settings: SftSettings, lessons: Sequence[Lesson], budget: Budget) -> Forecast:
    """What `train` would take."""
    length = _lengths(runtime.load_tokenizer(settings.model), lessons)
    batches = in_contrast(lessons, lambda one: one.matter, settings.seed, length.__getitem__)
    size, steps = _plan(settings, len(batches))
    _, an_epoch = _plan(settings.model_copy(update={"epochs": 1, "steps": None}), len(batches))
    tokens = sum(length[one] for one in lessons) * steps / an_epoch
    peak = max(
        budget.learning(size * len(rows), max(map(length.__getitem__, rows)), 0, False) for rows in batches
    )
    return Forecast(steps, round(tokens), 0, gib(peak))


def _lengths(tokenizer: Any, lessons: Sequence[Lesson]) -> dict[Lesson, int]:
    return {one: len(tokenizer(one.premise, one.hypothesis, verbose=False)["input_ids"]) for one in lessons}


def _plan(settings: SftSettings, batches: int) -> tuple[int, int]:
    """The batches that are computed together, and the number of steps."""
    size = arguments.whole_number(settings, "per_device_train_batch_size", 1)
    accumulation = arguments.whole_number(settings, "gradient_accumulation_steps", 1)
    return size, arguments.steps_of(settings, batches, size, accumulation)


def _student(job: Job) -> Any:
    settings, spec = job.settings, job.settings.model
    base = load_classifier(spec).to(process_state().device)
    # An epoch or two leaves little to overfit, and on a CPU drawing the masks is slow.
    for module in base.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    set_seed(settings.seed)
    if spec.adapter:
        check_adapter(spec)
        if settings.lora:
            job.note(f"The lora settings are not used: training goes on with the adapter {spec.adapter}.")
        return PeftModel.from_pretrained(base, str(spec.adapter), is_trainable=True)
    own = {"task_type": "SEQ_CLS", "lora_alpha": 32, "target_modules": _upper_layers(base)}
    return attach.with_new_adapter(base, arguments.lora_config(settings, own))


def _speed_up(model: Any, args: TrainingArguments) -> None:
    """In bfloat16, round the frozen weights once and not at every step. The adapter stays in float32."""
    if not args.bf16:
        cpu_linear.install(model)
        return
    for weight in model.parameters():
        if not weight.requires_grad:
            weight.data = weight.data.bfloat16()


def _upper_layers(model: Any) -> list[str]:
    """The linear modules of the upper two thirds. The layers below then need no backward pass."""
    first = model.config.num_hidden_layers // 3
    linear = (name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear))
    return [name for name in linear if (layer := re.search(r"\.(\d+)\.", name)) and int(layer[1]) >= first]
