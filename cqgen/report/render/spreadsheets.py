"""Text that is safe to open in a spreadsheet."""

import re

from cqgen.domain.text import printable

# Where lists are separated by semicolons, a spreadsheet also starts a cell after one, or on a new line.
_FORMULA = re.compile(r"(?:^|(?<=[;\n\r]))(?=[\s\"]*[=+\-@＝＋－＠])|^(?=[\t\r])")


def inert(text: str) -> str:
    """Make text safe for a CSV cell: drop control characters, and put `'` before any formula."""
    return _FORMULA.sub("'", printable(text))
