"""Sequences that share a prefix, laid out in one row so that a model computes each shared token once.

The row is their prefix tree in depth-first order. A token sees only its ancestors and its position is its
depth, so every sequence gets exactly the result that it would get alone.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from cqgen.models.local.kernels.cpu_attention import ATTENTION
from cqgen.models.local.prefixes import common_length
from cqgen.models.private.transformers import attention_of

_NOT_PLAIN_ATTENTION = re.compile(r"mamba|block_type|attention_chunk_size")
_FULL, _SLIDING = "full_attention", "sliding_attention"
_TRIAL_WINDOW = 3


class Tree:
    """Token sequences merged into one row, in which each shared prefix occurs once."""

    def __init__(self, sequences: Sequence[list[int]]) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.ends: list[int] = []
        """For each token, the place just past its last descendant."""
        self.paths: list[list[int]] = [[] for _ in sequences]
        """For each sequence, the places of its tokens."""
        path: list[int] = []
        previous: list[int] = []
        for index in sorted(range(len(sequences)), key=sequences.__getitem__):
            sequence = sequences[index]
            shared, previous = common_length(previous, sequence), sequence
            start = len(self.tokens)
            self.tokens += sequence[shared:]
            self.depths += range(shared, len(sequence))
            self.ends += [0] * (len(sequence) - shared)
            path = self.paths[index] = path[:shared] + list(range(start, len(self.tokens)))
            for place in path:
                self.ends[place] = len(self.tokens)


def ancestry(ends: torch.Tensor) -> torch.Tensor:
    """Return whether token i may see token j, at [row, i, j], from each row's `Tree.ends`."""
    places = torch.arange(ends.size(-1), device=ends.device)
    return (places[None, :] <= places[:, None]) & (places[:, None] < ends[:, None, :])


def attention_mask(model: Any, visible: torch.Tensor) -> torch.Tensor | dict[str, torch.Tensor]:
    """Return the model's `attention_mask` argument. `visible[row, i]` marks token i's ancestors.

    A sliding window counts depths in the tree, not places in the row. A model with layers of both kinds
    gets a mask for each.
    """
    window = _window(model.config)
    if not window or visible.size(-1) <= window:
        return _additive(visible, model.dtype)
    # A token's ancestors lie in order of depth, so counting them gives each one's depth.
    depths = visible.cumsum(-1, dtype=torch.int32)
    sliding = _additive(visible & (depths > depths[..., -1:] - window), model.dtype)
    if _FULL not in _layer_types(model.config):
        return sliding
    return {_FULL: _additive(visible, model.dtype), _SLIDING: sliding}


def _additive(visible: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A 4-D mask in the form that both eager attention and SDPA take."""
    mask = torch.zeros(visible.shape, dtype=dtype, device=visible.device)
    return mask.masked_fill_(~visible, torch.finfo(dtype).min)[:, None]


def _layer_types(config: Any) -> set[str]:
    text = config.get_text_config()
    if layers := getattr(text, "layer_types", None) or getattr(text, "attention_layers", None):
        return set(layers)
    return {_SLIDING if getattr(text, "sliding_window", None) else _FULL}


def _window(config: Any) -> int | None:
    slides = _SLIDING in _layer_types(config)
    return getattr(config.get_text_config(), "sliding_window", None) if slides else None


def attends_by_mask(config: Any) -> bool:
    """Whether mask and position ids alone decide what a token sees, in every layer."""
    text = config.get_text_config()
    if getattr(text, "alibi", False) or not hasattr(text, "max_position_embeddings"):
        return False
    if any(value and _NOT_PLAIN_ATTENTION.search(name) for name, value in vars(text).items()):
        return False
    return _layer_types(config) <= {_FULL, _SLIDING}


@contextmanager
def _narrow_window(config: Any) -> Iterator[None]:
    """Shrink a sliding window, so that a trial of a few tokens shows whether the model slides as we mask."""
    if not (window := _window(config)):
        yield
        return
    config.get_text_config().sliding_window = _TRIAL_WINDOW
    try:
        yield
    finally:
        config.get_text_config().sliding_window = window


def obstacle(model: Any, both_ways: Callable[[], Sequence[torch.Tensor]]) -> str | None:
    """Return why a tree would change this model's results, or None if it would not.

    A config does not name every layer that mixes tokens by other means, so the claim is also tried:
    `both_ways` gives the log-probabilities of a few tokens, in a tree and apart.
    """
    if not attends_by_mask(model.config):
        return "some of its layers use recurrence, chunked attention or ALiBi"
    if (attention := attention_of(model)) not in ("sdpa", "eager", ATTENTION):
        return f"{attention} takes no custom mask"
    training = model.training
    try:
        with torch.no_grad(), _narrow_window(model.config):
            model.eval()
            together, apart = both_ways()
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, TypeError, ValueError, IndexError, AttributeError):
        return "it takes no custom mask"
    finally:
        model.train(training)
    tolerance = 1e-3 if model.dtype == torch.float32 else 0.5
    same = together.shape == apart.shape and torch.allclose(together, apart, atol=tolerance, rtol=0)
    return None if same else "it gives other results packed"
