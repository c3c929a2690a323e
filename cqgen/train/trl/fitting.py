"""The steps that SFT and GRPO share: load the student, run the trainer, and deliver the adapter."""

import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoConfig, GenerationConfig, PrinterCallback, set_seed

from cqgen.console import note, progress
from cqgen.errors import CqgenError, InputError
from cqgen.models.interface import user
from cqgen.models.local import runtime
from cqgen.models.local.architecture import auto_class
from cqgen.models.local.chat import Chat
from cqgen.models.local.kernels import cpu_attention
from cqgen.models.local.transformers import context_length
from cqgen.store.storage import write_json
from cqgen.train import hardware
from cqgen.train.adapters import attach
from cqgen.train.adapters.provenance import write_training
from cqgen.train.data import packing
from cqgen.train.data.corpus import Corpus, Example
from cqgen.train.job import Job, process_state
from cqgen.train.trl import arguments
from cqgen.train.trl.monitor import Monitor, curve, last_checkpoint


@dataclass(frozen=True)
class Row:
    example: Example
    pair: packing.Pair


class Private:
    """Turns off what a TRL trainer does unasked."""

    def _send_telemetry(self) -> None:
        """The environment's switch is read when the hub library loads, which may be before cqgen does."""

    def create_model_card(self, *args: Any, **kwargs: Any) -> None:
        """The adapter gets a card of our own."""


def tokenized(job: Job, corpus: Corpus, chat: Chat, room: int | None = None) -> tuple[list[list[Row]], int]:
    """Each story's rows, and the number left out as too long. `room` stands for a reply yet to be sampled."""
    spec = job.settings.model
    context = context_length(AutoConfig.from_pretrained(spec.target, **runtime.hub_arguments(spec)))
    limit = min(job.settings.max_length or context, context)
    stories, over = [], []
    for examples in corpus.stories:
        rows = []
        for example in examples:
            pair = packing.Pair(chat.prompt_ids(user(example.prompt)), chat.reply_ids(example.reply))
            if (length := len(pair.prompt) + (room or len(pair.reply))) > limit:
                over.append(length)
            else:
                rows.append(Row(example, pair))
        stories += [rows] if rows else []
    if not stories:
        raise InputError(
            f"every row is over the limit of {limit} tokens; the shortest has {min(over)}. "
            "Raise max_length, or use shorter stories or a model with a longer context."
        )
    if over:
        job.note(
            f"{len(over)} rows are over the limit of {limit} tokens (up to {max(over)}) and are left out."
        )
    return stories, len(over)


def load_student(job: Job, chat: Chat) -> tuple[Any, bool]:
    """The model with a trainable adapter, on this process's device; and whether its rows may be packed."""
    settings, spec = job.settings, job.settings.model
    config = arguments.lora_config(settings)
    base = runtime.load_weights(auto_class(spec), spec).to(process_state().device)
    cpu_attention.install(base)
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    # Rollouts stop where evaluation's replies do, and inherit none of the model's sampling defaults.
    own = base.generation_config.eos_token_id
    stops = [chat.end_of_turn, *(own if isinstance(own, list) else [] if own is None else [own])]
    tokenizer = chat.tokenizer
    stops = list(dict.fromkeys(stops))
    # Trainer would align these with the tokenizer's itself, and warn that it had.
    special = {"bos_token_id": tokenizer.bos_token_id, "pad_token_id": tokenizer.pad_token_id}
    base.generation_config = GenerationConfig(eos_token_id=stops, **special)
    obstacle = packing.obstacle(base) if settings.pack else None
    if obstacle:
        job.note(f"{spec.target} computes a story again for each question, which is slower: {obstacle}.")
    set_seed(settings.seed)
    if spec.adapter:
        if settings.lora:
            job.note(f"The lora settings are not used: training goes on with the adapter {spec.adapter}.")
        model = attach.with_saved_adapter(base, spec, chat, trainable=True)
    else:
        model = attach.with_new_adapter(base, config)
    return model, settings.pack and not obstacle


def construct(shape: Callable[..., Any], **fields: Any) -> Any:
    with redirect_stdout(sys.stderr):
        try:
            trainer = shape(**fields)
        except ImportError as error:
            raise InputError(f"the trainer lacks a package: {runtime.first_line(error)}") from error
        except ValueError as error:
            if hardware.is_memory_error(error):
                raise
            raise InputError(f"the trainer settings are refused: {runtime.first_line(error)}") from error
        except RuntimeError as error:
            if "to be installed" not in str(error):
                raise
            raise InputError(f"trainer.report_to lacks a package: {runtime.first_line(error)}") from error
    if trainer.is_fsdp_enabled or getattr(trainer.args.deepspeed_plugin, "zero_stage", 0) == 3:
        raise InputError("FSDP and ZeRO-3 are not supported. Launch with a config from train/accelerate/.")
    trainer.remove_callback(PrinterCallback)
    return trainer


@dataclass(frozen=True)
class Fit:
    curve: list[dict[str, Any]]
    metrics: dict[str, float]
    changed: bool

    def series(self, name: str) -> list[float]:
        return [row[name] for row in self.curve if name in row]

    def ends(self, name: str) -> dict[str, float]:
        """A series' means over the first and last tenth of the steps, since single steps are noisy."""
        values = self.series(name)
        tenth = max(len(values) // 10, 1)
        return {f"first_{name}": sum(values[:tenth]) / tenth, f"last_{name}": sum(values[-tenth:]) / tenth}


def fit(job: Job, trainer: Any) -> Fit:
    start = attach.trained_weights(trainer.model)
    checkpoint, seconds = last_checkpoint(job, trainer.args)
    if checkpoint:
        if job.run:
            note(f"Resuming from {checkpoint}.")
        # Where a checkpoint holds a reference adapter too, Trainer loads only that one.
        attach.restore(trainer.model, checkpoint)
    with progress(job.kind, trainer.args.max_steps if job.run else 0) as advance, redirect_stdout(sys.stderr):
        monitor = Monitor(job, advance, seconds)
        trainer.add_callback(monitor)
        trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)
    rows = curve(trainer.state.log_history)
    steps = trainer.state.global_step
    tokens = int(sum(row.get("tokens", 0) for row in rows))
    metrics = {
        "steps": steps,
        "processes": trainer.args.world_size,
        "trainable_parameters": sum(weight.numel() for weight in start.values()),
        "tokens": tokens,
        "seconds": round(monitor.seconds, 2),
        "seconds_per_step": round(monitor.seconds / steps, 3),
        "tokens_per_second": round(tokens / monitor.seconds, 1),
        **hardware.peak_memory(),
    }
    end = attach.trained_weights(trainer.model)
    return Fit(rows, metrics, any(not torch.equal(start[name], end[name]) for name in start))


def validation_metrics(trainer: Any, result: Fit, rows: int) -> dict[str, float]:
    """The validation loss of the weights that will be saved, where it was measured."""
    state = trainer.state
    saved = state.best_global_step if trainer.args.load_best_model_at_end else state.global_step
    losses = [point["eval_loss"] for point in result.curve if point["step"] == saved and "eval_loss" in point]
    return {"validation_rows": rows, "eval_loss": losses[-1]} if losses else {}


def deliver(
    job: Job,
    trainer: Any,
    result: Fit,
    examples: Sequence[Example],
    metrics: dict[str, float],
    recipe: dict[str, Any],
) -> None:
    """Save the adapter whole, then the metrics that mark the run as finished. `examples` were learnt."""
    if not result.changed:
        raise CqgenError(
            "training left the adapter's weights unchanged, so none is saved. "
            "Check learning_rate, and that warm-up does not take every step."
        )
    if job.run:
        partial, adapter = job.out / ".adapter.partial", job.out / "adapter"
        for folder in (partial, adapter):
            shutil.rmtree(folder, ignore_errors=True)
        trainer.model.save_pretrained(partial, selected_adapters=["default"], save_embedding_layers=False)
        student = job.run.manifest.models["student"]
        stage = {
            "kind": job.kind,
            "base": {"model": student["model"], "revision": student["revision"]},
            "mode": job.mode,
            "reader": job.settings.model.is_reader,
            "word_labels": job.settings.word_labels,
            "data": list(job.sources),
            "data_hash": job.corpus.digest(),
            "recipe": recipe | _recipe(job, trainer) | {"dtype": student["dtype"]},
            "metrics": metrics,
        }
        questions = [example.question for example in examples]
        statements = [statement for question in questions for statement in question.statements]
        stories = [question.story.id for question in questions]
        write_training(partial, job.settings.model.adapter, stage, stories, statements)
        partial.replace(adapter)
        write_json(job.out / "metrics.json", {job.kind: metrics})
        # Logs for TensorBoard lie beside the checkpoints, and stay.
        for folder in job.checkpoints.glob("checkpoint-*"):
            shutil.rmtree(folder)
        if job.checkpoints.is_dir() and not any(job.checkpoints.iterdir()):
            job.checkpoints.rmdir()
    process_state().wait_for_everyone()


def _recipe(job: Job, trainer: Any) -> dict[str, Any]:
    args, lora = trainer.args, trainer.model.peft_config["default"]
    return job.settings.model_dump(mode="json")["trainer"] | {
        "rank": getattr(lora, "r", None),
        "alpha": getattr(lora, "lora_alpha", None),
        "learning_rate": args.learning_rate,
        "schedule": args.lr_scheduler_type.value,
        "per_device_train_batch_size": args.per_device_train_batch_size,
        "gradient_accumulation_steps": args.gradient_accumulation_steps,
        "gradient_checkpointing": args.gradient_checkpointing,
        "seed": args.seed,
        "excerpts": job.settings.excerpts,
    }
