"""Two costs that dominate on a CPU and compute nothing: page faults, and copies of the attention cache."""

import ctypes
import platform
from typing import Any

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
ATTENTION = "grouped_sdpa"
_FEW_QUERIES = 32


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and faults it in again for the next layer."""
    if libc := _glibc():
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def return_freed_memory() -> None:
    if libc := _glibc():
        libc.malloc_trim(0)


def share_attention_heads(model: Any) -> None:
    """Given a mask, transformers copies the cache for each head of a group. The CPU needs no copy."""
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.masking_utils import sdpa_mask

    if model.config._attn_implementation == "sdpa" and model.is_backend_compatible():
        AttentionInterface.register(ATTENTION, _attend)
        AttentionMaskInterface.register(ATTENTION, sdpa_mask)
        model.set_attn_implementation(ATTENTION)


def _attend(module: Any, query: Any, key: Any, value: Any, attention_mask: Any, **options: Any) -> Any:
    from torch.nn.functional import scaled_dot_product_attention
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    if attention_mask is None or query.shape[1] == key.shape[1] or options.get("position_bias") is not None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    rows, heads, length, width = query.shape
    if length <= _FEW_QUERIES and attention_mask.shape[1] == 1:
        # Reading the cache is then all the cost, so a group's heads go as one, and read it once.
        attention_mask = attention_mask.expand(-1, -1, length, -1).repeat(1, 1, heads // key.shape[1], 1)
        query = query.reshape(rows, key.shape[1], -1, width)
    output = scaled_dot_product_attention(
        query,
        key,
        value,
        attention_mask,
        options.get("dropout", 0.0),
        scale=options.get("scaling"),
        enable_gqa=True,
    )
    return output.reshape(rows, heads, length, -1).transpose(1, 2).contiguous(), None


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
