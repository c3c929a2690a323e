"""The one wrapper around every backend: seeds, the cache, usage totals, validation and re-asking."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeVar

from more_itertools import chunked

from cqgen.console import progress
from cqgen.errors import CqgenError
from cqgen.models.backends import open_backend
from cqgen.models.cache import Cache
from cqgen.models.interface import (
    Backend,
    Failure,
    Reply,
    Request,
    Result,
    Scores,
    Scoring,
    text_of,
    with_text,
)
from cqgen.models.json_replies import json_in
from cqgen.models.scale_out.cluster import Cluster, RayBackend
from cqgen.models.spec import ModelSpec
from cqgen.models.usage import Meter
from cqgen.store.hashing import digest, seed_for
from cqgen.store.runs import Run

K = TypeVar("K")
T = TypeVar("T")

_WAVE = 10_000
"""Requests held at once. Each quotes its story, so all those of a large set would fill the memory."""


@dataclass(slots=True)
class _Call:
    """One distinct request, and the ids of all who made it."""

    step: str
    characters: int
    limit: int = 0
    limitless_key: str | None = None
    """The key less the token limit: a reply that ended by itself also answers any larger limit."""
    ids: list[str] = field(default_factory=list)


class Model:
    """A backend with seeds, cache and budget. If some requests fail, it answers the rest, then raises."""

    def __init__(self, spec: ModelSpec, backend: Backend, run: Run, role: str, seed: int) -> None:
        self.spec = spec
        self._backend = backend
        self._run = run
        self._role = role
        self._seed = seed
        identity = backend.identity()
        run.use_model(role, identity)
        self._identity = digest(identity)
        self._meter = Meter(spec, run, role)
        # A batch run's reply files are its store; a cache would hide a corrected file.
        self._cache = None if spec.can("answer_later") else Cache()
        # Nothing that a server says proves which weights it holds, so its replies serve one run alone,
        # unless the user vouches for them with a revision.
        self._scope = "" if spec.can("load_weights") or spec.revision else run.manifest.id

    def generate(self, requests: Iterable[Request]) -> Iterator[Reply]:
        """Yield a reply to each request, in any order. Equal requests are sent once."""
        # A run through batch files has no cache, and must write all its requests before it stops to wait.
        for wave in chunked(requests, _WAVE if self._cache else None):
            yield from self._generate(wave)

    def _generate(self, requests: Sequence[Request]) -> Iterator[Reply]:
        calls: dict[str, _Call] = {}
        keyed: dict[str, Request] = {}
        for request in requests:
            seed = seed_for(self._seed, request.id, request.step, request.sample, request.attempt)
            sent = replace(request, seed=seed, max_tokens=request.max_tokens + self.spec.thinking_tokens)
            # A digest sorts keys, but the order of a schema's properties is the order of the reply.
            order = json.dumps(request.schema)
            key = self._key(request.step, sent, order)
            if key not in calls:
                characters = sum(len(text_of(message)) for message in request.messages)
                limitless_key = self._key(request.step, replace(sent, max_tokens=0), order)
                keyed[key] = replace(sent, id=key)
                calls[key] = _Call(request.step, characters, sent.max_tokens, limitless_key)
            calls[key].ids.append(request.id)
        return self._answer(Reply, calls, lambda keys: self._backend.generate([keyed[key] for key in keys]))

    def score(self, requests: Iterable[Scoring]) -> Iterator[Scores]:
        """Yield the scores of each question's labels, in any order."""
        calls: dict[str, _Call] = {}
        keyed = []
        for request in requests:
            assert self.spec.can("score_exactly") or not request.raw, "a chat server applies its own template"
            fresh = []
            form = ("raw",) if request.raw else ()
            for question in request.questions:
                key = self._key(request.step, request.prefix, question.text, question.labels, *form)
                if key not in calls:
                    calls[key] = _Call(request.step, len(request.prefix) + len(question.text))
                    fresh.append(replace(question, id=key))
                calls[key].ids.append(question.id)
            keyed.append(replace(request, questions=tuple(fresh)))

        def send(keys: Sequence[str]) -> Iterator[Scores | Failure]:
            wanted = set(keys)
            left = (replace(s, questions=tuple(q for q in s.questions if q.id in wanted)) for s in keyed)
            return self._backend.score([scoring for scoring in left if scoring.questions])

        return self._answer(Scores, calls, send)

    def ask(
        self, requests: Iterable[Request], parse: Callable[[Request, Any], T], attempts: int = 3
    ) -> Iterator[tuple[Request, T | None, Reply]]:
        """Generate JSON, and ask again while `parse` raises ValueError. Yields each request once.

        The parsed value is None where no attempt gave a usable reply.
        """
        asked = list(requests)
        waiting = {request.id: request for request in asked}
        assert len(waiting) == len(asked), "requests that share an id would be dropped"
        for attempt in range(attempts):
            again = {}
            for reply in self.generate(replace(request, attempt=attempt) for request in waiting.values()):
                request = waiting[reply.id]
                try:
                    if reply.finish != "stop":
                        raise ValueError(f"the reply ended as {reply.finish}")
                    parsed = parse(request, json_in(reply.text))
                except ValueError as error:
                    if attempt + 1 == attempts or reply.finish in ("refused", "too_long"):
                        yield request, None, reply
                    else:
                        again[reply.id] = _with_fault_named(request, error)
                else:
                    yield request, parsed, reply
            # The order in which replies arrived must not decide the next batch.
            waiting = {key: again[key] for key in waiting if key in again}

    def ask_each(self, asked: Mapping[K, tuple[Request, Callable[[Any], T]]]) -> dict[K, T | Reply]:
        """`ask` requests that each bring their parser. One that got no usable reply maps to its last."""
        parsers = {request.id: parse for request, parse in asked.values()}
        answers = self.ask((one for one, _ in asked.values()), lambda one, data: parsers[one.id](data))
        found = {request.id: reply if parsed is None else parsed for request, parsed, reply in answers}
        return {key: found[request.id] for key, (request, _) in asked.items()}

    def release(self) -> None:
        """Free the model's memory. It loads again if it is asked more."""
        self._backend.close()
        if self._cache:
            self._cache.close()

    def _key(self, step: str, *parts: Any) -> str:
        return f"{step}-{digest(self._identity, *parts)[:32]}"

    def _answer(
        self,
        shape: type[Result],
        calls: dict[str, _Call],
        send: Callable[[Sequence[str]], Iterator[Result | Failure]],
    ) -> Iterator[Result]:
        missing = []
        for key, call in calls.items():
            if stored := self._recall(key, call):
                result = shape(**stored | {"id": key, "notes": tuple(stored.get("notes", ()))})
                yield from self._deliver(result, call, cached=True)
            else:
                missing.append(key)
        if not missing:
            return
        unanswered = len(missing)
        cause = None
        steps = ", ".join(dict.fromkeys(calls[key].step for key in missing))
        self._backend.halted = self._meter.exhausted
        with progress(f"{self._role}: {steps}", len(missing) if self._cache else 0) as advance:
            for outcome in send(missing):
                if isinstance(outcome, Failure):
                    cause = outcome.cause
                    continue
                advance(1)
                unanswered -= 1
                self._remember(outcome, calls[outcome.id])
                yield from self._deliver(outcome, calls[outcome.id], cached=False)
                self._backend.halted = self._meter.exhausted
        if unanswered and self._meter.exhausted:
            raise self._meter.stop()
        if unanswered:
            raise CqgenError(
                f"{unanswered} of {len(calls)} requests to {self.spec.name} got no reply; the last failed "
                f"with {cause}. The others are saved; repeat the command to ask again."
            )

    def _recall(self, key: str, call: _Call) -> Any:
        if not self._cache:
            return None
        if stored := self._cache.get(self._scope + key):
            return stored
        ended = self._cache.get(self._scope + call.limitless_key) if call.limitless_key else None
        return self._cache.get(self._scope + ended["key"]) if ended and ended["limit"] <= call.limit else None

    def _remember(self, result: Result, call: _Call) -> None:
        # Whether a prompt fits depends on the context limit, which a user may raise.
        if not self._cache or result.finish == "too_long":
            return
        self._cache.put(self._scope + result.id, asdict(result))
        # Some servers report an empty reply as finished when thinking used up the limit.
        if call.limitless_key and isinstance(result, Reply) and result.finish == "stop" and result.text:
            self._cache.put(self._scope + call.limitless_key, {"key": result.id, "limit": call.limit})

    def _deliver(self, result: Result, call: _Call, cached: bool) -> Iterator[Result]:
        self._meter.record(result, call.step, call.characters, cached)
        self._run.warn(*(note for note in result.notes if note not in self._run.manifest.notes))
        for asker in call.ids:
            yield replace(result, id=asker)


def _with_fault_named(request: Request, error: ValueError) -> Request:
    """Return the request with the last reply's fault named at its end, so that the prefix stays shared."""
    *earlier, last = request.messages
    fault = " ".join(str(error).split())[:300]
    content = f"{text_of(last)}\n\nAn earlier reply to this could not be used: {fault}"
    return replace(request, messages=[*earlier, with_text(last, content)])


@contextmanager
def open_model(
    spec: ModelSpec, run: Run, role: str, seed: int, cluster: Cluster | None = None
) -> Iterator[Model]:
    """Open the model that plays `role` in a run. Weights load at the first request that the cache lacks."""
    local = spec.can("load_weights")
    backend = RayBackend(cluster, role) if cluster and local else open_backend(spec, run.folder)
    model = Model(spec, backend, run, role, seed)
    try:
        yield model
    finally:
        model.release()
