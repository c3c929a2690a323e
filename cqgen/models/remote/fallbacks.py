"""The fields of a request that a server may refuse, and what is sent in their place."""

import re
from collections.abc import Set

from cqgen.models.remote import wire
from cqgen.models.spec import ModelSpec

INSTEAD = {
    "max_tokens": "max_completion_tokens in its place",
    "temperature": "no temperature, so its replies are not greedy",
    "top_p": "no top_p",
    "seed": "no seed",
    "json_schema": "json_object, with the schema in the prompt",
    "json_object": "no response_format",
    "20 top_logprobs": "10",
    "10 top_logprobs": "5",
    "a one-token limit": "a limit of 16, of which the first token is scored",
}
THINKING_ROOM = 4096
"""Tokens added to a JSON reply's limit, once the model is seen to think and the user has allowed none."""
NO_ROOM = "a limit with no room to think"
_FEWER_LOGPROBS = {20: 10, 10: 5}
_SHORT_LIMIT = 16
_LIMITS = ("max_tokens", "max_completion_tokens")


def refused_field(sent: wire.Body, error: str) -> str | None:
    """Return the field that an error blames, or None if it blames none that can be done without.

    The one named first is taken, because some errors go on to quote the whole request.
    """
    sampling = {"temperature": r"\btemperature\b", "top_p": r"\btop[_ -]?p\b", "seed": r"\bseed\b"}
    names = {field: name for field, name in sampling.items() if field in sent}
    if "max_tokens" in sent and "max_completion_tokens" in error:
        names["max_tokens"] = r"\bmax_tokens\b"
    elif "logprobs" in sent and 1 in map(sent.get, _LIMITS):
        names["a one-token limit"] = r"\bmax(imum)?[_ ]?(completion|output|new)?[_ ]?tokens\b"
    if sent.get("top_logprobs") in _FEWER_LOGPROBS:
        names[f"{sent['top_logprobs']} top_logprobs"] = "logprobs"
    if (shape := (sent.get("response_format") or {}).get("type")) in INSTEAD:
        names[shape] = r"response[_ ]format|json[_ ](schema|object|mode)|structured[_ ]output"
    places = {
        field: found.start() for field, name in names.items() if (found := re.search(name, error, re.I))
    }
    if "top_p" in places and "temperature" in places:
        # The server may take either one, and without a temperature greedy decoding would become sampling.
        places["top_p"] = min(places["top_p"], places.pop("temperature"))
    return min(places, key=places.__getitem__, default=None)


def may_add_room(spec: ModelSpec, body: wire.Body) -> bool:
    """Whether a request's limit may be raised for thinking.

    Only judges, checkers and writers are asked for JSON. The limit of a model under test is part of the test.
    """
    chosen = spec.thinking_tokens or any(limit in spec.extra_body for limit in _LIMITS)
    return "response_format" in body and not chosen


def without(refused: Set[str], body: wire.Body) -> wire.Body:
    """Return the request with each refused field left out, or replaced as `INSTEAD` says."""
    sent = {key: value for key, value in body.items() if key not in refused}
    if "max_tokens" in refused and "max_tokens" in body:
        sent["max_completion_tokens"] = body["max_tokens"]
    if NO_ROOM in refused and "response_format" in body:
        sent |= {limit: sent[limit] + THINKING_ROOM for limit in _LIMITS if limit in sent}
    if "json_schema" in refused and (shape := (body.get("response_format") or {}).get("json_schema")):
        sent["messages"] = wire.with_schema_in_words(body["messages"], shape.get("schema", {}))
        sent["response_format"] = {"type": "json_object"}
    if "json_object" in refused and sent.get("response_format") == {"type": "json_object"}:
        del sent["response_format"]
    if "logprobs" in sent:
        while f"{sent.get('top_logprobs')} top_logprobs" in refused:
            sent["top_logprobs"] = _FEWER_LOGPROBS[sent["top_logprobs"]]
        if "a one-token limit" in refused:
            sent |= {limit: _SHORT_LIMIT for limit in _LIMITS if sent.get(limit) == 1}
    return sent
