"""The program that `launch` starts: `python -m cqgen.train.workers FOLDER COUNT`."""

import multiprocessing
import os
import pickle
import sys
import threading
from pathlib import Path

import torch

from cqgen.errors import CqgenError
from cqgen.train.grpo import train_grpo
from cqgen.train.launch import ARGUMENTS, ERROR
from cqgen.train.settings import SftSettings
from cqgen.train.sft import train_sft

_GRACE_SECONDS = 20
"""After one process fails, the first may still be writing the manifest and the report."""


def main(folder: Path, count: int) -> None:
    os.environ.update(WORLD_SIZE=str(count), LOCAL_WORLD_SIZE=str(count), MASTER_ADDR="127.0.0.1")
    for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        os.environ.setdefault(name, "lo")
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    if count == 1:
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    workers = torch.multiprocessing.spawn(_work, (folder, count), count, join=False)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        while not workers.join(grace_period=_GRACE_SECONDS):
            pass
    except (
        torch.multiprocessing.ProcessExitedException,
        torch.multiprocessing.ProcessRaisedException,
    ) as failure:
        # After an error with a known cause, the others only complain that their peer has gone.
        sys.exit(1 if any(folder.glob(ERROR.format(rank="*"))) else str(failure))


def _work(rank: int, folder: Path, count: int) -> None:
    if count > 1:
        _join_group(rank, folder, count)
    settings, out = pickle.loads((folder / ARGUMENTS).read_bytes())
    try:
        if isinstance(settings, SftSettings):
            train_sft(settings, out)
        else:
            train_grpo(settings, out)
    except (CqgenError, OSError) as error:
        (folder / ERROR.format(rank=rank)).write_bytes(pickle.dumps(error))
        # An orderly exit would wait for processes that are waiting for this one.
        os._exit(1)
    if count > 1:
        torch.distributed.destroy_process_group()


def _join_group(rank: int, folder: Path, count: int) -> None:
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
    cuda = torch.cuda.is_available()
    if cuda:
        torch.cuda.set_device(rank)
    # The processes meet through a file, since torchrun's TCP store listens on every interface.
    torch.distributed.init_process_group(
        "nccl" if cuda else "gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=count
    )


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    for worker in multiprocessing.active_children():
        worker.kill()
    os._exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
