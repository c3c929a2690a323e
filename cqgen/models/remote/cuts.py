"""Detecting, without a server's tokenizer, that it has cut a prompt to fit its context."""

import re
from dataclasses import replace
from typing import Any

from cqgen.models.interface import Result, Scores, text_of, with_text
from cqgen.models.remote.wire import Body, prompt_in
from cqgen.models.spec import ModelSpec

_UNSPACED = (
    (re.compile("[\u3400-\u9fff]+"), 2),  # Han
    (re.compile("[\u3040-\u30ff]+"), 3),  # Kana
    (re.compile("[\u0e00-\u109f\u1780-\u17ff]+"), 6),  # Thai, Lao, Tibetan, Burmese and Khmer
)
"""Scripts with no spaces between words, and a generous number of their characters to a token."""
_MARGIN = 0.9
_PLACEHOLDER = 32
"""No context is this small, so a count below it is one that a proxy made up."""
_CONTEXT_STEP = 1024
_NEAR = 4
_PADDING = 64


def too_few_tokens(body: Body, counted: int) -> bool:
    """Whether the server counted fewer tokens than the prompt has words, which no whole prompt gives."""
    if counted < _PLACEHOLDER:
        return False
    text = prompt_in(body)
    words = len(text.split())
    # The search is slow, so it is made only if it can matter: each word that it finds adds 4 bytes or more.
    if counted < _MARGIN * (words + (len(text.encode(errors="ignore")) - len(text)) / 4):
        words += sum(len(run) // size for script, size in _UNSPACED for run in script.findall(text))
    return counted < _MARGIN * words


def fills_a_context(counted: int) -> bool:
    """Whether a count is a usual context length. Every cut prompt has such a count, and few others do."""
    return counted + _NEAR >= 2 * _CONTEXT_STEP and (counted + _NEAR) % _CONTEXT_STEP <= 2 * _NEAR


def padded(body: Body) -> Body:
    """Return the request with a longer prompt. A server that cut the first counts no more tokens for it."""
    *earlier, last = body["messages"]
    return body | {"messages": [*earlier, with_text(last, text_of(last) + " and" * _PADDING)]}


def did_not_grow(counted: int, with_padding: int) -> bool:
    return 0 < with_padding < counted + _PADDING // 2


def as_too_long(spec: ModelSpec, result: Result) -> Result:
    """Mark a result as too long and drop its answer, which was to only a part of the prompt."""
    note = (
        f"{spec.name} cut some prompts short, and they count as too long. "
        "Raise the server's context length, and use a new --out."
    )
    blank: dict[str, Any] = {"text": "", "reasoning": None}
    if isinstance(result, Scores):
        blank = {"logprobs": [None] * len(result.logprobs)}
    return replace(result, finish="too_long", notes=(*result.notes, note), **blank)
