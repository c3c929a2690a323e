"""How a methods paragraph names models and data."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from cqgen.models.backends import route_of
from cqgen.models.spec import READER, READER_ADAPTER, ModelSpec

Found = Mapping[str, Any]


def joined(words: Iterable[str]) -> str:
    """Return "a, b and c", with each word once."""
    *first, last = dict.fromkeys(words)
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def hashed(source: str, hashes: Iterable[str | None]) -> str:
    """Return a source's name with the start of each hash that is recorded for it."""
    known = [_short(one) for one in hashes if one]
    return f"{source} (content hash {joined(known)})" if known else source


def model_named(spec: Found, identity: Found | None) -> str:
    """Name a model from its settings, and from its entry in a manifest's `models` if there is one."""
    model, identity = ModelSpec.model_construct(name=spec["name"]), identity or {}
    details = []
    if revision := identity.get("revision") or spec.get("revision"):
        details.append(f"revision {_short(revision)}")
    if adapter := spec.get("adapter"):
        built_in = spec["name"] == READER and adapter.endswith(READER_ADAPTER.name)
        which = identity.get("adapter") or ("" if built_in else adapter)
        details.append(f"{'built-in ' * built_in}adapter {_short(which)}".strip())
    details += filter(None, [identity.get("dtype"), route_of(model, identity)])
    return f"{model.target} ({', '.join(details)})" if details else model.target


def sampling(spec: Found, notes: Iterable[str], temperature: float = 0) -> str:
    """Say how a model's replies were drawn, given the temperature that cqgen asked for."""
    asked = spec.get("extra_body", {}).get("temperature", temperature)
    if asked is None or any(f"{spec['name']} refused temperature," in note for note in notes):
        return "at the server's own temperature"
    # What a server does with a temperature is not known here.
    if not ModelSpec.model_construct(name=spec["name"]).can("load_weights"):
        return f"at a requested temperature of {asked}"
    return f"at temperature {asked:g}" if asked else "by greedy decoding"


def _short(text: str) -> str:
    return text[:12] if re.fullmatch(r"[0-9a-f]{40,}", text) else text
