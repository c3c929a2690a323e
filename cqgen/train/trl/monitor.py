"""What goes on beside the training loop: curves, the progress bar, and checkpoints that are known whole."""

import json
import math
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from cqgen.errors import CqgenError, InputError
from cqgen.store.storage import read_json, write_json, write_rows
from cqgen.train.job import Job, process_state

_WHOLE = "progress.json"
"""Written last: a checkpoint without it was interrupted."""

_SERIES = {
    "loss": "loss",
    "eval_loss": "eval_loss",
    "learning_rate": "learning_rate",
    "grad_norm": "grad_norm",
    "reward": "reward",
    "eval_reward": "eval_reward",
    "flat_groups": "flat_groups",
    "completions/clipped_ratio": "cut_off",
    "completions/mean_length": "reply_tokens",
    "entropy": "entropy",
    "kl": "kl",
    "tokens": "tokens",
}
"""TRL's names, and ours."""


def curve(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    rows = [
        {ours: log[name] for name, ours in _SERIES.items() if log.get(name) is not None} for log in history
    ]
    return [
        {"step": log["step"]} | {name: value for name, value in row.items() if math.isfinite(value)}
        for log, row in zip(history, rows, strict=True)
        if row
    ]


def last_checkpoint(job: Job, args: Any) -> tuple[Path | None, float]:
    """The checkpoint to resume from, and the seconds of training that it holds."""
    found = sorted(job.checkpoints.glob("checkpoint-*"), key=lambda path: int(path.name.split("-")[-1]))
    whole = [path for path in found if (path / _WHOLE).exists()]
    for path in found if job.run else ():
        if path not in whole:
            shutil.rmtree(path)
    if not whole:
        return None, 0.0
    saved = read_json(whole[-1] / _WHOLE)
    if saved["layout"] != _layout(args):
        raise InputError(
            f"{job.out} was started with {saved['layout']} and would go on with {_layout(args)}, which would "
            "skip or repeat rows. Resume on the same devices, or choose a new --out."
        )
    return whole[-1], saved["seconds"]


def _layout(args: Any) -> dict[str, int]:
    batch = args.per_device_train_batch_size * args.gradient_accumulation_steps
    return {"processes": args.world_size, "batch": batch, "steps": args.max_steps}


class Monitor(TrainerCallback):
    def __init__(self, job: Job, advance: Callable[[int], None], earlier_seconds: float) -> None:
        self._curves = job.out / "curves.jsonl" if job.run else None
        self._advance = advance
        self._start = time.monotonic() - earlier_seconds

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._advance(state.global_step)
        if self._curves:
            # Steps after the checkpoint are about to be taken again.
            write_rows(self._curves, curve(state.log_history))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._advance(1)

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        # In float16 an infinite gradient is routine: the scaler skips that step.
        for name in ("loss",) if args.fp16 else ("loss", "grad_norm"):
            if not math.isfinite(logs.get(name, 0.0)):
                if self._curves:
                    with self._curves.open("a") as file:
                        file.write(json.dumps({"step": state.global_step, "diverged": name}) + "\n")
                raise CqgenError(
                    f"training diverged: {name} is {logs[name]} at step {state.global_step}. "
                    "Lower learning_rate, or set model.dtype to bfloat16 or float32."
                )
        if self._curves:
            with self._curves.open("a") as file:
                file.writelines(json.dumps(row) + "\n" for row in curve(state.log_history[-1:]))

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # These weights may turn out to be the best, and Trainer keeps the best checkpoint.
        control.should_save = args.save_strategy != "no"

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        process_state().wait_for_everyone()
        if self._curves:
            folder = Path(args.output_dir) / f"checkpoint-{state.global_step}"
            write_json(folder / _WHOLE, {"layout": _layout(args), "seconds": self.seconds})
