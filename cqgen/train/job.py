"""A training run's folder, which the first process of a launch keeps on behalf of all."""

import os
import shutil
import traceback
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cqgen.errors import CqgenError
from cqgen.models.local import runtime
from cqgen.report.render.html import write_report
from cqgen.store.runs import Run, open_run
from cqgen.train import launch
from cqgen.train.data.corpus import Corpus, story_of
from cqgen.train.settings import NoSignal, TrainSettings

NO_SIGNAL = "no-signal.txt"


@dataclass
class Job:
    """What one training run learns from, and where it writes."""

    kind: str
    settings: TrainSettings
    sources: tuple[str, ...]
    corpus: Corpus
    mode: str
    """The evaluation mode whose prompt is trained: `score`, `reason` or `both`."""
    out: Path
    validation: Corpus = field(default_factory=Corpus)
    run: Run | None = None
    """None in every process but the first."""

    @property
    def checkpoints(self) -> Path:
        return self.out / "checkpoints"

    def note(self, message: str) -> None:
        if self.run:
            self.run.warn(message)


def carry_out(job: Job, inputs: Mapping[str, str], train: Callable[[], None]) -> Path:
    """Call `train` unless the run is finished, write the report, and return the adapter's folder.

    With several GPUs visible, the whole job is done anew in a process for each, which call this in turn.
    """
    over = _finished(job.out) or (job.out / NO_SIGNAL).exists()
    if not over and launch.is_needed():
        launch.train_in_processes(job.settings, job.out)
        return job.out / "adapter"
    try:
        _in_run_folder(job, inputs, train)
    except CqgenError:
        # Curves are left only where there is a result or a checkpoint, and they show what went wrong.
        if job.run and not over and (job.out / "curves.jsonl").exists():
            write_report(job.out)
        raise
    if job.run and not (over and (job.out / "report.html").exists()):
        write_report(job.out)
    return job.out / "adapter"


def _in_run_folder(job: Job, inputs: Mapping[str, str], train: Callable[[], None]) -> None:
    with ExitStack() as stack:
        if int(os.environ.get("RANK", "0")) == 0:
            identity = runtime.identity(job.settings.model) | {"backend": "hf"}
            job.run = stack.enter_context(open_run(job.out, job.kind, job.settings, inputs))
            job.run.use_model("student", identity)
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            # The others go on only once the first process has accepted the folder.
            process_state().wait_for_everyone()
        if (job.out / NO_SIGNAL).exists():
            raise NoSignal((job.out / NO_SIGNAL).read_text())
        if not _finished(job.out):
            for message in job.corpus.notes:
                job.note(message)
            if tests := sum(story_of(examples).split == "test" for examples in job.corpus.stories):
                job.note(f"{tests} training stories belong to a test split: scores on it will mean nothing.")
            _train(job, train)


def process_state() -> Any:
    from accelerate import PartialState

    return PartialState(cpu=runtime.device() == "cpu")


def _finished(out: Path) -> bool:
    return (out / "metrics.json").exists() and (out / "adapter" / "adapter_model.safetensors").exists()


def _train(job: Job, train: Callable[[], None]) -> None:
    from cqgen.train.hardware import attention_for_varied_lengths, memory_advice

    try:
        with memory_advice(job.kind), attention_for_varied_lengths():
            train()
    except BaseException as error:
        if isinstance(error, NoSignal) and job.run:
            job.run.note(str(error))
        elif job.run and not any(job.checkpoints.glob("checkpoint-*")):
            # With nothing to resume from, the folder must not bind the settings that failed.
            shutil.rmtree(job.checkpoints, ignore_errors=True)
            (job.out / "curves.jsonl").unlink(missing_ok=True)
        # A traceback's frames hold the model, which the next stage needs out of the way.
        traceback.clear_frames(error.__traceback__)
        raise
    finally:
        runtime.free_memory()
