"""Masked attention on a CPU, without the work that transformers' own spends on copies and hidden tokens."""

from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

from cqgen.models.private.transformers import attention_of

ATTENTION = "grouped_sdpa"
_FEW_QUERIES = 32
_BLOCK = 256


def install(model: Any) -> None:
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.masking_utils import sdpa_mask

    plain = attention_of(model) == "sdpa" and model.is_backend_compatible()
    if plain and model.device.type == "cpu":
        AttentionInterface.register(ATTENTION, _attend)
        AttentionMaskInterface.register(ATTENTION, sdpa_mask)
        model.set_attn_implementation(ATTENTION)


def _attend(module: Any, query: Any, key: Any, value: Any, attention_mask: Any, **options: Any) -> Any:
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    if attention_mask is None or attention_mask.shape[1] != 1 or options.get("position_bias") is not None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    rows, heads, length, width = query.shape
    mask = attention_mask.expand(-1, -1, length, -1)
    # Given a mask, transformers copies the cache for each head of a group. The CPU needs no copy.
    shared = {"dropout_p": options.get("dropout", 0.0), "scale": options.get("scaling"), "enable_gqa": True}
    if length <= _FEW_QUERIES:
        # Reading the cache is then all the cost, so a group's heads go as one, and read it once.
        query, mask = (
            query.reshape(rows, key.shape[1], -1, width),
            mask.repeat(1, 1, heads // key.shape[1], 1),
        )
        output = scaled_dot_product_attention(query, key, value, mask, **shared)
        return output.reshape(rows, heads, length, -1).transpose(1, 2).contiguous(), None
    blocks = []
    for queries, part in zip(query.split(_BLOCK, dim=2), mask.split(_BLOCK, dim=2), strict=True):
        # The kernel would compute every score and then hide half, so keys that none here sees are left out.
        seen = _seen(part)
        keys, values = key[:, :, seen], value[:, :, seen]
        blocks.append(scaled_dot_product_attention(queries, keys, values, part[..., seen], **shared))
    return torch.cat([block.transpose(1, 2) for block in blocks], dim=1), None


def _seen(mask: torch.Tensor) -> slice | torch.Tensor:
    """An index that holds every key that any query may see. A slice copies nothing, so it may hold more."""
    most = mask.amax(dim=(0, 1, 2))
    places = (most if mask.dtype == torch.bool else most > torch.finfo(mask.dtype).min).nonzero().flatten()
    if not len(places):
        return slice(None)
    end = int(places[-1]) + 1
    return places if len(places) < 0.7 * end else slice(end)
