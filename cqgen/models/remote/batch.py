"""Requests and replies as files in the OpenAI Batch format."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from cqgen.console import warn
from cqgen.errors import InputError, WaitingForBatch
from cqgen.models.interface import Finish, Reply, Request, Scores, Scoring
from cqgen.models.remote import wire
from cqgen.models.spec import ModelSpec
from cqgen.store.storage import read_rows, write_rows

Result = TypeVar("Result", Reply, Scores)

MAX_REQUESTS = 50_000
MAX_BYTES = 190_000_000
"""The Batch API's limits on one file, the second with some room to spare."""


class BatchBackend:
    halted = False

    def __init__(self, spec: ModelSpec, folder: Path) -> None:
        self._spec = spec
        self._folder = folder

    def identity(self) -> dict[str, Any]:
        return {"backend": "batch", "model": self._spec.target, "extra_body": self._spec.extra_body}

    def close(self) -> None:
        """Nothing is held open."""

    def generate(self, requests: Sequence[Request]) -> Iterator[Reply]:
        bodies = {request.id: wire.generation_body(self._spec, request) for request in requests}
        return self._exchange(bodies, wire.read_reply, lambda key, finish: Reply(key, "", finish))

    def score(self, requests: Sequence[Scoring]) -> Iterator[Scores]:
        questions = {question.id: question for scoring in requests for question in scoring.questions}
        bodies = {q.id: wire.scoring_body(self._spec, s.prefix, q) for s in requests for q in s.questions}
        return self._exchange(
            bodies,
            lambda key, body: wire.read_scores(self._spec, questions[key], body),
            lambda key, finish: Scores(key, [None] * len(questions[key].labels), finish),
        )

    def _exchange(
        self,
        bodies: dict[str, wire.Body],
        read: Callable[[str, Any], Result],
        empty: Callable[[str, Finish], Result],
    ) -> Iterator[Result]:
        left = dict(bodies)
        errors = {}
        for path in self._files("replies"):
            for row in _reply_rows(path):
                key = row["custom_id"]
                if key not in left:
                    continue
                response = row.get("response") or {}
                try:
                    if row.get("error") or response.get("status_code", 200) != 200:
                        raise wire.BadBody(json.dumps(row.get("error") or response.get("body")))
                    result = read(key, response.get("body"))
                except wire.BadBody as error:
                    if not (finish := wire.finish_for_error(str(error))):
                        errors[key] = str(error)
                        continue
                    result = empty(key, finish)
                del left[key]
                yield result
        if failed := [errors[key] for key in left if key in errors]:
            warn(f"{len(failed)} batch replies are errors and are asked again, such as: {failed[0][:200]}")
        if left and not self.halted:
            raise self._wait_for(left)

    def _wait_for(self, bodies: dict[str, wire.Body]) -> WaitingForBatch:
        """Write the requests that no unanswered file holds yet."""
        waiting = []
        unasked = dict(bodies)
        for path in self._files("requests"):
            if not _replies_to(path).exists():
                held = [unasked.pop(row["custom_id"], None) for row in read_rows(path)]
                waiting += [path] if any(held) else []
            else:
                _refuse_strangers(path, bodies)
        self._folder.mkdir(exist_ok=True)
        for rows in _in_files(unasked):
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


def _refuse_strangers(requests: Path, unanswered: dict[str, wire.Body]) -> None:
    """The wrong file put in place would otherwise have every request asked, and paid for, again."""
    asked = {row["custom_id"] for row in read_rows(requests)}
    if asked.isdisjoint(unanswered):
        return
    answered = {row["custom_id"] for row in _reply_rows(_replies_to(requests))}
    if answered and answered.isdisjoint(asked):
        raise InputError(
            f"{_replies_to(requests)} answers none of the requests in {requests.name}. "
            "Put that file's own replies there."
        )


def _in_files(bodies: dict[str, wire.Body]) -> Iterator[list[dict[str, Any]]]:
    rows: list[dict[str, Any]] = []
    size = 0
    for key, body in bodies.items():
        row = {"custom_id": key, "method": "POST", "url": "/v1/chat/completions", "body": body}
        length = len(json.dumps(row))
        if rows and (len(rows) == MAX_REQUESTS or size + length > MAX_BYTES):
            yield rows
            rows, size = [], 0
        rows.append(row)
        size += length
    if rows:
        yield rows


def _reply_rows(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
                if not isinstance(row["custom_id"], str) or not isinstance(row.get("response") or {}, dict):
                    raise ValueError("wrong types")
            except (ValueError, KeyError, TypeError):
                raise InputError(
                    f"{path}, line {number} is not a batch reply: JSON with `custom_id` and `response`. "
                    "Mend the line, or delete it to have its request asked again."
                ) from None
            yield row
