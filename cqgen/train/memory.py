"""The memory of a training step, which sizes the batch and is forecast before a run."""

from dataclasses import dataclass
from typing import Self

from cqgen.models.memory import GIB, Device, Size
from cqgen.train.settings import TrainSettings

_USABLE = 0.8
"""The share of a device that a plan fills. The rest is for the allocator's gaps and the forecast's error."""
HEAP_GAPS = 1.6
"""On a CPU, freed temporaries leave gaps between the activations that are kept. Fitted to SFT on answers."""
_LOGIT_BYTES = 12
"""A label's logits are held three times in float32: as log-probabilities, and as two gradients."""


@dataclass(frozen=True)
class Forecast:
    """What a training run will take."""

    steps: int
    tokens: int
    """Computed with gradients. For GRPO it is the most, with every reply at its limit."""
    rollouts: int
    peak_gib: float


@dataclass(frozen=True)
class Budget:
    """A model to train, and the device that it is trained on. Amounts are bytes."""

    size: Size
    device: Device
    rank: int
    reserved: float = 0.0
    """What a colocated vLLM takes."""

    @classmethod
    def of(cls, settings: TrainSettings, device: Device) -> Self:
        size = Size.of(settings.model, device, four_bit=bool(settings.quantize))
        rank = settings.lora.get("r")
        return cls(size, device, rank if isinstance(rank, int) else 8)

    def learning(self, rows: int, width: int, labels: int, checkpointing: bool) -> float:
        """The peak of a forward and backward pass over `rows` rows of `width` tokens."""
        size, tokens = self.size, rows * width
        kept = tokens * self._kept_for_backward
        # A GPU's attention keeps a copy of the mask.
        layer = kept + rows * width**2 * size.itemsize if self.device.gpu else kept * HEAP_GAPS
        inputs = tokens * size.hidden * size.itemsize
        logits = labels * size.vocabulary * _LOGIT_BYTES
        if checkpointing:
            return self._resting + inputs * size.layers + max(logits, layer + size.working(tokens))
        return self._resting + layer * size.layers + max(logits, size.working(tokens))

    def sampling(self, tokens: int) -> float:
        """The peak of rollouts in transformers, whose cache holds `tokens` and room to grow."""
        return self._resting + 1.25 * self.size.cache(tokens) + self.size.cache(tokens) / self.size.layers * 4

    def fits(self, peak: float) -> bool:
        return peak <= _USABLE * self.device.memory

    @property
    def _resting(self) -> float:
        size = self.size
        widths = 7 * size.hidden + 2 * size.queries + 2 * size.keys + 3 * size.mlp
        # In float32: the adapter, its gradient and Adam's two moments.
        adapter = 16 * self.rank * widths * size.layers
        return self.device.overhead + self.reserved + size.weights + adapter

    @property
    def _kept_for_backward(self) -> int:
        """For one token in one layer."""
        size = self.size
        # A GPU's masked attention gets a copy of the keys and values for every head.
        attention = 3 * size.queries + 2 * (size.queries if self.device.gpu else size.keys)
        norms = 2 * size.hidden * 4
        return norms + (2 * size.hidden + attention + 4 * size.mlp) * size.itemsize


def gib(amount: float) -> float:
    return round(amount / GIB, 2)
