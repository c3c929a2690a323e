"""Reading a free list of sentences from a reply."""

import regex

from cqgen.domain.text import statement_key
from cqgen.tasks.parsing.markers import marked_answers
from cqgen.tasks.parsing.replies import ANALYSIS, SPEECH, SUMMARY, is_refusal, without_thinking
from cqgen.tasks.parsing.tokens import worded_lines

_BULLET = regex.compile(r"(?:[-*+–—]\s|[•・·▪]|-(?=\p{L})|[*(（]{0,2}\d{1,3}(?:[.)](?!\d)|[、．）]))\s*")
_VALUES = regex.compile(
    r"^[#*_\[ ]{0,8}(?:(?:final|cultural|extracted) ){0,2}values[*_\] ]{0,4}(?:[:：][*_ ]{0,4})?$",
    regex.I | regex.M,
)
_NOTHING = regex.compile(r"none|n a|nothing|value|no (?:cultural )?values(?: \w+){0,4}")


def read_list(reply: str | None) -> tuple[str, ...]:
    """The distinct entries, in order."""
    text = without_thinking(reply) or ""
    if marked := [answer for answer in marked_answers(text) if answer.formal]:
        return _entries(marked[-1].text, marked=True)
    *before, last = _VALUES.split(text)
    if before:
        return _entries(last, marked=True)
    # A summary's bullets are not values, and a reply that stops there has listed none.
    if is_refusal(text) or any(heading.search(text) for heading in (SUMMARY, SPEECH, ANALYSIS)):
        return ()
    return _entries(text, marked=False)


def _entries(text: str, *, marked: bool) -> tuple[str, ...]:
    lines = worded_lines(text)
    if bulleted := [line[bullet.end() :] for line in lines if (bullet := _BULLET.match(line))]:
        lines = bulleted
    elif len(lines) == 1:
        lines = regex.split("[;；]", lines[0]) if marked else []
    distinct: dict[str, str] = {}
    for line in lines:
        entry = line.replace("**", "").strip()
        key = statement_key(entry)
        is_heading = entry.endswith((":", "：")) or entry.startswith("#")
        if any(map(str.isalnum, entry)) and not is_heading and not _NOTHING.fullmatch(key):
            distinct.setdefault(key, entry)
    return tuple(distinct.values())
