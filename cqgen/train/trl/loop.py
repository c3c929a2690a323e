"""The steps that all trainers share: build the trainer, run it, and deliver the adapter."""

import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import torch
from peft.helpers import disable_input_dtype_casting
from transformers import PrinterCallback, Trainer

from cqgen.console import note, progress
from cqgen.errors import CqgenError, InputError
from cqgen.models.local import runtime
from cqgen.store.storage import write_json
from cqgen.train import hardware
from cqgen.train.adapters import attach
from cqgen.train.adapters.provenance import write_training
from cqgen.train.data.corpus import Example
from cqgen.train.job import Job, process_state
from cqgen.train.trl.monitor import Monitor, curve, last_checkpoint


class CountsTokens(Trainer):
    """Logs the tokens that each step computed with gradients, over all processes."""

    tokens = 0

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            counts = self.accelerator.gather(torch.tensor(self.tokens, device=self.args.device))
            logs["tokens"], self.tokens = counts.sum().item(), 0
        super().log(logs, start_time)


def construct(shape: Callable[..., Any], **fields: Any) -> Any:
    """Build a trainer, and turn its complaints into errors that name the settings."""
    exact = [(weight, weight.data) for weight in fields["model"].parameters() if weight.requires_grad]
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
    # TRL puts a 4-bit model's adapter into bfloat16, which would round a small step away.
    for weight, data in exact:
        weight.data = data
    trainer.remove_callback(PrinterCallback)
    return trainer


@dataclass(frozen=True)
class Fit:
    curve: list[dict[str, Any]]
    metrics: dict[str, float]
    changed: bool

    def series(self, name: str) -> list[float]:
        return [row[name] for row in self.curve if name in row]

    def validation(self, name: str, rows: int) -> dict[str, float]:
        """The validation score `name` of the weights that will be saved, where it was measured."""
        saved = self.metrics.get("best_step", self.metrics["steps"])
        scores = [point[name] for point in self.curve if point["step"] == saved and name in point]
        return {"validation_rows": rows, name: scores[-1]} if scores else {}

    def ends(self, name: str) -> dict[str, float]:
        """A series' means over the first and last tenth of the steps, since single steps are noisy."""
        values = self.series(name)
        tenth = max(len(values) // 10, 1)
        return {f"first_{name}": sum(values[:tenth]) / tenth, f"last_{name}": sum(values[-tenth:]) / tenth}


def fit(job: Job, trainer: Any) -> Fit:
    """Train, from the last checkpoint if there is one. The model ends with its best weights on validation."""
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
        # Under autocast, PEFT would copy each adapted layer's input to float32 and back.
        with disable_input_dtype_casting(trainer.model, active=trainer.args.bf16 or trainer.args.fp16):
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
    best = trainer.state.best_global_step
    if best and job.settings.trainer.get("load_best_model_at_end", True):
        attach.restore(trainer.model, job.checkpoints / f"checkpoint-{best}")
        metrics["best_step"] = best
    end = attach.trained_weights(trainer.model)
    return Fit(rows, metrics, any(not torch.equal(start[name], end[name]) for name in start))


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
            "reader": job.settings.model.can("judge_entailment"),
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
        "bf16": args.bf16,
        "seed": args.seed,
        "excerpts": job.settings.excerpts,
        "quantize": job.settings.quantize,
    }
