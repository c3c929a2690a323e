"""Pieces of work that take turns on one thread, each giving way while it waits for a server.

A lane is a greenlet. So the work is plain synchronous code, and the cache and run folder need no locks.
"""

from collections.abc import Callable, Iterable
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from greenlet import getcurrent, greenlet

Item = TypeVar("Item")
Result = TypeVar("Result")


class Lanes:
    """What the lanes of one `overlap` have in common."""

    def __init__(self) -> None:
        self.woken: SimpleQueue[greenlet] = SimpleQueue()
        self.stopping = False
        """Once this is set, a lane starts no request, and waits only for those under way."""
        self.shared: dict[Any, Any] = {}


class _Lane(greenlet):
    lanes: Lanes


class Inbox(Generic[Result]):
    """A queue that any thread may put into. If its maker is a lane, the others run while it waits."""

    def __init__(self) -> None:
        self._owner = getcurrent()
        self._items: SimpleQueue[Result] = SimpleQueue()
        self.lanes = self._owner.lanes if isinstance(self._owner, _Lane) else None

    def put(self, item: Result) -> None:
        self._items.put(item)
        if self.lanes:
            self.lanes.woken.put(self._owner)

    def get(self) -> Result | None:
        """None if a lane was woken with nothing to read, as it is when the lanes are stopping."""
        if not self.lanes:
            return self._items.get()
        if self._items.empty():
            assert self._owner.parent is not None
            self._owner.parent.switch()
        return None if self._items.empty() else self._items.get()


def overlap(
    items: Iterable[Item], work: Callable[[Item], Result], save: Callable[[Result], None], width: int
) -> None:
    """Run `work` on up to `width` items at once, and `save` the results in the items' order.

    The first error is raised once the requests under way have been dealt with: they are paid for.
    """
    lanes = Lanes()
    running: dict[greenlet, int] = {}
    errors: list[Exception] = []
    results: dict[int, Result] = {}
    saved = 0

    def run(item: Item) -> None:
        try:
            results[running[getcurrent()]] = work(item)
        except Exception as error:
            errors.append(error)
        finally:
            del running[getcurrent()]

    pending = enumerate(items)
    try:
        while True:
            # A reply that waits to be read keeps another request from starting, so replies come first.
            room = len(running) < width and lanes.woken.empty() and not errors
            if room and (entry := next(pending, None)):
                lane = _Lane(run)
                lane.lanes, lane.gr_context = lanes, copy_context()
                running[lane] = entry[0]
                lane.switch(entry[1])
            elif running or not lanes.woken.empty():
                if (woken := lanes.woken.get()) in running:
                    woken.switch()
            else:
                break
            if errors and not lanes.stopping:
                lanes.stopping = True
                for waiting in running:
                    lanes.woken.put(waiting)
            while saved in results:
                save(results.pop(saved))
                saved += 1
    finally:
        lanes.stopping = True
        for abandoned in list(running):
            abandoned.throw()
    if errors:
        raise errors[0]
