"""Reading a free list of sentences from a reply. What is unclear is empty."""

from itertools import groupby, pairwise

import regex
from more_itertools import unique_everseen

from cqgen.domain.text import statement_key
from cqgen.tasks.parsing.fields import ANSWER, runs_on
from cqgen.tasks.parsing.lines import Line, lines_of
from cqgen.tasks.parsing.replies import SUMMARY, is_refusal

_SENTENCE = regex.compile(r"\p{Sentence_Terminal}\W{0,3}$")
_PLACEHOLDER = regex.compile(r"<[^<>]*>")


def read_list(reply: str | None) -> tuple[str, ...]:
    """Return the distinct entries of the reply's only list, or of the only one after `Answer:`."""
    lines = lines_of(reply)
    start = next((at for at, line in enumerate(lines) if not line.item and ANSWER.match(line.text)), None)
    if runs_on(lines) or (start is None and is_refusal(reply)):
        return ()
    outer = [line for line in lines[start:] if not line.nested]
    lists = [list(run) for listed, run in groupby(outer, lambda line: line.item is not None) if listed]
    if len(lists) != 1 or _has_headings(lists[0], lines[start:]):
        return ()
    # The prompt asks for a summary first, whose bullets are not values.
    if any(SUMMARY.match(line.text) and below.item for line, below in pairwise(outer)):
        return ()
    entries = (line.item for line in lists[0] if line.item)
    worded = (
        entry for entry in entries if any(map(str.isalnum, entry)) and not _PLACEHOLDER.fullmatch(entry)
    )
    return tuple(unique_everseen(worded, statement_key))


def _has_headings(items: list[Line], lines: list[Line]) -> bool:
    """Whether some items may only group the others. What is indented under a sentence is a remark on it."""
    parents = [line for line, below in pairwise(lines) if line.item and below.nested]
    mixed = len({line.item == line.text for line in items}) > 1
    colons = any(line.text.endswith((":", "：")) for line in items)
    return mixed or colons or not all(_SENTENCE.search(line.text) for line in parents)
