"""A bounded number of requests in flight."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from cqgen.models.remote.interleave import Inbox

T = TypeVar("T")
Job = Callable[[threading.Event], T]


def in_flight(jobs: Iterable[Job[T]], width: int, halted: Callable[[], bool], server: str) -> Iterator[T]:
    """Start jobs in order, and yield each result as it comes. A job must stop waiting once its event is set.

    A job starts only after the caller has dealt with an earlier result, so a kill loses at most `width`.
    Once `halted()` or a job raises, the jobs under way are still awaited: they are paid for.
    Interleaved callers with the same server and width share that width. Each must read all its results.
    """
    caller = _Caller(jobs, halted)
    pool = _Pool(width)
    if group := caller.inbox.group:
        pool = group.shared.setdefault((server, width), pool)
    pool.line.append(caller)
    try:
        pool.fill()
        while caller.wants_more() or caller.running:
            if (result := caller.inbox.get()) is None:
                continue
            caller.running -= 1
            if isinstance(result, Exception):
                caller.fatal = caller.fatal or result
            else:
                yield result
            pool.free += 1
            pool.fill()
    finally:
        caller.stop.set()
    if caller.fatal:
        raise caller.fatal


class _Caller(Generic[T]):
    def __init__(self, jobs: Iterable[Job[T]], halted: Callable[[], bool]) -> None:
        self._jobs = iter(jobs)
        self._next = next(self._jobs, None)
        self._halted = halted
        self.inbox: Inbox[T | Exception | None] = Inbox()
        self.stop = threading.Event()
        self.running = 0
        self.fatal: Exception | None = None

    def wants_more(self) -> bool:
        if self.fatal or self._halted() or (self.inbox.group and self.inbox.group.stopping):
            self.stop.set()
        return self._next is not None and not self.stop.is_set()

    def start(self) -> None:
        # A daemon thread, so that Ctrl-C does not wait for a slow server.
        threading.Thread(target=self._work, args=(self._next,), daemon=True).start()
        self.running += 1
        self._next = next(self._jobs, None)

    def _work(self, job: Job[T]) -> None:
        try:
            self.inbox.put(job(self.stop))
        except Exception as error:
            self.inbox.put(error)


class _Pool:
    """First come, first served, so that a caller's requests go out together."""

    def __init__(self, width: int) -> None:
        self.free = width
        self.line: deque[_Caller[Any]] = deque()

    def fill(self) -> None:
        while self.free and self.line:
            caller = self.line[0]
            if caller.wants_more():
                self.free -= 1
                caller.start()
            else:
                self.line.popleft()
                if not caller.running:
                    # It was halted while it stood in line, and no reply will wake it.
                    caller.inbox.put(None)
