"""Where a story in some language can be set, and what its people can be called."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from babel import Locale

from cqgen.data.countries import country_name
from cqgen.errors import InputError
from cqgen.generate.languages import Language

Listed = Sequence[dict[str, Any]]
"""The places of casts.yaml."""


@dataclass(frozen=True)
class Place:
    name: str
    names: tuple[str, ...] = ()
    """Given names. Where there are none, the writer is asked for some."""

    @property
    def country(self) -> str | None:
        return country_name(self.name.removeprefix("the "))


def language_name(language: Language, listed: Listed) -> str:
    """Return what a prompt calls the language."""
    if language.code == "en" and not language.region:
        return "English"
    name = next((place["language"][1] for place in _speaking(language, listed)), language.name)
    return name + (f" ({language.tag})" if language.has_subtags else "")


def places_for(language: Language, country: str | None, listed: Listed) -> list[Place]:
    """Return the places to draw from: the country, else the tag's region, else the language's homes."""
    native = [Place(p["place"], tuple(p.get("native") or p["names"])) for p in _speaking(language, listed)]
    everywhere = [Place(place["place"], tuple(place["names"])) for place in listed]
    if country:
        return [_in(country, everywhere if language.code == "en" else native)]
    if language.region:
        if not (region := _region_name(language.region)):
            raise InputError(f"{language.tag!r} names no known region. Write a tag such as en-NG or pt-BR.")
        return [_in(region, [*native, *everywhere] if native or language.code == "en" else [])]
    if language.code == "en":
        return everywhere
    home = country_name(language.home) if language.home else None
    return native or [Place(home or f"a place where {language.name} is spoken")]


def _speaking(language: Language, listed: Listed) -> Listed:
    return [place for place in listed if language.code in place.get("language", [])]


def _region_name(code: str) -> str | None:
    return country_name(code) or Locale("en").territories.get(code)


def _in(region: str, places: Sequence[Place]) -> Place:
    return next((place for place in places if place.country == region), Place(region))
