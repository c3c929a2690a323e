"""Sentence embeddings, for finding the turns that bear on a statement."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cqgen.models.local import runtime
from cqgen.models.spec import ModelSpec


class Embedder:
    """A mean-pooled encoder, as the sentence-transformers models are."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec

    def embed(self, texts: Sequence[str]) -> dict[str, NDArray[np.float32]]:
        """A unit vector for each distinct text."""
        tokenizer, model = self._parts
        distinct = sorted(set(texts), key=lambda text: (len(text), text))
        vectors: dict[str, NDArray[np.float32]] = {}
        for start in range(0, len(distinct), self._spec.batch_size):
            batch = distinct[start : start + self._spec.batch_size]
            inputs = tokenizer(batch, padding=True, truncation=True, return_tensors="pt").to(model.device)
            with torch.inference_mode():
                states = model(**inputs).last_hidden_state.float() * inputs["attention_mask"][..., None]
            pooled = torch.nn.functional.normalize(states.sum(dim=1), dim=-1)
            vectors |= dict(zip(batch, pooled.cpu().numpy(), strict=True))
        return vectors

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        from transformers import AutoModel, AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(self._spec.target, **runtime.hub_arguments(self._spec))
        return tokenizer, runtime.load_weights(AutoModel, self._spec).to(runtime.device()).eval()
