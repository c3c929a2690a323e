"""OpenAI, or any server that speaks its chat-completions protocol."""

import json
import random
import re
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import openai

from cqgen.errors import CqgenError, InputError
from cqgen.models.interface import Failure, Result
from cqgen.models.remote import cuts, fallbacks, wire
from cqgen.models.remote.client import api_key, connect, key_variable
from cqgen.models.remote.delays import retry_after
from cqgen.models.remote.pool import in_flight
from cqgen.models.spec import ModelSpec

FIRST_DELAY = 0.25
LONGEST_DELAY = 120.0
_RATE_LIMIT_PATIENCE = 120.0
"""Seconds that a rate-limited request waits before it may fail: limits are mostly by the minute."""
_TRIES_WHILE_UNREACHED = 4
_FAILURES_IN_A_ROW = 20
_SHORTEST_SECRET = 12
"""A shorter key is a placeholder such as EMPTY, and may be an ordinary word of a reply."""

_NO_CREDIT = re.compile(r"insufficient_quota|credit balance is too low")
_NO_SUCH_MODEL = re.compile(
    r"model_not_found|model.{0,80}not (found|exist)|(invalid|unknown|not a valid) model", re.IGNORECASE
)


class HttpBackend(wire.ChatBackend):
    def __init__(self, spec: ModelSpec, folder: Path | None = None) -> None:
        super().__init__(spec, folder)
        self._key = api_key(spec)
        self._refused: set[str] = set()
        self._reached = False
        self._client: openai.OpenAI | None = None

    def identity(self) -> dict[str, Any]:
        spec = self._spec
        named = {"backend": "openai", "model": spec.target, "url": spec.url, "extra_body": spec.extra_body}
        return named | {"revision": spec.revision} if spec.revision else named

    def close(self) -> None:
        if self._client:
            self._client.close()
            self._client = None

    def _exchange(self, calls: Iterable[wire.Call[Result]]) -> Iterator[Result | Failure]:
        self._client = self._client or connect(self._spec, self._key)
        failures = 0

        def halted() -> bool:
            return self.halted or failures >= _FAILURES_IN_A_ROW

        jobs = (partial(self._ask, call) for call in calls)
        for result in in_flight(jobs, self._spec.concurrency, halted, self._spec.url):
            failures = failures + 1 if isinstance(result, Failure) else 0
            yield result

    def _ask(self, call: wire.Call[Result], stop: threading.Event) -> Result | Failure:
        """Send a request, and take no answer to a prompt that the server cut."""
        result = self._send(call, stop)
        if isinstance(result, Failure):
            return result
        cut = cuts.too_few_tokens(call.body, result.prompt_tokens)
        if not cut and cuts.fills_a_context(result.prompt_tokens):
            longer = self._send(replace(call, body=cuts.padded(call.body)), stop)
            if isinstance(longer, Failure):
                return longer
            cut = cuts.did_not_grow(result.prompt_tokens, longer.prompt_tokens)
        return cuts.as_too_long(self._spec, result) if cut else result

    def _send(self, call: wire.Call[Result], stop: threading.Event) -> Result | Failure:
        """Send a request until it is answered or its retries run out. No other layer retries."""
        refused: set[str] = set()
        tries, waited = 0, 0.0
        while True:
            patience = 0.0
            refused |= self._refused
            sent = fallbacks.without(refused, call.body)
            delay = FIRST_DELAY * 2 ** min(tries, 10) * random.uniform(1, 1.5)
            may_grow = fallbacks.NO_ROOM not in refused and fallbacks.may_add_room(self._spec, call.body)
            try:
                answer = self._post(sent)
                if may_grow and wire.cut_by_thought(answer):
                    refused.add(fallbacks.NO_ROOM)
                    continue
                result = call.read(answer)
            except openai.APIStatusError as error:
                self._reached = True
                status, text = error.status_code, error.response.text
                if status in (400, 403, 413, 422, 451):
                    finish, field = wire.finish_for_error(text, sent), fallbacks.refused_field(sent, text)
                    if finish == "length" and may_grow:
                        refused.add(fallbacks.NO_ROOM)
                        continue
                    # A reply cut off at one token is a refusal of that limit.
                    if finish and (finish, field) != ("length", "a one-token limit"):
                        return call.empty(finish)
                    if field and field not in refused:
                        refused.add(field)
                        continue
                cause = self._quoted(f"HTTP {status}: {text}")
                self._raise_if_fatal(status, sent, text, cause)
                if status < 500 and status not in (408, 409, 425, 429):
                    return Failure(call.id, cause)
                delay = max(delay, retry_after(error.response.headers, text))
                if status == 429 and self._spec.retries:
                    patience = _RATE_LIMIT_PATIENCE
            except openai.APIConnectionError as error:
                cause = self._quoted(f"{error.message} ({error.__cause__})")
                if type(error.__cause__).__name__.startswith(("Connect", "Proxy")):
                    self._raise_if_unreached(tries, self._quoted(str(error.__cause__)))
            except _WebPage as error:
                cause = str(error)
                self._raise_if_unreached(tries, cause)
            except (ValueError, RecursionError) as error:
                if isinstance(error, wire.ErrorBody) and (finish := wire.finish_for_error(str(error), sent)):
                    return call.empty(finish)
                cause = self._quoted(f"a bad body: {error}")
            else:
                self._reached = True
                # A guess at what an error meant applies to other requests only once it has worked.
                self._refused.update(refused)
                return replace(result, notes=self._notes(refused))
            tries += 1
            delay = min(delay, LONGEST_DELAY)
            if (tries > self._spec.retries and waited >= patience) or stop.wait(delay):
                return Failure(call.id, cause)
            waited += delay

    def _post(self, body: wire.Body) -> Any:
        assert self._client
        text = self._client.post("/chat/completions", body=body, cast_to=bytes).decode(errors="replace")
        if text.lstrip().startswith("<"):
            raise _WebPage("it answers with a web page")
        if self._key and len(self._key) >= _SHORTEST_SECRET:
            text = text.replace(self._key, "***")
        return json.loads(text)

    def _raise_if_unreached(self, tries: int, cause: str) -> None:
        """Give up early on a server that has never answered, since its URL is probably wrong."""
        if not self._reached and tries + 1 >= min(_TRIES_WHILE_UNREACHED, self._spec.retries + 1):
            raise CqgenError(
                f"cannot reach a model at {self._spec.url}: {cause}. Is the server up, and the URL right?"
            ) from None

    def _raise_if_fatal(self, status: int, sent: wire.Body, text: str, cause: str) -> None:
        """Raise for an error that every other request would meet too."""
        name = self._spec.name
        if status == 402 or _NO_CREDIT.search(text):
            error = CqgenError(
                f"the account behind {name} is out of credit. Top it up and repeat the command."
            )
        elif status in (400, 403, 422) and "logprobs" in sent and "logprobs" in text.lower():
            error = wire.no_logprobs(self._spec)
        elif status in (401, 403):
            variable = key_variable(self._spec)
            fix = f"Check {variable}." if variable else "Name the variable that holds its key in api_key_env."
            # The text of a 401 often shows part of the key.
            error = InputError(f"{name} refused the key ({'HTTP 401' if status == 401 else cause}). {fix}")
        elif status < 400:
            error = InputError(f"{name} redirects elsewhere (HTTP {status}). Give the URL that it leads to.")
        elif status in (404, 405, 501) or (status in (400, 422) and _NO_SUCH_MODEL.search(text)):
            error = InputError(
                f"{name} was not found ({cause}). Check the name, and that the URL ends in /v1."
            )
        else:
            return
        # The client's own exception holds the server's text, key and all.
        raise error from None

    def _notes(self, refused: set[str]) -> tuple[str, ...]:
        notes = [
            f"{self._spec.name} refused {field}, and is sent {instead}."
            for field, instead in fallbacks.INSTEAD.items()
            if field in refused
        ]
        if fallbacks.NO_ROOM in refused:
            notes.append(
                f"{self._spec.name} thinks before it answers, so each JSON reply may take "
                f"{fallbacks.THINKING_ROOM:,} more tokens. Set its thinking_tokens to allow another number, "
                "or extra_body.reasoning_effort=none to turn thinking off."
            )
        return tuple(notes)

    def _quoted(self, text: str) -> str:
        """A server's words as one short line, without the key, which some servers echo."""
        line = " ".join((text.replace(self._key, "***") if self._key else text).split())
        return "".join(filter(str.isprintable, line[:300]))


class _WebPage(Exception):
    """The URL leads to a site, or to a proxy's error page."""
