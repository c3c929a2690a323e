"""Text that is safe to open in a spreadsheet."""

import re

# Where lists are separated by semicolons, a spreadsheet also starts a cell after one, or on a new line.
_FORMULA = re.compile(r"(?:^|(?<=[;\n\r]))(?=[\s\"]*[=+\-@＝＋－＠])|^(?=[\t\r])")


def inert(text: str) -> str:
    """A CSV cell, with `'` before anything that a spreadsheet would run as a formula."""
    return _FORMULA.sub("'", text)
