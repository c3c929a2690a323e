"""Train a LoRA adapter for an `nli:` model, on the reader's own hypotheses."""

import math
import re
from collections.abc import Sequence
from typing import Any

import torch
from datasets import Dataset
from peft import PeftModel
from transformers import Trainer, TrainingArguments, set_seed

from cqgen.errors import InputError
from cqgen.models.local import runtime
from cqgen.models.local.adapters import check_adapter
from cqgen.models.local.entailment import class_numbers, load_classifier, pair_limit
from cqgen.reader.lessons import Lesson
from cqgen.train.adapters import attach
from cqgen.train.data.schedule import in_contrast
from cqgen.train.job import Job, process_state, processes
from cqgen.train.settings import SftSettings
from cqgen.train.trl import arguments, fitting

_Batch = dict[str, torch.Tensor]


class ReaderTrainer(Trainer):
    _tokens = 0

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
            self._tokens += part["input_ids"].numel() if self.model.training else 0
        loss = torch.cat(losses).mean()
        return (loss, {}) if return_outputs else loss

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            logs["tokens"], self._tokens = self._tokens, 0
        super().log(logs, start_time)


def train(job: Job, settings: SftSettings, lessons: Sequence[Lesson], held_out: Sequence[Lesson]) -> None:
    """Train on `lessons`, log the loss on `held_out` each epoch, and deliver the adapter."""
    arguments.check_keys(TrainingArguments, settings)
    tokenizer = runtime.load_tokenizer(settings.model)
    model = _student(job)
    classes = class_numbers(model.config, settings.model)
    limit = min(settings.max_length or math.inf, pair_limit(tokenizer, model.config))
    length = {
        one: len(tokenizer(one.premise, one.hypothesis, verbose=False)["input_ids"])
        for one in (*lessons, *held_out)
    }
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

    size = arguments.whole_number(settings, "per_device_train_batch_size", 1)
    accumulation = arguments.whole_number(settings, "gradient_accumulation_steps", 1)
    an_epoch = math.ceil(math.ceil(len(batches) / (size * processes())) / accumulation)
    steps = settings.steps or math.ceil(settings.epochs * an_epoch)
    own = {"per_device_train_batch_size": size, "warmup_steps": steps // 25, "label_names": ["labels"]}
    if checks:
        own |= {"eval_strategy": "epoch", "per_device_eval_batch_size": 1, "prediction_loss_only": True}
    trainer = fitting.construct(
        ReaderTrainer,
        model=model,
        args=arguments.trainer_config(TrainingArguments, settings, job.checkpoints, steps, own),
        data_collator=collator,
        train_dataset=Dataset.from_dict({"batch": range(len(batches))}),
        eval_dataset=Dataset.from_dict({"batch": range(len(batches), len(every))}) if checks else None,
    )
    # The loss is a mean over one batch, which Trainer must divide by the batches of a step.
    trainer.model_accepts_loss_kwargs = False
    result = fitting.fit(job, trainer)
    metrics = {
        "stories": len(job.corpus.stories),
        "rows": len(kept),
        "over_long": over_long,
        **job.corpus.counts(),
        "epochs": round(trainer.state.epoch, 3),
        **result.metrics,
        **result.ends("loss"),
        **fitting.validation_metrics(trainer, result, len(checked)),
    }
    examples = [example for story in job.corpus.stories for example in story]
    fitting.deliver(job, trainer, result, examples, metrics, {})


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


def _upper_layers(model: Any) -> list[str]:
    """The linear modules of the upper two thirds. The layers below then need no backward pass."""
    first = model.config.num_hidden_layers // 3
    linear = (name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear))
    return [name for name in linear if (layer := re.search(r"\.(\d+)\.", name)) and int(layer[1]) >= first]
