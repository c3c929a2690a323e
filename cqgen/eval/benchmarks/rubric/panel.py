"""The judges of a rubric: two vote, and an arbiter votes where they do not agree."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel

from cqgen.eval.waiting import run_all
from cqgen.models import Model, Request
from cqgen.models.interface import Messages
from cqgen.models.json_replies import schema_of
from cqgen.store.storage import Row

VOTERS = ("judge", "second_judge")


class _Vote(BaseModel, extra="forbid"):
    criterion: int
    reason: str
    verdict: Literal["pass", "fail"]


class Votes(BaseModel, extra="forbid"):
    verdicts: list[_Vote]


_SCHEMA = schema_of(Votes)


class Panel:
    def __init__(
        self, judges: Mapping[str, Model], message: Callable[[Row, Sequence[Row]], Messages]
    ) -> None:
        """`message` words the question about some of a row's criteria."""
        self._judges = judges
        self._message = message
        self._voters = [role for role in VOTERS if role in judges]

    def decide(self, rows: Sequence[Row]) -> Iterator[tuple[Row, list[Row]]]:
        """Yield each row and its `checks`, each now with `votes`, `reasons` and a `verdict` or None."""
        checks = {row["id"]: [one | {"votes": {}, "reasons": {}} for one in row["checks"]] for row in rows}
        run_all(partial(self._poll, role, rows, checks) for role in self._voters)
        if "arbiter" in self._judges:
            disputed = {key: [one for one in part if not self._verdict(one)] for key, part in checks.items()}
            self._poll("arbiter", [row for row in rows if disputed[row["id"]]], disputed)
        for row in rows:
            yield row, [one | {"verdict": self._verdict(one)} for one in checks[row["id"]]]

    def _verdict(self, check: Row) -> str | None:
        """Return the verdict that has as many votes as there are judges. An unreadable reply is no vote."""
        counts = Counter(filter(None, check["votes"].values()))
        return next((verdict for verdict, count in counts.items() if count >= len(self._voters)), None)

    def _poll(self, role: str, rows: Sequence[Row], checks: Mapping[str, Sequence[Row]]) -> None:
        def parse(request: Request, reply: Any) -> list[_Vote]:
            votes = sorted(Votes.model_validate(reply).verdicts, key=lambda vote: vote.criterion)
            count = len(checks[request.id])
            if [vote.criterion for vote in votes] != list(range(1, count + 1)):
                raise ValueError(f"verdicts must hold each criterion from 1 to {count} exactly once")
            return votes

        requests = [
            Request(row["id"], role, self._message(row, asked), 128 + 96 * len(asked), schema=_SCHEMA)
            for row in rows
            for asked in [checks[row["id"]]]
        ]
        for request, votes, _ in self._judges[role].ask(requests, parse):
            for at, check in enumerate(checks[request.id]):
                check["votes"][role] = votes[at].verdict if votes else None
                check["reasons"][role] = votes[at].reason if votes else None
        self._judges[role].release()
