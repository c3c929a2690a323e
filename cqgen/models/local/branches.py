"""Inference on prefix trees: one copy of a story's attention cache serves all its questions and replies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers.cache_utils import Cache, DynamicCache, DynamicLayer

from cqgen.models.local import tree
from cqgen.models.local.kernels import cpu_linear
from cqgen.models.local.prefixes import common_length
from cqgen.models.local.tree import Tree, ancestry, attention_mask

Layers = list[tuple[torch.Tensor, torch.Tensor]]
"""Each layer's keys and values, as [row, head, token, width]."""
Rows = Sequence[Sequence[list[int]]]
Choose = Callable[[list[int], torch.Tensor], Sequence[int | None]]
"""Given the unfinished replies' numbers and their logits: each one's next token, or None to end it."""


@dataclass(frozen=True)
class _Row:
    logits: torch.Tensor
    layers: Layers
    visible: torch.Tensor
    """Which cached tokens are each prompt's own, at [prompt, token]."""
    computed: list[int]
    """The tokens that each prompt added to the work."""


class Branches:
    """Runs a model on prefix trees. It keeps the last story's cache, so new weights need a new one."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._stem: list[int] = []
        self._stem_layers: Layers = []

    def next_logits(self, prompts: Sequence[list[int]]) -> tuple[torch.Tensor, list[int]]:
        """Return the logits after each prompt, and how many tokens were computed for each."""
        row = self._read(prompts)
        return row.logits, row.computed

    def write(self, rows: Rows, choose: Choose) -> None:
        """Generate a reply to every prompt. `choose` picks the tokens, and numbers the prompts row by row."""
        device = self._model.device
        logits, layers, visible = _stacked([self._read(prompts) for prompts in rows])
        cache = Cache(layers=[_GrowingLayer(*layer) for layer in layers])
        del layers
        positions = torch.tensor([len(prompt) for prompts in rows for prompt in prompts], device=device)
        homes = [home for home, prompts in enumerate(rows) for _ in prompts]
        live, held = list(range(len(homes))), list(range(len(rows)))
        while True:
            tokens = choose(live, logits)
            if not (going := [n for n, token in enumerate(tokens) if token is not None]):
                return
            live, visible, positions = [live[n] for n in going], visible[going], positions[going]
            owners = [homes[reply] for reply in live]
            if len(left := list(dict.fromkeys(owners))) < len(held):
                cache.batch_select_indices(torch.tensor([held.index(home) for home in left], device=device))
                held = left
            places = (
                [held.index(home) for home in owners],
                [n - owners.index(o) for n, o in enumerate(owners)],
            )
            ids = torch.tensor([tokens[n] for n in going], device=device)
            logits, visible = self._step(cache, ids, positions, visible, places)
            positions = positions + 1

    def _step(
        self,
        cache: Cache,
        ids: torch.Tensor,
        positions: torch.Tensor,
        visible: torch.Tensor,
        places: tuple[list[int], list[int]],
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Append one token a reply, at its row and slot. A slot that no reply takes sees only itself."""
        rows, slots = max(places[0]) + 1, max(places[1]) + 1

        def spread(flat: torch.Tensor) -> torch.Tensor:
            grid = flat.new_zeros(rows, slots, *flat.shape[1:])
            grid[places] = flat
            return grid

        itself = torch.eye(slots, dtype=torch.bool, device=ids.device).expand(rows, -1, -1)
        sees = torch.cat([spread(visible), itself], dim=2)
        with cpu_linear.only(spread(torch.ones(len(ids), dtype=torch.bool))):
            output = self._model(
                input_ids=spread(ids),
                position_ids=spread(positions),
                attention_mask=attention_mask(self._model, sees),
                past_key_values=cache,
                use_cache=True,
            )
        return output.logits[places], sees[places]

    def _read(self, prompts: Sequence[list[int]]) -> _Row:
        device = self._model.device
        stem = prompts[0][: common_length(min(prompts), max(prompts))]
        whole = any(len(prompt) == len(stem) for prompt in prompts)
        logits, layers, fresh = self._read_stem(stem, whole)
        branches = Tree([prompt[len(stem) :] for prompt in prompts])
        visible = torch.ones(1 + len(branches.tokens), len(stem), dtype=torch.bool, device=device)
        # Number 0 stands for the stem's last token, which sees no branch.
        tips = [1 + path[-1] if path else 0 for path in branches.paths]
        wanted = sorted(set(tips))
        if branches.tokens:
            among = ancestry(torch.tensor([branches.ends], device=device))[0]
            visible = torch.cat([visible, torch.nn.functional.pad(among, (0, 0, 1, 0))], dim=1)
            at_tips, layers = self._forward(
                branches.tokens,
                [len(stem) + depth for depth in branches.depths],
                layers,
                [tip - 1 for tip in wanted if tip],
                attention_mask(self._model, visible[None, 1:]),
            )
            logits = torch.cat([logits, at_tips]) if whole else at_tips
        seen: set[int] = set()
        computed = []
        for path in branches.paths:
            computed.append(len(set(path) - seen))
            seen.update(path)
        computed[0] += fresh
        return _Row(logits[[wanted.index(tip) for tip in tips]], layers, visible[tips], computed)

    def _read_stem(self, stem: list[int], with_logits: bool) -> tuple[Any, Layers, int]:
        """Compute the shared tokens by themselves: with no mask, attention skips the half that is hidden."""
        known = min(common_length(self._stem, stem), len(stem) - with_logits)
        # Going on from a cache needs a mask, which costs more than a few known tokens save.
        known = known if 3 * known >= len(stem) else 0
        layers = [(keys[:, :, :known], values[:, :, :known]) for keys, values in self._stem_layers if known]
        logits = None
        if fresh := len(stem) - known:
            logits, layers = self._forward(stem[known:], list(range(known, len(stem))), layers, [fresh - 1])
            self._stem, self._stem_layers = stem, layers
        return logits, layers, fresh

    def _forward(
        self, ids: list[int], positions: list[int], past: Layers, keep: list[int], mask: Any = None
    ) -> tuple[torch.Tensor, Layers]:
        device = self._model.device
        # The model's own cache would drop what leaves a sliding window, which a shorter branch still sees.
        cache = Cache(layers=[_GrowingLayer(*layer, spare=0) for layer in past]) if past else DynamicCache()
        output = self._model(
            input_ids=torch.tensor([ids], device=device),
            position_ids=torch.tensor([positions], device=device),
            attention_mask=mask,
            past_key_values=cache,
            logits_to_keep=torch.tensor(keep, device=device),
            use_cache=True,
        )
        return output.logits[0], [(layer.keys, layer.values) for layer in output.past_key_values.layers]


class _GrowingLayer(DynamicLayer):
    """A cache layer that grows in place. transformers' own copies all it holds for every new token."""

    def __init__(self, keys: torch.Tensor, values: torch.Tensor, spare: float = 0.25) -> None:
        super().__init__()
        self.lazy_initialization(keys, values)
        self.keys, self.values = keys, values
        self._spare = spare
        # Empty at first, so the tensors given, which may be shared, are never written to.
        self._stores: list[torch.Tensor] = []

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> Any:
        start, end = self.keys.size(2), self.keys.size(2) + keys.size(2)
        if not self._stores or end > self._stores[0].size(2):
            room = (0, 0, 0, int(end * (1 + self._spare)) - start)
            self._stores = [torch.nn.functional.pad(held, room) for held in (self.keys, self.values)]
        for store, new in zip(self._stores, (keys, values), strict=True):
            store[:, :, start:end] = new
        self.keys, self.values = (store[:, :, :end] for store in self._stores)
        return self.keys, self.values

    def batch_select_indices(self, indices: torch.Tensor) -> None:
        super().batch_select_indices(indices)
        self._stores = []


def _stacked(rows: list[_Row]) -> tuple[torch.Tensor, Layers, torch.Tensor]:
    """Join rows into one batch, padded on the right with tokens that nothing sees."""
    pad = torch.nn.functional.pad
    lacking = [max(one.visible.size(1) for one in rows) - row.visible.size(1) for row in rows]

    def joined(parts: Sequence[torch.Tensor]) -> torch.Tensor:
        return torch.cat([pad(part, (0, 0, 0, gap)) for part, gap in zip(parts, lacking, strict=True)])

    layers = []
    for layer in zip(*(row.layers for row in rows), strict=True):
        keys, values = zip(*layer, strict=True)
        layers.append((joined(keys), joined(values)))
    visible = torch.cat([pad(row.visible, (0, gap)) for row, gap in zip(rows, lacking, strict=True)])
    return torch.cat([row.logits for row in rows]), layers, visible


def obstacle(model: Any) -> str | None:
    """Return why `Branches` would change this model's results, or None if it would not."""
    prompts, reply = [[5, 6, 7, 8, 9], [5, 6, 20, 21, 22]], 10

    def both_ways() -> list[torch.Tensor]:
        steps = []

        def choose(live: list[int], logits: torch.Tensor) -> list[int | None]:
            steps.append(logits)
            return [reply if len(steps) == 1 else None] * len(live)

        Branches(model).write([prompts], choose)
        apart = model(input_ids=torch.tensor([[*ids, reply] for ids in prompts], device=model.device)).logits
        # Rare tokens' log-probabilities are too noisy in half precision to tell anything.
        likely = apart[:, -2:].topk(8).indices
        ways = torch.stack(steps, dim=1), apart[:, -2:]
        return [logits.float().log_softmax(-1).gather(-1, likely) for logits in ways]

    return tree.obstacle(model, both_ways)
