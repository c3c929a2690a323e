"""A reply as plain lines: no thinking, no Markdown, and every marked answer written as `[Answer]: ...`."""

import json
import unicodedata
from dataclasses import dataclass
from typing import Any

import regex
from markdown_it import MarkdownIt

from cqgen.tasks.parsing.replies import without_thinking

# Only these rules: with all of them, "[Answer]: agree" would be a link's definition, and vanish.
_BLOCKS = MarkdownIt("zero", {"maxNesting": 100}).enable(["list", "heading", "hr"]).disable("inline")
_INLINE = MarkdownIt("zero").enable(["emphasis", "strikethrough", "backticks", "escape"])
_FENCE = regex.compile(r"^ *```\w*\s*?$", regex.M)
_BULLET = regex.compile(r"^( *)[•・·▪] ?", regex.M)
_MARKED = regex.compile(r"(?|<answer>([^<]*+)</answer>|\\boxed\{((?:[^{}]|\{[^{}]*+\})*+)\})", regex.I)
_LATEX = regex.compile(r"\\(?:text|math)[a-z]*|[{}$]")
QUOTES = '"“”„«»「」'
_WRAPPERS = f" *_'‘’()[]【】{QUOTES}"


@dataclass(frozen=True)
class Line:
    text: str
    """With its number, if it is an item of a numbered list."""
    item: str | None = None
    """The text alone, if it opens an item of a list that is inside no other."""
    nested: bool = False
    """Indented under such an item."""


def lines_of(reply: str | None) -> list[Line]:
    """Split a reply into the lines that say something. What is struck through is left out."""
    text = "\n".join(map(_from_json, _FENCE.split(without_thinking(reply) or "")))
    text = _BULLET.sub(r"\1- ", _MARKED.sub(r"\n\n[Answer]: \1\n\n", text)).replace("\r", "\n")
    written = text.split("\n")
    lines: list[Line] = []
    number, depth, opens = "", 0, False
    for token in _BLOCKS.parse(text):
        if token.type == "list_item_open":
            number += f"{token.info}{token.markup} " if token.info else ""
            depth, opens = depth + 1, not depth
        elif token.type == "list_item_close":
            lines.append(Line(number))  # "7." alone is an empty item.
            number, depth, opens = "", depth - 1, False
        elif token.type == "inline" and token.map:
            for at, said in enumerate(map(plain, token.content.split("\n")), token.map[0]):
                nested = not opens and depth > 0 and written[at][:1].isspace()
                lines.append(Line(number + said, said if opens else None, nested))
                number, opens = "", False
    return [line for line in lines if bare(line.text)]


def plain(text: str) -> str:
    """Strip a line of its emphasis, and of what is struck through."""
    if regex.search(r"[*_~`\\]", text):
        struck, kept = 0, list[str]()
        for token in _INLINE.parseInline(text)[0].children or ():
            struck += token.nesting if token.tag == "s" else 0
            kept.append("" if struck else token.content)
        text = "".join(kept)
    return " ".join(text.split())


def bare(text: str) -> str:
    """Normalise an answer for comparison: no case, LaTeX, outer brackets and quotes, or full stop."""
    text = _LATEX.sub("", unicodedata.normalize("NFKC", text).casefold().replace("’", "'"))
    return " ".join(text.split()).lstrip(_WRAPPERS).rstrip(f"{_WRAPPERS}.。।")


def _from_json(text: str) -> str:
    """An object as one labelled line a key, an array as a list, and other text as it is."""
    try:
        # Pairs, since a dict would hide a key that is given twice.
        found = json.loads(text, object_pairs_hook=tuple, parse_float=str)
        return _written(found) if isinstance(found, tuple | list) else text
    except (ValueError, RecursionError):
        return text


def _written(value: Any) -> str:
    if isinstance(value, tuple):
        keys = {"answer": "[Answer]", "final_answer": "[Answer]"}
        return "".join(f"\n{keys.get(key.lower(), key)}: {_written(inner)}" for key, inner in value)
    if isinstance(value, list):
        entries = list(map(_written, value))
        return ", ".join(entries) if all(map(str.isdecimal, entries)) else "\n- ".join(["", *entries])
    return "" if value is None else str(value)
