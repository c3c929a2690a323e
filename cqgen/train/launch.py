"""Start a training run in one process for each visible GPU, and pass its outcome on."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from cqgen.console import note
from cqgen.errors import CqgenError
from cqgen.train.settings import TrainSettings

ARGUMENTS = "arguments.pickle"
ERROR = "error-{rank}.pickle"


def visible_gpus() -> int:
    import torch

    return int(torch.cuda.device_count())


def is_needed() -> bool:
    """Whether several GPUs are visible and no launcher has given this process one of them.

    Trainer would then use DataParallel, which splits a packed batch in ways that make no sense.
    """
    return "WORLD_SIZE" not in os.environ and visible_gpus() > 1


def process_count(settings: TrainSettings) -> int:
    """Return how many processes will share this training."""
    if not is_needed():
        return int(os.environ.get("WORLD_SIZE", "1"))
    # The reader's recipe has about 90 steps, and more processes would divide those.
    return 1 if settings.model.can("judge_entailment") else visible_gpus()


def train_in_processes(settings: TrainSettings, out: Path) -> None:
    """Run `train_sft` or `train_grpo` in child processes. Raises the error that they raised, if any."""
    count = process_count(settings)
    note(f"Training on {count} of {visible_gpus()} GPUs. Set CUDA_VISIBLE_DEVICES to choose others.")
    with TemporaryDirectory(prefix="cqgen-launch-") as name:
        folder = Path(name)
        (folder / ARGUMENTS).write_bytes(pickle.dumps((settings, out)))
        # torch's spawn imports the main module again, so it must not be called from a user's script.
        command = [sys.executable, "-m", "cqgen.train.workers", name, str(count)]
        # The child stops when its input closes, however this process ends. Ctrl-C reaches only this one.
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as child:
            status = child.wait()
        if errors := sorted(folder.glob(ERROR.format(rank="*"))):
            raise pickle.loads(errors[0].read_bytes())
    if status:
        raise CqgenError(
            "a training process failed, for the cause shown above. Repeat the command to resume, "
            "or set CUDA_VISIBLE_DEVICES=0 to train on one GPU."
        )
