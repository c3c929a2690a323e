"""Training rows that each hold a story and all its questions, as a prefix tree."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from cqgen.models.local.tree import Tree, ancestry, attention_mask
from cqgen.models.local.tree import obstacle as tree_obstacle

Batch = dict[str, torch.Tensor]


class Pair(NamedTuple):
    """Token ids. Only the reply is scored."""

    prompt: list[int]
    reply: list[int]


def tree_of(pairs: Sequence[Pair]) -> Tree:
    # The last token is a target only: nothing is predicted from it.
    return Tree([(pair.prompt + pair.reply)[:-1] for pair in pairs])


def collate(groups: Sequence[Sequence[Pair]], packed: bool) -> Batch:
    """Make a batch, with a row a group if `packed`, else a row a pair. `labels` is all reply tokens."""
    groups = groups if packed else [[pair] for group in groups for pair in group]
    trees = [tree_of(group) for group in groups]
    width = max(len(tree.tokens) for tree in trees)
    sources = [
        row * width + place
        for row, (group, tree) in enumerate(zip(groups, trees, strict=True))
        for pair, path in zip(group, tree.paths, strict=True)
        for place in path[len(pair.prompt) - 1 :]
    ]
    # Padding lies to the right of all else, so no real token sees it and its id does not matter.
    batch = {"input_ids": [tree.tokens + [0] * (width - len(tree.tokens)) for tree in trees]}
    if packed:
        batch["position_ids"] = [tree.depths + [0] * (width - len(tree.depths)) for tree in trees]
        batch["ends"] = [tree.ends + list(range(len(tree.ends) + 1, width + 1)) for tree in trees]
    labels = [token for group in groups for pair in group for token in pair.reply]
    flat = {"sources": sources, "labels": labels}
    return {name: torch.tensor(ids, dtype=torch.long) for name, ids in (batch | flat).items()}


def reply_logprobs(
    model: Any, bare: Any, batch: Batch, temperature: float = 1.0, entropy: bool = False
) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Return each label's log-probability, and if asked the entropy. `bare` is `model` without DDP."""
    batch = {name: tensor.to(bare.device) for name, tensor in batch.items()}
    if "ends" in batch:
        mask = attention_mask(bare, ancestry(batch["ends"]))
        layout = {"position_ids": batch["position_ids"], "attention_mask": mask}
    else:
        layout = {"attention_mask": torch.ones_like(batch["input_ids"])}
    places, which = batch["sources"].unique(return_inverse=True)

    # Unlike `logits_to_keep`, a hook keeps different places in each row, and works on every architecture.
    def only_at_places(_: Any, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor]:
        return (inputs[0].flatten(0, 1)[places][None],)

    with bare.get_output_embeddings().register_forward_pre_hook(only_at_places):
        logits = model(input_ids=batch["input_ids"], use_cache=False, **layout).logits[0].float()
    logprobs = (logits if temperature == 1 else logits / temperature).log_softmax(-1)
    del logits
    return logprobs[which, batch["labels"]], _entropies(logprobs.detach())[which] if entropy else None


def _entropies(logprobs: torch.Tensor) -> torch.Tensor:
    """Compute entropies a few places at a time, since each temporary is as large as its logits."""
    return torch.cat([torch.special.entr(part.exp()).sum(-1) for part in logprobs.split(256)])


def obstacle(model: Any) -> str | None:
    """Return why packing would change this model's results, or None if it would not."""
    pairs = [[Pair([5, 6, 7, 8, 9], [10, 11, 12, 13]), Pair([5, 6, 20], [21, 22])]]
    return tree_obstacle(
        model, lambda: [reply_logprobs(model, model, collate(pairs, packed))[0] for packed in (True, False)]
    )
