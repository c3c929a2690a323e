"""What a language tag or name means, and whether a story is in that language."""

import re
from dataclasses import dataclass
from functools import cache

import py3langid
import pycountry
import regex
from babel import Locale
from babel.core import get_global, parse_locale

from cqgen.errors import InputError

_SCRIPT_PARTS = {
    "Hans": ["Hani"],
    "Hant": ["Hani"],
    "Jpan": ["Hani", "Hira", "Kana"],
    "Kore": ["Hang", "Hani"],
}
"""Writing systems that Unicode knows by their parts."""
_DETECTED_AS = {"fil": "tl", "nb": "no"}
_TAKEN_FOR = {
    "ar": {"ary", "arz"},
    "ary": {"ar", "arz"},
    "arz": {"ar", "ary"},
    "bs": {"hr", "sr"},
    "en": {"pcm"},
    "hr": {"bs", "sr"},
    "id": {"ms"},
    "ms": {"id"},
    "nn": {"no"},
    "no": {"nb", "nn"},
    "sr": {"bs", "hr"},
    "zh": {"wuu", "yue"},
}
"""Close relatives that the detector may name for sound colloquial text."""


@dataclass(frozen=True)
class Language:
    tag: str
    """As the user wrote it."""
    code: str
    name: str
    has_subtags: bool
    region: str | None
    """The one that the tag names."""
    home: str | None
    """The region with most speakers."""
    script: str | None
    usual_script: str | None


@cache
def read_language(tag: str) -> Language:
    """Look up a BCP 47 tag, or a language's English name. Raises InputError if it is unknown."""
    names = Locale("en").languages
    by_name = {name.casefold(): code for code, name in names.items()}
    first, *subtags = re.split("[-_]", by_name.get(tag.casefold(), tag).casefold())
    first = by_name.get(first) or str(first)
    listed = pycountry.languages.get(**{{2: "alpha_2", 3: "alpha_3"}.get(len(first), "name"): first})
    code = first if first in names or not listed else getattr(listed, "alpha_2", listed.alpha_3)
    if not (name := names.get(code) or getattr(listed, "name", "")):
        raise InputError(
            f"{tag!r} is no known language. Write a tag such as yo or pt-BR, or an English name."
        )
    region = next((part.upper() for part in subtags if re.fullmatch(r"[a-z]{2}|\d{3}", part)), None)
    script = next((part.title() for part in subtags if re.fullmatch("[a-z]{4}", part)), None)
    likely = get_global("likely_subtags")
    _, home, usual, *_ = parse_locale(likely.get(f"{code}_{region}") or likely.get(code, code))
    return Language(tag, code, name, bool(subtags), region, home, script or usual, usual)


def require_written_in(language: Language, text: str) -> None:
    """Raise ValueError if the text is in another language, or, where it is not detected, another script."""
    complaint = f"the conversation must be in {language.name}"
    # The detector knows each language in its usual script alone.
    scores = dict(py3langid.rank(text)) if language.script == language.usual_script else {}
    if (wanted := _DETECTED_AS.get(language.code, language.code)) in scores:
        found = max(scores, key=scores.__getitem__)
        if found != wanted and found not in _TAKEN_FOR.get(wanted, ()):
            raise ValueError(f"{complaint}, but reads as {Locale('en').languages.get(found, found)}")
    elif language.script:
        script = "".join(rf"\p{{{part}}}" for part in _SCRIPT_PARTS.get(language.script, [language.script]))
        try:
            own = regex.findall(f"[{script}]", text)
        except regex.error:  # A script that Unicode has no property for.
            return
        if 2 * len(own) < len(regex.findall(r"\p{L}", text)):
            raise ValueError(f"{complaint}, in the {Locale('en').scripts.get(language.script)} script")
