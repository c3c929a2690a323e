"""Any text as LaTeX that prints that text."""

import re
import unicodedata

from pylatexenc.latexencode import RULE_REGEX, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from cqgen.domain.text import printable

_BEYOND_THE_LIBRARY = [
    (r"\|", r"\\textbar"),
    ('"', r"\\textquotedbl"),
    ("`", r"\\textasciigrave"),
    # TeX joins these pairs into a dash or a quotation mark.
    (r"([-,'])(?=\1)", r"\1\\/"),
    # After \\ or a rule, these would be read as its options.
    (r"^[\[*(]", r"{\g<0>}"),
    # The library's commands for other characters need packages that it does not name. LaTeX reads UTF-8.
    (r"[^\x00-\x7f]", r"\g<0>"),
]
_RULE = UnicodeToLatexConversionRule(RULE_REGEX, [(re.compile(old), new) for old, new in _BEYOND_THE_LIBRARY])
_ENCODER = UnicodeToLatexEncoder(conversion_rules=[_RULE, "defaults"])
_LONG_WORD = re.compile(r"(\S{30,})")
_OTHER_SCRIPT = re.compile(r"[\u0250-\u1fff\u2c00-\U0010ffff]")
_PIECE = re.compile(r"[^/]{1,24}/*|/+")

_FALLBACK = r"""% pdfLaTeX prints a character that it lacks, as in Chinese or Arabic, by its code: [U+4E2D].
% For the characters themselves, name a font in \setmainfont above, and compile with xelatex.
\ifpdftex
  \newcommand{\orcode}[2]{\ifcsname u8:\detokenize{#1}\endcsname\else
    \DeclareUnicodeCharacter{#2}{{\footnotesize[U+#2]}\allowbreak}\fi}
"""


def escaped(text: str) -> str:
    """Return LaTeX that prints `text` on one line. A long word, such as a path, may break."""
    plain = unicodedata.normalize("NFC", " ".join(printable(text).split()))
    # Splitting on a group leaves the long words at the odd places.
    return "".join(
        r"\allowbreak{}".join(map(_ENCODER.unicode_to_latex, _PIECE.findall(part) if at % 2 else [part]))
        for at, part in enumerate(_LONG_WORD.split(plain))
    )


def as_wide(text: str) -> str:
    """Return a stand-in for `text` as long as pdfLaTeX's print of it, with codes for other scripts."""
    return _OTHER_SCRIPT.sub("[U+0000] ", text)


def declarations(latex: str) -> str:
    """Return the preamble that lets pdfLaTeX print every character of `latex`, if only by its code."""
    characters = sorted(one for one in set(latex.encode(errors="replace").decode()) if not one.isascii())
    lines = "".join(f"  \\orcode{{{one}}}{{{ord(one):04X}}}\n" for one in characters)
    return f"{_FALLBACK}{lines}\\fi\n" if characters else ""
