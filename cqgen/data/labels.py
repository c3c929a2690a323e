"""Short texts that people type in many ways: categories, options and names."""

import html
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from rapidfuzz.distance import OSA

from cqgen.domain.text import printable

_CATEGORY_NAMES = {
    "politics": "political",
    "political interest & political participation": "political",
    "political culture & political regimes": "political",
    "religion": "religious",
    "ethics": "ethical",
}

# Only HTML's own tags, since an option may well be "<18" or "a <b".
_BLOCK_TAG = re.compile(r"</?(?:br|p|div|li|ul|ol|h[1-6r]|table|t[rdh])(?:\s[^<>]*)?/?>", re.IGNORECASE)
_INLINE_TAG = re.compile(
    r"<!--.*?-->|<(style|script)\b.*?</\1>"
    r"|</?(?:[abisu]|em|strong|span|font|su[bp]|small|big|mark|img|label|center|o:p)(?:\s[^<>]*=[^<>]*)?\s*/?>",
    re.IGNORECASE | re.DOTALL,
)


def clean(text: str) -> str:
    """Normalise Unicode and spacing, and drop control characters."""
    return " ".join(unicodedata.normalize("NFC", printable(text)).replace("\u200b", "").split())


def without_markup(text: str) -> str:
    """Strip the HTML and bold marks that survey tools export. A block's edge becomes a line break."""
    text = _BLOCK_TAG.sub("\n", _INLINE_TAG.sub("", text))
    text = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)
    return re.sub(r"\*\*(\S.*?)\*\*", r"\1", text)


@lru_cache(256)
def misspelling(keys: tuple[str, ...], known: tuple[str, ...]) -> str | None:
    """Return a message if one of `keys` is one letter away from a known key that is absent."""
    for key in keys:
        for name in known:
            slip = len(name) > 3 and OSA.distance(key.casefold(), name) == 1
            if slip and key not in known and name not in keys:
                return f"{key!r} is unknown; write {name!r}, or give a key of your own a name less like it"
    return None


def category_name(text: str) -> str | None:
    """Normalise a category's name: `SOCIAL_VALUES` and `Social values` are both `social`."""
    name = clean(unicodedata.normalize("NFKC", text).replace("_", " ")).lower().rstrip(". ")
    name = re.sub(r" values( (and|&) norms)?$", "", name)
    return _CATEGORY_NAMES.get(name, name) or None


def match_option(text: str, options: Sequence[str]) -> str:
    """Return the option that differs from `text` only in case and spacing, or else `text`."""
    if text in options:
        return text
    wanted = clean(text).casefold()
    return next((option for option in options if clean(option).casefold() == wanted), text)
