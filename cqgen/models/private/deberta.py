"""Skip the relative positions that a short text cannot reach, which are a third of DeBERTa's work on it.

This relies on the inside of `DisentangledSelfAttention`. tests/reader/test_reader_runs.py holds it.
"""

from functools import partial
from typing import Any


def narrow_positions(model: Any) -> None:
    """Change a DeBERTa v2 or v3 model in place. Any other model is left alone."""
    if model.config.model_type != "deberta-v2":
        return
    for module in model.modules():
        if span := getattr(module, "pos_ebd_size", None):
            module.register_forward_pre_hook(partial(_within_reach, span), with_kwargs=True)


def _within_reach(
    span: int, attention: Any, args: Any, options: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The table has a row for each distance from -span to span, and no two tokens are `length` apart."""
    attention.pos_ebd_size = length = min(args[0].size(1), span)
    return args, options | {"rel_embeddings": options["rel_embeddings"][span - length : span + length]}
