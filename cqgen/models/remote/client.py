"""The connection to a server, and which credentials it may carry."""

import os
from typing import Any
from urllib.parse import urlsplit

import openai

from cqgen.errors import InputError
from cqgen.models.spec import OPENAI_URL, ModelSpec

_CONNECT_TIMEOUT = 5.0
_PLAIN_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}


def key_variable(spec: ModelSpec) -> str | None:
    """Return the variable that holds the key, if any. OpenAI's goes to no other host unless named."""
    return spec.api_key_env or ("OPENAI_API_KEY" if _is_openai(spec.url) else None)


def api_key(spec: ModelSpec) -> str | None:
    """Return the server's key, or None if it needs none. Raises InputError if it is unset or malformed."""
    if "@http" not in spec.name and not _is_openai(os.environ.get("OPENAI_BASE_URL") or OPENAI_URL):
        raise InputError(
            f"OPENAI_BASE_URL is set, but cqgen does not read it, and {spec.name} would go to OpenAI. "
            f"Write {spec.name}@URL, or unset the variable."
        )
    if not (variable := key_variable(spec)):
        return None
    key = os.environ.get(variable, "").strip()
    if not key:
        raise InputError(f"{spec.name} needs a key: set the environment variable {variable}.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a line break or another character that no key has. Set it again.")
    return key


def connect(spec: ModelSpec, key: str | None) -> openai.OpenAI:
    """Make a client that never retries, follows no redirect, and sends OpenAI's headers to it alone."""

    def keep_plain_headers(request: Any) -> None:
        # The client adds OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS whatever the host.
        for name in set(request.headers) - _PLAIN_HEADERS:
            del request.headers[name]
        if key:
            request.headers["authorization"] = f"Bearer {key}"

    hooks = [] if _is_openai(spec.url) else [keep_plain_headers]
    return openai.OpenAI(
        base_url=spec.url,
        api_key=key or "none",
        max_retries=0,
        timeout=openai.Timeout(spec.timeout, connect=min(_CONNECT_TIMEOUT, spec.timeout)),
        # A redirect would send the stories to a host that the user never named.
        http_client=openai.DefaultHttpxClient(follow_redirects=False, event_hooks={"request": hooks}),
    )


def _is_openai(url: str) -> bool:
    return urlsplit(url)[:2] == urlsplit(OPENAI_URL)[:2]
