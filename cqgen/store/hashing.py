"""Hashes and seeds that are the same in every process and on every machine."""

import hashlib
import json
import random
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python


def digest(*parts: Any) -> str:
    """Return the SHA-256 of anything that has a JSON form, records and dataclasses included."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=to_jsonable_python).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def seed_for(*parts: Any) -> int:
    """Derive a seed from `parts`. It has 31 bits, which every engine and server accepts."""
    return int(digest(*parts)[:8], 16) >> 1


def rng_for(*parts: Any) -> random.Random:
    return random.Random(digest(*parts))
