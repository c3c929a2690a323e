"""A stage's models on Ray, behind the interface of any other backend."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any, TypeVar

from more_itertools import chunked, constrained_batches, flatten

from cqgen.console import note, warn
from cqgen.errors import InputError
from cqgen.models.interface import Backend, Reply, Request, Scores, Scoring
from cqgen.models.local.prefixes import by_story
from cqgen.models.scale_out.connection import connected, require_ray
from cqgen.models.scale_out.placement import Placement, place
from cqgen.models.scale_out.settings import RaySettings
from cqgen.models.scale_out.worker import Done, Job
from cqgen.models.spec import ModelSpec

if TYPE_CHECKING:
    from cqgen.models.scale_out.stream import Stream

T = TypeVar("T")

_LARGEST_JOB = 256
"""Requests: enough to fill a GPU. No story has as many, so only other prefixes are ever split."""


class Cluster:
    """The Ray workers that hold a stage's models. It connects when it is first needed."""

    def __init__(self, settings: RaySettings, specs: Mapping[str, ModelSpec], stack: ExitStack) -> None:
        self.specs = specs
        self._settings = settings
        self._stack = stack
        self._stream: Stream | None = None

    @cached_property
    def placement(self) -> Placement:
        self._stack.enter_context(connected(self._settings.address))
        self._stack.callback(self.stop)
        import ray

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        found = place(nodes, list(self.specs.values()), self._settings.workers)
        note(f"ray: {found.workers} workers (cores each: {found.cores}, GPUs each: {found.gpus})")
        return found

    def run(self, jobs: Iterable[Job], halted: Callable[[], bool]) -> Iterator[Done]:
        """Yield each job's outcome as it comes, with one job ready behind each worker's."""
        placement = self.placement
        from cqgen.models.scale_out.stream import Stream

        stream = self._stream = self._stream or Stream(self.specs, placement)
        pending = iter(jobs)
        running: set[int] = set()
        while True:
            while len(running) < 2 * placement.workers and not halted() and (job := next(pending, None)):
                running.add(stream.submit(job))
            if not running:
                return
            number, done = stream.first_of(running)
            running.remove(number)
            yield done

    def stop(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            stream.close()


class RayBackend(Backend):
    def __init__(self, cluster: Cluster, role: str) -> None:
        super().__init__(cluster.specs[role])
        self._cluster = cluster
        self._role = role
        self._identity: dict[str, Any] = {}

    def identity(self) -> dict[str, Any]:
        if not self._identity:
            list(self._results([Job(self._role, "score", [])]))
        return self._identity

    def close(self) -> None:
        self._cluster.stop()

    def generate(self, requests: Sequence[Request]) -> Iterator[Reply]:
        return self._results(Job(self._role, "generate", part) for part in self._parts(by_story(requests)))

    def score(self, requests: Sequence[Scoring]) -> Iterator[Scores]:
        def scorings(part: list[tuple[int, Any]]) -> list[Scoring]:
            return [
                replace(requests[number], questions=tuple(question for _, question in own))
                for number, own in groupby(part, key=lambda one: one[0])
            ]

        stories = [[(n, question) for question in story.questions] for n, story in enumerate(requests)]
        return self._results(Job(self._role, "score", scorings(part)) for part in self._parts(stories))

    def _parts(self, stories: Sequence[list[T]]) -> Iterator[list[T]]:
        placement = self._cluster.placement
        most = _LARGEST_JOB if placement.gpus else self._spec.batch_size
        return parts(stories, min(most, math.ceil(sum(map(len, stories)) / placement.workers)))

    def _results(self, jobs: Iterable[Job]) -> Iterator[Any]:
        for done in self._cluster.run(jobs, lambda: self.halted):
            self._identity = self._identity or done.identity or {}
            if done.identity and done.identity != self._identity:
                name = next(k for k in self._identity if done.identity.get(k) != self._identity[k])
                raise InputError(
                    f"the Ray workers do not hold the same {self._role}: its {name} is "
                    f"{self._identity[name]} on one and {done.identity.get(name)} on another. Give every "
                    "node the same files, and set the model's backend, revision and dtype."
                )
            yield from done.results
            if done.error:
                raise done.error


def parts(stories: Iterable[list[T]], size: int) -> Iterator[list[T]]:
    """Pack whole stories' requests into jobs of at most `size`. A larger story gets a job of its own."""
    pieces = (piece for story in stories for piece in chunked(story, _LARGEST_JOB))
    return (list(flatten(part)) for part in constrained_batches(pieces, max(size, 1), strict=False))


@contextmanager
def open_cluster(settings: RaySettings | None, specs: Mapping[str, ModelSpec]) -> Iterator[Cluster | None]:
    """Yield the cluster for a stage's local models, which come by role, or None if none is needed."""
    own = {role: spec for role, spec in specs.items() if spec.can("load_weights")}
    if settings:
        require_ray()
        for name in dict.fromkeys(spec.name for role, spec in specs.items() if role not in own):
            warn(f"{name} has no engine to put on Ray, and is asked from this process as without --ray.")
    with ExitStack() as stack:
        yield Cluster(settings, own, stack) if settings and own else None
