"""The OpenAI chat-completions format, as the HTTP and batch backends both speak it."""

import json
import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

from cqgen.errors import InputError
from cqgen.models.interface import (
    Backend,
    Failure,
    Finish,
    Messages,
    Question,
    Reply,
    Request,
    Result,
    Scores,
    Scoring,
    text_of,
    user,
    with_text,
)
from cqgen.models.spec import ModelSpec

Body = dict[str, Any]

_TOO_LONG = re.compile(
    r"context[_ ](length|size|window)|maximum model length|max_model_len|(prompt|input) is too long"
    r"|input token count.{0,30}exceeds",
    re.IGNORECASE,
)
_CUT_OFF = re.compile(r"could not finish the message because max_tokens", re.IGNORECASE)
_FILTERED = re.compile(
    r"content[_ ]?(filter|policy|management policy|exists risk)|invalid_prompt|moderation|data_?inspection"
    r"|(input|prompt|content|message|request) (was|is|has been) (flagged|blocked (by|due to|for) safety)"
    r"|(inappropriate|prohibited|sensitive|unsafe)[_ ](content|words)|safety (system|filter)",
    re.IGNORECASE,
)
_BLOCKED = re.compile(r'"filtered": true|"block_?reason": "', re.IGNORECASE)
_FINISHES: dict[Finish, re.Pattern[str]] = {
    "refused": re.compile(
        r"filter|refus|safety|moderat|sensitive|prohibited|block|recitation|spii|guardrail"
    ),
    "length": re.compile(r"length|max_(output_)?tokens|context_window"),
}
_ECHO = 8
"""Characters beside a phrase that show it to be quoted from the prompt."""


class BadBody(ValueError):
    """A body that is not a chat completion."""


class ErrorBody(BadBody):
    """A body that reports an error, whatever its status."""


@dataclass(frozen=True, slots=True)
class Call(Generic[Result]):
    """One chat-completions request, and how to make a result of what comes back."""

    id: str
    body: Body
    read: Callable[[Any], Result]
    empty: Callable[[Finish], Result]
    """Makes the result of a request that ended with no answer."""


class ChatBackend(Backend):
    """Turns both verbs into chat-completions requests. A subclass sends them."""

    @abstractmethod
    def _exchange(self, calls: Iterable[Call[Result]]) -> Iterator[Result | Failure]: ...

    def generate(self, requests: Sequence[Request]) -> Iterator[Reply | Failure]:
        return self._exchange(_generation_call(self._spec, request) for request in requests)

    def score(self, requests: Sequence[Scoring]) -> Iterator[Scores | Failure]:
        return self._exchange(_scoring_call(self._spec, s.prefix, q) for s in requests for q in s.questions)


def _generation_call(spec: ModelSpec, request: Request) -> Call[Reply]:
    # Every sampling value is sent, because a server's defaults come from the model.
    body: Body = {
        "model": spec.target,
        "messages": request.messages,
        "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "seed": request.seed,
    }
    if request.schema:
        shape = {"name": "reply", "strict": True, "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": shape}
        if request.attempt:
            # A server may take a schema and ignore it, in which case the model has yet to see it.
            body["messages"] = with_schema_in_words(request.messages, request.schema)
    read, empty = partial(_read_reply, request.id), partial(Reply, request.id, "")
    return Call(request.id, _with_extras(spec, body), read, empty)


def with_schema_in_words(messages: Messages, schema: dict[str, Any]) -> Messages:
    """Add a request for the schema to the end of the last message, so that the prefix stays shared."""
    *earlier, last = messages
    words = (
        f"\n\nReply with one JSON object that follows this schema: {json.dumps(schema, ensure_ascii=False)}"
    )
    return [*earlier, with_text(last, text_of(last).removesuffix(words) + words)]


def _scoring_call(spec: ModelSpec, prefix: str, question: Question) -> Call[Scores]:
    body = {"model": spec.target, "messages": user(prefix + question.text), "max_tokens": 1, "temperature": 0}
    body = _with_extras(spec, body | {"logprobs": True, "top_logprobs": 20})
    return Call(question.id, body, partial(_read_scores, spec, question), question.unscored)


def _with_extras(spec: ModelSpec, body: Body) -> Body:
    """Add the model's `extra_body` to a request. A null there takes a field out."""
    if "max_completion_tokens" in spec.extra_body:
        del body["max_tokens"]
    return {key: value for key, value in (body | spec.extra_body).items() if value is not None}


def prompt_in(body: Body) -> str:
    return "\n".join(map(text_of, body["messages"]))


def finish_for_error(text: str, sent: Body) -> Finish | None:
    """Return the outcome that an error's text stands for, or None if asking again might help."""
    prompt = prompt_in(sent)

    def says(phrases: re.Pattern[str]) -> bool:
        # Some errors quote the request, and a story may hold any phrase.
        return any(
            text[max(0, found.start() - _ECHO) : found.end()] not in prompt
            and text[found.start() : found.end() + _ECHO] not in prompt
            for found in phrases.finditer(text)
        )

    if says(_TOO_LONG):
        return "too_long"
    if says(_CUT_OFF):
        return "length"
    return "refused" if says(_FILTERED) else None


def _read_reply(request_id: str, body: Any) -> Reply:
    choice = choice_in(body)
    message = choice.get("message") or {}
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, list):
        parts = [part for part in content if isinstance(part, dict) and part.get("type", "text") == "text"]
        content = "".join(str(part.get("text") or "") for part in parts)
    reasoning = message.get("reasoning") or message.get("reasoning_content")
    return Reply(
        request_id,
        _clean(content),
        _finish(choice),
        reasoning=_clean(reasoning) if reasoning else None,
        **_usage(body),
    )


def cut_by_thought(body: Any) -> bool:
    """Whether a chat completion's thinking used up the token limit before its answer was complete."""
    reply = _read_reply("", body)
    details = body["usage"].get("completion_tokens_details") if isinstance(body.get("usage"), dict) else None
    thought = bool(reply.reasoning or (isinstance(details, dict) and details.get("reasoning_tokens")))
    if reply.finish == "length":
        return thought or not reply.text
    # Some servers report an empty reply as finished.
    return reply.finish == "stop" and thought and not reply.text


def _read_scores(spec: ModelSpec, question: Question, body: Any) -> Scores:
    """Read the labels' log-probabilities, each summed over its listed spellings, such as "A" and " A"."""
    choice = choice_in(body)
    if _finish(choice) == "refused":
        return Scores(question.id, [None] * len(question.labels), "refused", **_usage(body))
    if not choice.get("logprobs"):
        raise no_logprobs(spec)
    spellings: dict[str, list[float]] = {}
    try:
        for entry in _first_tokens(choice["logprobs"]):
            if math.isfinite(logprob := float(entry["logprob"])):
                spellings.setdefault(_unpadded(entry["token"]), []).append(logprob)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise BadBody(f"unreadable logprobs ({error!r})") from None
    # Only a reply that ended before its first token has a reason to list none.
    if not spellings and (_finish(choice) != "stop" or (choice.get("message") or {}).get("content")):
        raise no_logprobs(spec)
    found = {token: _total(logprobs) for token, logprobs in spellings.items()}
    return Scores(question.id, [found.get(_unpadded(label)) for label in question.labels], **_usage(body))


def _first_tokens(logprobs: Body) -> list[Body]:
    """Return the likeliest first tokens. Some servers give only the one that they chose."""
    first = (logprobs.get("content") or [{}])[0]
    listed = first.get("top_logprobs") or []
    unlisted = first.get("logprob") is not None and all(one["token"] != first["token"] for one in listed)
    return [*listed, first] if unlisted else listed


def _unpadded(token: str) -> str:
    """Strip a token's spaces, also where a server shows them as its tokenizer spells them."""
    return token.lstrip("▁Ġ").strip()


def _total(logprobs: list[float]) -> float:
    most = max(logprobs)
    return most + math.log(sum(math.exp(logprob - most) for logprob in logprobs))


def no_logprobs(spec: ModelSpec) -> InputError:
    return InputError(f"{spec.name} gives no log-probabilities, which score mode needs. Use --mode direct.")


def choice_in(body: Any) -> Body:
    """Return the one choice of a chat completion. Raises `BadBody` if the body holds no reply."""
    if isinstance(body, dict) and body.get("error"):
        raise ErrorBody(json.dumps(body["error"], ensure_ascii=False))
    if isinstance(body, dict) and not body.get("choices") and _BLOCKED.search(json.dumps(body)):
        return {"finish_reason": "content_filter"}
    choices = body.get("choices") if isinstance(body, dict) else None
    choice = choices[0] if isinstance(choices, list) and choices else None
    if (
        not isinstance(choice, dict)
        or not isinstance(choice.get("message") or {}, dict)
        or not (choice.get("message") or choice.get("finish_reason"))
    ):
        raise BadBody(f"not a chat completion: {str(body)[:200]}")
    ending = choice.get("finish_reason")
    if ending in ("error", "abort", "insufficient_system_resource") and _finish(choice) != "refused":
        raise BadBody(f"the server gave up on the reply ({ending})")
    return choice


def _finish(choice: Body) -> Finish:
    if (choice.get("message") or {}).get("refusal"):
        return "refused"
    # A router passes its provider's own reason on in a second field.
    reasons = f"{choice.get('finish_reason')} {choice.get('native_finish_reason')}".lower()
    return next((finish for finish, words in _FINISHES.items() if words.search(reasons)), "stop")


def _usage(body: Body) -> dict[str, Any]:
    usage = body["usage"] if isinstance(body.get("usage"), dict) else {}
    names = ("prompt_tokens", "completion_tokens")
    counts = {name: usage[name] for name in names if isinstance(usage.get(name), int)}
    details = usage.get("prompt_tokens_details")
    cached = details.get("cached_tokens") if isinstance(details, dict) else None
    # A server that leaves its cached prefix out of the count would seem to have cut the prompt.
    if isinstance(cached, int) and cached > counts.get("prompt_tokens", cached):
        counts["prompt_tokens"] += cached
    return counts


def _clean(text: Any) -> str:
    """Replace any half of a surrogate pair, which JSON can carry and no file can."""
    return str(text).encode(errors="replace").decode()
