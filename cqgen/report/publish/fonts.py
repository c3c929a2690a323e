"""Fonts for users' text in figures. matplotlib's own has no Chinese, Hindi or Thai, and would draw boxes."""

from collections.abc import Iterable
from dataclasses import dataclass

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_MAIN, _REGULAR = "DejaVu Sans", 400


@dataclass(frozen=True)
class Fonts:
    families: list[str]
    missing: set[str]
    """The characters that no installed font has."""

    def drawable(self, text: str) -> str:
        """Return `text` with each missing character as its code."""
        return "".join(f"[U+{ord(one):04X}]" if one in self.missing else one for one in text)


def fonts_for(texts: Iterable[str]) -> Fonts:
    """Choose installed fonts that between them have the characters of `texts`."""
    families, missing = [_MAIN], {one for text in texts for one in text if not one.isspace()}
    missing -= _held(_MAIN, missing)
    # "Last Resort" has a box for every character.
    others = {
        font.name
        for font in font_manager.fontManager.ttflist
        if font.weight == _REGULAR and "Last Resort" not in font.name
    }
    for family in sorted(others, key=lambda name: ("Sans" not in name, name)):
        if missing and (held := _held(family, missing)):
            families.append(family)
            missing -= held
    return Fonts(families, missing)


def _held(family: str, characters: set[str]) -> set[str]:
    font = FT2Font(font_manager.findfont(font_manager.FontProperties(family=[family])))
    return {one for one in characters if font.get_char_index(ord(one))}
