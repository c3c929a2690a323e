"""Token choice for a batch in which each row has its own seed, limit and schema."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from cqgen.errors import CqgenError
from cqgen.models.interface import Request
from cqgen.models.local.chat import Chat
from cqgen.models.local.runtime import nan_logits


class Sampler:
    """Draws each reply's tokens from its own generator, so that no reply depends on its batch."""

    def __init__(self, requests: Sequence[Request], stops: list[int], chat: Chat) -> None:
        self.tokens: list[list[int]] = [[] for _ in requests]
        self.requests = requests
        self._stops = stops
        self._chat = chat
        self._generators = [torch.Generator().manual_seed(request.seed) for request in requests]
        self._matchers: dict[int, Any] = {}

    def __call__(self, live: list[int], scores: torch.Tensor) -> list[int | None]:
        """Draw each unfinished reply's next token. None stands for a reply that this one ends."""
        if scores.isnan().any():
            raise nan_logits(self._chat.tokenizer.name_or_path)
        drawn: list[int | None] = []
        for row, logits in zip(live, scores.float().cpu(), strict=True):
            tokens = self.tokens[row]
            tokens.append(self._choose(row, logits))
            ended = tokens[-1] in self._stops or len(tokens) >= self.requests[row].max_tokens
            drawn.append(None if ended else tokens[-1])
        return drawn

    def _choose(self, row: int, logits: torch.Tensor) -> int:
        request = self.requests[row]
        if request.schema is None:
            return _draw(logits, request, self._generators[row])
        if row not in self._matchers:
            self._matchers[row] = _matcher(request.schema, self._chat, len(logits))
        matcher = self._matchers[row]
        bits = np.unpackbits(np.frombuffer(matcher.compute_bitmask(), dtype=np.uint8), bitorder="little")
        allowed = torch.from_numpy(bits[: len(logits)].astype(bool))
        token = _draw(logits.masked_fill(~allowed, -torch.inf), request, self._generators[row])
        matcher.consume_token(token)
        if matcher.is_error():
            raise CqgenError(f"constrained decoding failed: {matcher.get_error()}")
        return token


def _draw(logits: torch.Tensor, request: Request, generator: torch.Generator) -> int:
    if request.temperature == 0:
        return int(logits.argmax())
    chances = (logits / request.temperature).softmax(-1)
    # Sorting the whole vocabulary is slow, and tokens this unlikely hold under 1 - top_p in all.
    likely = (chances > (1 - request.top_p) / len(chances)).nonzero().flatten()
    ranked, order = chances[likely].sort(descending=True)
    ranked[ranked.cumsum(0) - ranked >= request.top_p] = 0
    # Drawn in the vocabulary's order: by rank, a rounding error that swaps two tokens would change the draw.
    kept = torch.zeros_like(chances)
    kept[likely[order]] = ranked
    return int(torch.multinomial(kept, 1, generator=generator))


def _matcher(schema: dict[str, Any], chat: Chat, vocabulary: int) -> Any:
    from llguidance import LLMatcher

    # With free whitespace, a small model can spend its whole budget on blanks.
    layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    grammar = LLMatcher.grammar_from_json_schema(schema, overrides=layout)
    return LLMatcher(_grammar_tokenizer(chat, vocabulary), grammar, log_level=0)


@lru_cache(maxsize=2)
def _grammar_tokenizer(chat: Chat, vocabulary: int) -> Any:
    from llguidance.hf import from_tokenizer

    size = max(vocabulary, len(chat.tokenizer))
    return from_tokenizer(chat.tokenizer, n_vocab=size, eos_token=chat.end_of_turn)
