"""Skip the work that cannot change a DeBERTa classifier's result, which is over a third on a short text.

This relies on the inside of `DebertaV2Attention`. tests/reader/test_reader_runs.py holds it.
"""

from functools import partial
from typing import Any


def skip_unread(model: Any) -> None:
    """Change a DeBERTa v2 or v3 model in place. Any other model is left alone."""
    if model.config.model_type != "deberta-v2":
        return
    for module in model.modules():
        if span := getattr(module, "pos_ebd_size", None):
            module.register_forward_pre_hook(partial(_within_reach, span), with_kwargs=True)
    model.base_model.encoder.layer[-1].attention.output.register_forward_pre_hook(_first_token)


def _first_token(_: Any, states: tuple[Any, ...]) -> tuple[Any, ...]:
    """The classifier reads the first token alone, so the others are not needed after the last attention."""
    return tuple(state[:, :1] for state in states)


def _within_reach(
    span: int, attention: Any, args: Any, options: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The table has a row for each distance from -span to span, and no two tokens are `length` apart."""
    attention.pos_ebd_size = length = min(args[0].size(1), span)
    return args, options | {"rel_embeddings": options["rel_embeddings"][span - length : span + length]}
