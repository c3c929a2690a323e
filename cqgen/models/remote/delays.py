"""How long a server asks us to wait before trying again."""

import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

_SPAN = r"(\d+(?:\.\d+)?) ?(ms|millisec|h|m|s|)[a-z]* ?"
_IN_BODY = re.compile(rf"(?:try again|retry)[\W_]?(?:in|after|delay)(?:_s[a-z]*)?[\s\"':=]*((?:{_SPAN})+)")
_SECONDS = {"ms": 0.001, "millisec": 0.001, "": 1, "s": 1, "m": 60, "h": 3600}


def retry_after(headers: Any, body: str) -> float:
    """Return the seconds to wait, from the headers or from words such as `try again in 1m3s`."""
    with suppress(ValueError):
        return float(headers.get("retry-after-ms", "")) / 1000
    with suppress(ValueError):
        return float(headers.get("retry-after", ""))
    with suppress(ValueError):
        return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    found = _IN_BODY.search(body.lower())
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_SPAN, found[1] if found else ""))
