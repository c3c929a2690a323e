"""Sentence embeddings, for finding the turns that bear on a statement."""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cqgen.console import progress
from cqgen.models.cache import Cache
from cqgen.models.local import runtime
from cqgen.models.local.kernels import cpu_linear
from cqgen.models.spec import ModelSpec
from cqgen.store.hashing import digest


class Embedder:
    """A mean-pooled encoder, as the sentence-transformers models are. Vectors go into the cache."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self.identity = runtime.identity(spec)

    def embed(self, texts: Sequence[str]) -> dict[str, NDArray[np.float32]]:
        """Return a unit vector for each distinct text."""
        keys = {text: f"embed-{digest(self.identity, text)[:32]}" for text in dict.fromkeys(texts)}
        with closing(Cache()) as cache:
            stored = {text: cache.get(key) for text, key in keys.items()}
            missing = sorted(
                (text for text in stored if not stored[text]), key=lambda text: (len(text), text)
            )
            for text, vector in self._computed(missing):
                stored[text] = b64encode(vector.tobytes()).decode()
                cache.put(keys[text], stored[text])
        return {text: np.frombuffer(b64decode(stored[text]), np.float16).astype(np.float32) for text in keys}

    def _computed(self, texts: Sequence[str]) -> Iterator[tuple[str, NDArray[np.float16]]]:
        with progress("finder", len(texts)) as advance:
            for start in range(0, len(texts), self._spec.batch_size):
                tokenizer, model = self._parts
                batch = list(texts[start : start + self._spec.batch_size])
                inputs = tokenizer(batch, padding=True, truncation=True, return_tensors="pt").to(model.device)
                with torch.inference_mode():
                    states = model(**inputs).last_hidden_state.float() * inputs["attention_mask"][..., None]
                pooled = torch.nn.functional.normalize(states.sum(dim=1), dim=-1)
                yield from zip(batch, pooled.half().cpu().numpy(), strict=True)
                advance(len(batch))

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        from transformers import AutoModel

        model = runtime.load_weights(AutoModel, self._spec).to(runtime.device()).eval()
        cpu_linear.install(model)
        return runtime.load_tokenizer(self._spec), model
