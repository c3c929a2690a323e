"""One Ray Data pipeline that stays open, so that its workers keep their engines from one wave to the next."""

import logging
import pickle
import warnings
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow
import ray
from ray.data import ActorPoolStrategy, DataContext, Datasource, ReadTask
from ray.data.block import BlockMetadata
from ray.util.queue import Queue

from cqgen.errors import CqgenError
from cqgen.models.scale_out.placement import Placement
from cqgen.models.scale_out.worker import Done, Job, Worker
from cqgen.models.spec import ModelSpec

_RETRIES = 3
"""A job that kills its worker this often, by its memory for one, would kill the next too."""


class Stream:
    def __init__(self, specs: Mapping[str, ModelSpec], placement: Placement) -> None:
        # What holds jobs on their way stays beside the caller, so that losing another node loses none.
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        self._queue = Queue(actor_options={"num_cpus": 0, "label_selector": here})
        self._numbers = count()
        self._waiting: set[int] = set()
        self._arrived: dict[int, Done] = {}
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        with DataContext.current(_context()), warnings.catch_warnings():
            # A queue cannot be read twice, and only this argument turns a read's retries off.
            warnings.filterwarnings("ignore", ".*`ray_remote_args` is deprecated")
            jobs = ray.data.read_datasource(
                _QueueSource(self._queue),
                override_num_blocks=1,
                num_cpus=0,
                label_selector=here,
                ray_remote_args={"max_retries": 0},
            )
            answers = jobs.map_batches(
                Worker,
                fn_constructor_args=(dict(specs), str(Path.cwd())),
                batch_format="pyarrow",
                compute=ActorPoolStrategy(size=placement.workers, max_tasks_in_flight_per_actor=1),
                num_cpus=placement.cores,
                num_gpus=placement.gpus,
                max_task_retries=_RETRIES,
            )
        self._answers = iter(
            answers.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
        )

    def submit(self, job: Job) -> int:
        number = next(self._numbers)
        try:
            self._queue.put({"number": [number], "job": [pickle.dumps(job)]})
        except ray.exceptions.RayError as error:
            raise _failed(error) from error
        self._waiting.add(number)
        return number

    def first_of(self, numbers: set[int]) -> tuple[int, Done]:
        """Wait until one of these jobs is done."""
        while not (ready := numbers & self._arrived.keys()):
            try:
                batch = next(self._answers)
            except Exception as error:  # Ray Data passes on whatever a worker raised.
                raise _failed(error) from error
            for row in batch.to_pylist():
                self._waiting.discard(row["number"])
                self._arrived[row["number"]] = pickle.loads(row["done"])
        return min(ready), self._arrived.pop(min(ready))

    def close(self) -> None:
        """End the workers, and with them their hold on the GPUs."""
        if not self._waiting:
            self._queue.put(None)
            for _ in self._answers:
                pass
        self._answers.close()
        self._queue.shutdown(force=True)


class _QueueSource(Datasource):
    """A source whose blocks are whatever is put in a queue, up to a None."""

    def __init__(self, queue: Queue) -> None:
        super().__init__()
        self._queue = queue

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, *_: Any, **__: Any) -> list[ReadTask]:
        queue = self._queue

        def read() -> Iterator[Any]:
            while (columns := queue.get()) is not None:
                yield pyarrow.table(columns)

        return [ReadTask(read, BlockMetadata(None, None, None, None))]


def _context() -> DataContext:
    context = DataContext.get_current().copy()
    # A job must go on at once, and not wait for others to fill a block.
    context.target_max_block_size = context.target_min_block_size = 1
    # The stream may rightly idle for hours, while a hosted model has its turn.
    context.execution_no_progress_timeout_s = -1
    context.enable_progress_bars = context.print_on_execution_start = False
    return context


def _failed(error: Exception) -> CqgenError:
    cause = " ".join(str(error).strip().splitlines()[-2:])[-400:] or type(error).__name__
    return CqgenError(f"Ray could not finish a job: {cause} Finished rows are saved; repeat the command.")
