"""Fold an adapter into its base, for tools that take only a plain model folder."""

import shutil
import tempfile
from pathlib import Path

from cqgen.errors import InputError
from cqgen.models.local import runtime
from cqgen.models.local.chat import Chat
from cqgen.models.spec import ModelSpec
from cqgen.store.storage import read_json
from cqgen.train.adapters.provenance import TRAINING, read_training


def base_of(adapter: Path) -> dict[str, str | None]:
    """The model settings that an adapter was trained on."""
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
    from transformers import AutoModelForCausalLM

    from cqgen.train.adapters.attach import probe, with_saved_adapter

    chat = Chat(spec)
    base = runtime.load_weights(AutoModelForCausalLM, spec).to(runtime.device())
    model = with_saved_adapter(base, spec, chat, trainable=False)
    ends = base.get_input_embeddings(), base.get_output_embeddings()
    if base.config.tie_word_embeddings and any(hasattr(end, "base_layer") for end in ends):
        raise InputError(
            f"{spec.adapter} adapts embeddings that {spec.target} ties to its output, so merging would "
            "change both. Use it unmerged, with --adapter."
        )
    before = probe(model, chat)
    merged = model.merge_and_unload(safe_merge=True)
    drift = float((probe(merged, chat).exp() - before.exp()).abs().max())
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}.") as scratch:
        partial = Path(scratch) / "model"
        merged.save_pretrained(partial)
        chat.tokenizer.save_pretrained(partial)
        if (spec.adapter / TRAINING).is_file():
            shutil.copy(spec.adapter / TRAINING, partial)
        partial.replace(out)
    return drift
