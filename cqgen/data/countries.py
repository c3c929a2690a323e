"""One English name for a country, however a survey or a user writes it."""

from functools import cache

import pycountry
from babel import Locale

from cqgen.domain.text import statement_key

_ALSO_CALLED = {
    "britain": "GB",
    "great britain": "GB",
    "uk": "GB",
    "czech rep": "CZ",
    "hong kong sar": "HK",
    "ivory coast": "CI",
    "macau sar": "MO",
    "palest ter": "PS",
    "s africa": "ZA",
    "s korea": "KR",
    "taiwan roc": "TW",
    "turkey": "TR",
}
"""Survey spellings that neither library has. A fuzzy search would take Niger for Nigeria."""


@cache
def country_name(text: str) -> str | None:
    """Return the usual English name of the country with this name or ISO code, or None if there is none."""
    names = Locale("en").territories
    key = statement_key(text)
    code = _ALSO_CALLED.get(key) or next((code for code in names if statement_key(names[code]) == key), text)
    try:
        return str(names[pycountry.countries.lookup(str(code).strip()).alpha_2])
    except LookupError:
        return None
