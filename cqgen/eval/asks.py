"""An evaluation's asks, indexed in the one pass that words them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Literal

from cqgen.errors import InputError
from cqgen.eval.benchmark import Ask
from cqgen.store.hashing import digest, list_digest
from cqgen.store.spool import Spool

Kind = Literal["given", "scored", "written"]


class Asks(Mapping[str, Ask]):
    """By id, in item order. A prefix is kept once, however many asks share it."""

    def __init__(self, asks: Iterable[Ask], spooled: bool) -> None:
        """Unless it is `spooled`, an ask keeps its own row, which its task may yet complete."""
        self._kept: Spool[tuple[Ask, int]] | list[tuple[Ask, int]] = Spool() if spooled else []
        self.prefixes: Spool[str] = Spool()
        self._groups: dict[tuple[Kind, int], list[str]] = defaultdict(list)
        self.places: dict[str, int] = {}
        self.controls = 0
        self.questions = list_digest(ask.question for ask in self._keep(asks) if "control" not in ask.row)
        """A hash. A release that draws other candidates must not add its rows to an earlier one's."""

    def _keep(self, asks: Iterable[Ask]) -> Iterator[Ask]:
        known: dict[str, int] = {}
        name_of = lru_cache(16)(digest)
        for ask in asks:
            if (name := name_of(ask.prefix)) not in known:
                known[name] = self.prefixes.append(ask.prefix)
            kind: Kind = "given" if ask.given else "scored" if ask.labels else "written"
            if ask.row["id"] in self.places:
                raise InputError(f"the id {ask.row['id']!r} is also that of a control. Rename that item.")
            self.places[ask.row["id"]] = len(self._kept)
            self._kept.append((replace(ask, prefix=""), known[name]))
            self._groups[kind, known[name]].append(ask.row["id"])
            self.controls += "control" in ask.row
            yield ask

    def groups(self, kind: Kind) -> list[list[str]]:
        """The ids of the asks that share each prefix."""
        return [ids for (its_kind, _), ids in self._groups.items() if its_kind == kind]

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __getitem__(self, key: str) -> Ask:
        ask, prefix = self._kept[self.places[key]]
        return replace(ask, prefix=self.prefixes[prefix])
