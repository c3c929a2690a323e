"""Long sequences that need not fit in memory."""

import pickle
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar, overload

T = TypeVar("T")

_IN_MEMORY = 2**20
"""Bytes. A spool that stays below this never touches the disk."""


class Spool(Sequence[T]):
    """An append-only list in a private temporary file. Every read gives a new copy. For one thread."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 (it closes with the spool)
        weakref.finalize(self, self._file.close)
        self._offsets = array("q", [0])
        for item in items:
            self.append(item)

    def append(self, item: T) -> int:
        """Returns the item's place."""
        self._file.seek(self._offsets[-1])
        self._offsets.append(self._offsets[-1] + self._file.write(pickle.dumps(item)))
        return len(self) - 1

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @overload
    def __getitem__(self, index: int) -> T: ...

    @overload
    def __getitem__(self, index: slice) -> list[T]: ...

    def __getitem__(self, index: int | slice) -> Any:
        place = range(len(self))[index]
        if isinstance(place, range):
            return [self[one] for one in place]
        self._file.seek(self._offsets[place])
        return pickle.loads(self._file.read(self._offsets[place + 1] - self._offsets[place]))


class Picked(Sequence[T]):
    """Some places of a sequence, read only when they are asked for."""

    def __init__(self, items: Sequence[T], places: Sequence[int]) -> None:
        self._items, self._places = items, places

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._items[place] for place in self._places[index]]
        return self._items[self._places[index]]


class Keyed(Mapping[str, T]):
    """A sequence's items by their keys, read only when they are asked for."""

    def __init__(self, items: Sequence[T], key: Callable[[T], str]) -> None:
        # Neighbouring look-ups are mostly of the same few items.
        self._read = lru_cache(8)(items.__getitem__)
        self._places = {key(item): place for place, item in enumerate(items)}

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __getitem__(self, key: str) -> T:
        return self._read(self._places[key])
