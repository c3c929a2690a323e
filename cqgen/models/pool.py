"""A bounded number of requests in flight."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def in_flight(
    jobs: Iterable[Callable[[threading.Event], T]], width: int, halted: Callable[[], bool]
) -> Iterator[T]:
    """Start jobs in order, and yield each result as it comes. A job must stop waiting once its event is set.

    A job starts only after the caller has dealt with an earlier result, so a kill loses at most `width`.
    Once `halted()` or a job raises, the jobs under way are still awaited: they are paid for.
    """
    results: queue.SimpleQueue[T | Exception] = queue.SimpleQueue()
    stop = threading.Event()

    def work(job: Callable[[threading.Event], T]) -> None:
        try:
            results.put(job(stop))
        except Exception as error:
            results.put(error)

    pending = iter(jobs)
    running = 0
    fatal = None
    try:
        while True:
            if fatal or halted():
                stop.set()
            while running < width and not stop.is_set() and (job := next(pending, None)):
                # A daemon thread, so that Ctrl-C does not wait for a slow server.
                threading.Thread(target=work, args=(job,), daemon=True).start()
                running += 1
            if not running:
                break
            result = results.get()
            running -= 1
            if isinstance(result, Exception):
                fatal = fatal or result
            else:
                yield result
    finally:
        stop.set()
    if fatal:
        raise fatal
