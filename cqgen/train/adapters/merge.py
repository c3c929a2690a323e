"""Fold an adapter into its base, for tools that take only a plain model folder."""

import copy
import tempfile
from pathlib import Path
from typing import Any

from cqgen.errors import InputError
from cqgen.models.local import runtime
from cqgen.models.local.adapters import trial_logits
from cqgen.models.local.architecture import auto_class
from cqgen.models.local.chat import Chat
from cqgen.models.spec import ModelSpec
from cqgen.models.training import TRAINING, training_of
from cqgen.store.storage import read_json, write_json
from cqgen.train.adapters.provenance import read_training

_LEAST_KEPT = 0.95


def base_of(adapter: Path) -> dict[str, str | None]:
    """Return the settings of the model that an adapter was trained on."""
    runtime.adapter_digest(adapter)
    if base := read_training(adapter).get("base"):
        return {"name": base["model"], "revision": None if Path(base["model"]).is_dir() else base["revision"]}
    if name := read_json(adapter / "adapter_config.json").get("base_model_name_or_path"):
        return {"name": name}
    raise InputError(f"{adapter} does not name its base model. Give it with --model.")


def merge(spec: ModelSpec, out: Path) -> float:
    """Write the merged model. Returns the most that merging moved a probability, on a fixed prompt."""
    if not spec.adapter:
        raise InputError("there is no adapter to merge. Name one.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty. Choose a new --out.")
    runtime.identity(spec)
    from cqgen.train.adapters.attach import with_saved_adapter

    chat = Chat(spec)
    base = runtime.load_weights(auto_class(spec), spec).to(runtime.device())
    model = with_saved_adapter(base, spec, chat, trainable=False)
    ends = base.get_input_embeddings(), base.get_output_embeddings()
    if base.config.tie_word_embeddings and any(hasattr(end, "base_layer") for end in ends):
        raise InputError(
            f"{spec.adapter} adapts embeddings that {spec.target} ties to its output, so merging would "
            "change both. Use it unmerged, with --adapter."
        )
    kept, dtype = _share_kept(model), runtime.dtype_name(spec)
    erasing = [name for name, share in kept.items() if share < _LEAST_KEPT]
    if dtype in erasing:
        raise InputError(
            f"merging in {dtype} would round away {1 - kept[dtype]:.0%} of the adapter's update. "
            "Merge with --dtype float32, or use it unmerged, with --adapter."
        )
    before = trial_logits(model, chat)[-1].softmax(-1)
    merged = model.merge_and_unload(safe_merge=True)
    drift = float((trial_logits(merged, chat)[-1].softmax(-1) - before).abs().max())
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}.") as scratch:
        partial = Path(scratch) / "model"
        merged.save_pretrained(partial)
        chat.tokenizer.save_pretrained(partial)
        if training := training_of(spec):
            write_json(partial / TRAINING, training)
        write_json(partial / runtime.MERGE, {"erased_in": sorted({*erasing, *runtime.erasing_dtypes(spec)})})
        partial.replace(out)
    return drift


def _share_kept(model: Any) -> dict[str, float]:
    """Return, for each half precision, the share of the adapter's update that survives rounding."""
    import torch
    from peft.tuners.tuners_utils import BaseTunerLayer

    kept, whole = {"bfloat16": 0.0, "float16": 0.0}, 0.0
    with torch.no_grad():
        for layer in model.modules():
            if not isinstance(layer, BaseTunerLayer):
                continue
            # One layer at a time, since the whole model may not fit in float32.
            exact = copy.deepcopy(layer).float()
            before = exact.get_base_layer().weight.clone()
            exact.merge()
            update = exact.get_base_layer().weight - before
            whole += float(update.square().sum())
            for name in kept:
                dtype = getattr(torch, name)
                rounded = before.to(dtype).float()
                kept[name] += float((((rounded + update).to(dtype).float() - rounded) * update).sum())
    return {name: part / whole if whole else 1.0 for name, part in kept.items()}
