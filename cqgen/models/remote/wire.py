"""The OpenAI chat-completions format, as the HTTP and batch backends both speak it."""

import json
import math
import re
from typing import Any

from cqgen.errors import InputError
from cqgen.models.interface import (
    Finish,
    Messages,
    Question,
    Reply,
    Request,
    Scores,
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
_FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt", re.IGNORECASE)
_FINISHES: dict[str, Finish] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "content_filter": "refused",
    "refusal": "refused",
}


class BadBody(ValueError):
    """A body that is not a chat completion."""


def generation_body(spec: ModelSpec, request: Request) -> Body:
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
    return _with_extras(spec, body)


def with_schema_in_words(messages: Messages, schema: dict[str, Any]) -> Messages:
    """The schema goes last, so that the prefix stays shared."""
    *earlier, last = messages
    words = (
        f"\n\nReply with one JSON object that follows this schema: {json.dumps(schema, ensure_ascii=False)}"
    )
    return [*earlier, with_text(last, text_of(last).removesuffix(words) + words)]


def scoring_body(spec: ModelSpec, prefix: str, question: Question) -> Body:
    body = {"model": spec.target, "messages": user(prefix + question.text), "max_tokens": 1, "temperature": 0}
    return _with_extras(spec, body | {"logprobs": True, "top_logprobs": 20})


def _with_extras(spec: ModelSpec, body: Body) -> Body:
    """A null in `extra_body` takes a field out."""
    if "max_completion_tokens" in spec.extra_body:
        del body["max_tokens"]
    return {key: value for key, value in (body | spec.extra_body).items() if value is not None}


def finish_for_error(text: str) -> Finish | None:
    """The outcome that an error stands for, where it is about this prompt and asking again cannot help."""
    if _TOO_LONG.search(text):
        return "too_long"
    if _CUT_OFF.search(text):
        return "length"
    return "refused" if _FILTERED.search(text) else None


def read_reply(request_id: str, body: Any) -> Reply:
    choice = _choice(body)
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


def read_scores(spec: ModelSpec, question: Question, body: Any) -> Scores:
    choice = _choice(body)
    blank: list[float | None] = [None] * len(question.labels)
    if _finish(choice) == "refused":
        return Scores(question.id, blank, "refused", **_usage(body))
    if not choice.get("logprobs"):
        if not choice:
            return Scores(question.id, blank, **_usage(body))
        raise no_logprobs(spec)
    try:
        positions = choice["logprobs"].get("content") or [{"top_logprobs": []}]
        top = sorted((float(entry["logprob"]), entry["token"]) for entry in positions[0]["top_logprobs"])
        # A label's own token counts where it is listed; otherwise its likeliest padded spelling does.
        found = {token.strip(): lp for lp, token in top} | {token: lp for lp, token in top}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise BadBody(f"unreadable logprobs ({error!r})") from None
    finite = {token: logprob for token, logprob in found.items() if math.isfinite(logprob)}
    return Scores(question.id, [finite.get(label) for label in question.labels], **_usage(body))


def no_logprobs(spec: ModelSpec) -> InputError:
    return InputError(f"{spec.name} gives no log-probabilities, which score mode needs. Use --mode direct.")


def _choice(body: Any) -> Body:
    if not isinstance(body, dict) or not isinstance(body.get("choices"), list) or body.get("error"):
        raise BadBody(f"not a chat completion: {str(body)[:200]}")
    choice = body["choices"][0] if body["choices"] else {}
    if not isinstance(choice, dict) or not isinstance(choice.get("message") or {}, dict):
        raise BadBody(f"not a chat completion: {str(body)[:200]}")
    if choice.get("finish_reason") in ("error", "abort", "insufficient_system_resource"):
        raise BadBody(f"the server gave up on the reply ({choice['finish_reason']})")
    return choice


def _finish(choice: Body) -> Finish:
    if (choice.get("message") or {}).get("refusal"):
        return "refused"
    return _FINISHES.get(str(choice.get("finish_reason")).lower(), "stop")


def _usage(body: Body) -> dict[str, Any]:
    usage = body["usage"] if isinstance(body.get("usage"), dict) else {}
    names = ("prompt_tokens", "completion_tokens")
    return {name: usage[name] for name in names if isinstance(usage.get(name), int)}


def _clean(text: Any) -> str:
    """JSON can carry half a surrogate pair, which no file can."""
    return str(text).encode(errors="replace").decode()
