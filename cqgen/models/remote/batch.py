"""Requests and replies as files in the OpenAI Batch format."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from more_itertools import constrained_batches

from cqgen.console import warn
from cqgen.errors import InputError, WaitingForBatch
from cqgen.models.interface import Result
from cqgen.models.remote import cuts, wire
from cqgen.store.batches import BATCH
from cqgen.store.hashing import digest
from cqgen.store.storage import read_rows, write_rows

MAX_REQUESTS = 50_000
MAX_BYTES = 190_000_000
"""The Batch API's limits on one file, the second with some room to spare."""
_SNAPSHOT = r"[-@]20\d\d-?\d\d-?\d\d|-(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])|-00\d|[-:]latest"


class BatchBackend(wire.ChatBackend):
    @property
    def _folder(self) -> Path:
        assert self._run_folder, "batch files lie in a run's folder"
        return self._run_folder / BATCH

    def identity(self) -> dict[str, Any]:
        return {"backend": "batch", "model": self._spec.target, "extra_body": self._spec.extra_body}

    def _exchange(self, calls: Iterable[wire.Call[Result]]) -> Iterator[Result]:
        asked = {call.id: call for call in calls}
        results: dict[str, Result] = {}
        errors = {}
        first: dict[str, tuple[str, str]] = {}
        # Every file is read to its end first, so that no row comes from a reply that a later line disputes.
        for place, row in chain.from_iterable(map(_reply_rows, self._files("replies"))):
            key = row["custom_id"]
            call = asked.get(key)
            try:
                body = _completion_in(row)
                _refuse_conflict(first, key, place, digest(wire.choice_in(body)))
                if call:
                    self._refuse_other_model(body.get("model"), place)
                    result = call.read(body)
                    cut = cuts.too_few_tokens(call.body, result.prompt_tokens)
                    results[key] = cuts.as_too_long(self._spec, result) if cut else result
            except wire.BadBody as error:
                if call and (finish := wire.finish_for_error(str(error), call.body)):
                    _refuse_conflict(first, key, place, finish)
                    results[key] = call.empty(finish)
                errors[key] = str(error)
            except RecursionError:
                raise _damaged(place) from None
        yield from results.values()
        left = {key: call.body for key, call in asked.items() if key not in results}
        if failed := [errors[key] for key in left if key in errors]:
            warn(f"{len(failed)} batch replies are errors and are asked again, such as: {failed[0][:200]}")
        if left and not self.halted:
            raise self._wait_for(left)

    def _refuse_other_model(self, answered: Any, place: str) -> None:
        if isinstance(answered, str) and answered and not _is_model(self._spec.target, answered):
            raise InputError(
                f"{place} is a reply from {answered[:100]!r}, not from {self._spec.target!r}. Put that "
                "model's replies there; if the two are one model, correct `model` in the file."
            )

    def _wait_for(self, bodies: dict[str, wire.Body]) -> WaitingForBatch:
        """Write the requests that no unanswered file holds yet."""
        waiting = []
        unasked = dict(bodies)
        for path in self._files("requests"):
            if not _replies_to(path).exists():
                held = [unasked.pop(row["custom_id"], None) for row in read_rows(path)]
                waiting += [path] if any(held) else []
            else:
                _refuse_wrong_file(path, bodies)
        self._folder.mkdir(exist_ok=True)
        for rows in _split_into_files(unasked):
            number = 1 + max(map(_number, self._files("requests")), default=0)
            waiting.append(self._folder / f"{number}.requests.jsonl")
            write_rows(waiting[-1], rows)
        lines = [f"  {path}  ->  {_replies_to(path).name}" for path in waiting]
        return WaitingForBatch(
            f"{len(bodies)} requests to {self._spec.name} await replies. "
            "Put each file's replies beside it, then repeat the command:\n" + "\n".join(lines)
        )

    def _files(self, kind: str) -> list[Path]:
        found = self._folder.glob(f"*.{kind}.jsonl")
        return sorted((path for path in found if path.name.partition(".")[0].isdigit()), key=_number)


def _number(path: Path) -> int:
    return int(path.name.partition(".")[0])


def _replies_to(requests: Path) -> Path:
    return requests.with_name(f"{_number(requests)}.replies.jsonl")


def _refuse_wrong_file(requests: Path, unanswered: dict[str, wire.Body]) -> None:
    """Refuse a reply file that answers other requests, or all of these would be paid for again."""
    asked = {row["custom_id"] for row in read_rows(requests)}
    if asked.isdisjoint(unanswered):
        return
    answered = {row["custom_id"] for _, row in _reply_rows(_replies_to(requests))}
    if answered and answered.isdisjoint(asked):
        raise InputError(
            f"{_replies_to(requests)} answers none of the requests in {requests.name}. "
            "Put that file's own replies there."
        )


def _split_into_files(bodies: dict[str, wire.Body]) -> Iterator[tuple[dict[str, Any], ...]]:
    rows = (
        {"custom_id": key, "method": "POST", "url": "/v1/chat/completions", "body": body}
        for key, body in bodies.items()
    )
    return constrained_batches(rows, MAX_BYTES, MAX_REQUESTS, lambda row: len(json.dumps(row)), strict=False)


def _reply_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each row of a reply file, after its file and line."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            place = f"{path}, line {number}"
            try:
                row = json.loads(line)
                if not isinstance(row["custom_id"], str) or not isinstance(row.get("response") or {}, dict):
                    raise ValueError("wrong types")
            except (ValueError, KeyError, TypeError, RecursionError):
                raise _damaged(place) from None
            yield place, row


def _damaged(place: str) -> InputError:
    return InputError(
        f"{place} is not a batch reply: JSON with `custom_id` and `response`. "
        "Mend the line, or delete it to have its request asked again."
    )


def _completion_in(row: dict[str, Any]) -> Any:
    response = row.get("response") or {}
    if row.get("error") or response.get("status_code", 200) != 200:
        raise wire.ErrorBody(json.dumps(row.get("error") or response.get("body")))
    return response.get("body")


def _refuse_conflict(first: dict[str, tuple[str, str]], key: str, place: str, outcome: str) -> None:
    """Refuse two different replies to a request. `first` holds the place and outcome of each first one."""
    earlier_place, earlier = first.setdefault(key, (place, outcome))
    if earlier != outcome:
        raise InputError(f"{earlier_place} and {place} are different replies to {key}. Delete one of them.")


def _is_model(asked: str, answered: str) -> bool:
    """Say whether two names mean one model. A service may add a date, and add or drop the owner."""
    asked, answered = asked.casefold(), answered.casefold()
    if "/" not in asked or "/" not in answered:
        asked, answered = asked.rpartition("/")[2], answered.rpartition("/")[2]
    family = re.sub(r"[-:]latest$", "", asked)
    snapshot = _SNAPSHOT if family == asked else rf"{_SNAPSHOT}|-\d+"
    return bool(re.fullmatch(rf"(.*/)?{re.escape(family)}({snapshot})?", answered))
