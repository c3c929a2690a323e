"""What transformers lets a caller set, but has no public way to read."""

from typing import Any


def attention_of(model: Any) -> str:
    """Return the name of the model's attention implementation, such as `sdpa`."""
    return model.config._attn_implementation
