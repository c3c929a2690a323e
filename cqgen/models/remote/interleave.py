"""Work on many items in one thread, turning to another whenever one waits for a server.

Each item runs in a coroutine (a greenlet), so the work is plain code, and the cache and run need no locks.
"""

from collections.abc import Callable, Iterable
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from greenlet import getcurrent, greenlet

Item = TypeVar("Item")
Result = TypeVar("Result")


class Group:
    """What the coroutines of one `interleave` share."""

    def __init__(self) -> None:
        self.woken: SimpleQueue[greenlet] = SimpleQueue()
        self.stopping = False
        """Once this is set, a coroutine starts no request, and waits only for those under way."""
        self.shared: dict[Any, Any] = {}


class _Coroutine(greenlet):
    group: Group


class Inbox(Generic[Result]):
    """A queue that any thread may put into. If its maker is a coroutine, others run while it waits."""

    def __init__(self) -> None:
        self._owner = getcurrent()
        self._items: SimpleQueue[Result] = SimpleQueue()
        self.group = self._owner.group if isinstance(self._owner, _Coroutine) else None

    def put(self, item: Result) -> None:
        self._items.put(item)
        if self.group:
            self.group.woken.put(self._owner)

    def get(self) -> Result | None:
        """Wait for an item. Returns None to a coroutine that is woken because its group is stopping."""
        if not self.group:
            return self._items.get()
        if self._items.empty():
            assert self._owner.parent is not None
            self._owner.parent.switch()
        return None if self._items.empty() else self._items.get()


def interleave(
    items: Iterable[Item], work: Callable[[Item], Result], save: Callable[[Result], None], width: int
) -> None:
    """Run `work` on up to `width` items at once, and `save` the results in the items' order.

    The first error is raised once the requests under way have been dealt with: they are paid for.
    """
    group = Group()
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
            room = len(running) < width and group.woken.empty() and not errors
            if room and (entry := next(pending, None)):
                coroutine = _Coroutine(run)
                coroutine.group, coroutine.gr_context = group, copy_context()
                running[coroutine] = entry[0]
                coroutine.switch(entry[1])
            elif running or not group.woken.empty():
                if (woken := group.woken.get()) in running:
                    woken.switch()
            else:
                break
            if errors and not group.stopping:
                group.stopping = True
                for waiting in running:
                    group.woken.put(waiting)
            while saved in results:
                save(results.pop(saved))
                saved += 1
    finally:
        group.stopping = True
        for abandoned in list(running):
            abandoned.throw()
    if errors:
        raise errors[0]
