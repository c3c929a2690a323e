"""What the in-process backends and the trainers share: the device, and the identity of weights."""

import gc
import logging
import os
from contextlib import closing
from pathlib import Path
from typing import Any

from cqgen.errors import CqgenError, InputError
from cqgen.models.cache import Cache
from cqgen.models.interface import Backend
from cqgen.models.local import cpu
from cqgen.models.spec import ModelSpec
from cqgen.store.hashing import digest, file_digest
from cqgen.store.storage import read_json

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# PEFT imports bitsandbytes, which on some CPUs then asks for a package that no run needs.
logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)

MERGE = "merge.json"
_MODEL_FILES = (".json", ".safetensors", ".jinja", ".model", ".txt", ".py")


def device() -> str:
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def dtype_name(spec: ModelSpec) -> str:
    """Return the dtype to load in. `auto` is float32 off CUDA: most CPUs run bfloat16 100 times slower."""
    import torch

    erasing = erasing_dtypes(spec)
    if spec.dtype in erasing:
        raise InputError(f"{spec.dtype} rounds away the update merged into {spec.target}. Use dtype float32.")
    if spec.dtype != "auto":
        return spec.dtype
    if device() != "cuda":
        return "float32"
    half = "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    return "float32" if half in erasing else half


def bfloat16_is_faster(spec: ModelSpec) -> bool:
    """Whether `dtype` is left open, on a CPU with bfloat16 instructions. They are over twice as fast.

    It is for work that rounding does no harm to, such as sampling. Scores stay in float32.
    """
    import torch

    if spec.dtype != "auto" or device() != "cpu" or "bfloat16" in erasing_dtypes(spec):
        return False
    return bool(torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx512_bf16"))


def erasing_dtypes(spec: ModelSpec) -> list[str]:
    """Return the dtypes that would round away the update that `cqgen train merge` put into a folder."""
    path = Path(spec.target) / MERGE
    return list(read_json(path).get("erased_in", ())) if path.is_file() else []


def free_memory() -> None:
    import torch

    gc.collect()
    cpu.return_freed_memory()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()


def hub_arguments(spec: ModelSpec) -> dict[str, Any]:
    return {"revision": spec.revision, "trust_remote_code": spec.trust_remote_code}


def load_tokenizer(spec: ModelSpec) -> Any:
    from transformers import AutoTokenizer

    try:
        # Beside vLLM, Mistral's models would get mistral-common's tokenizer, which has no chat template.
        return AutoTokenizer.from_pretrained(spec.target, mistral_format=False, **hub_arguments(spec))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the tokenizer of {spec.target}: {first_line(error)}") from error


def load_weights(loader: Any, spec: ModelSpec, **options: Any) -> Any:
    """Load through an auto class with its `options`, from safetensors alone: a pickle can run code."""
    import torch
    from safetensors import SafetensorError
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    if device() == "cpu":
        # What another model's batches left free is in pieces that weights fit badly.
        cpu.return_freed_memory()
        cpu.keep_freed_memory()
    options |= {"dtype": getattr(torch, dtype_name(spec)), **hub_arguments(spec)}
    try:
        model, report = loader.from_pretrained(
            spec.target, use_safetensors=True, output_loading_info=True, **options
        )
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"cannot load {spec.target}: {first_line(error)}") from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{spec.target} has no weights for {missing[0]}, which would be random. "
            "Is it the right kind of model for this role?"
        )
    return model


def identity(spec: ModelSpec) -> dict[str, Any]:
    """Return what identifies a model's exact weights, without loading them."""
    return {
        "backend": spec.backend,
        "model": spec.target,
        "revision": revision(spec),
        "adapter": adapter_digest(spec.adapter) if spec.adapter else None,
        "dtype": dtype_name(spec),
        "chat_template_kwargs": spec.chat_template_kwargs,
    }


def revision(spec: ModelSpec) -> str:
    """Return a hub model's commit, or a hash of a folder's files. Raises InputError if it is neither."""
    folder = Path(spec.target)
    if folder.is_dir():
        if (folder / "adapter_config.json").exists() and not (folder / "config.json").exists():
            raise InputError(f"{folder} is an adapter. Give it to --adapter, and its base model to --model.")
        if not (folder / "config.json").exists():
            raise InputError(f"{folder} is not a model folder: it has no config.json.")
        return digest({f.name: _remembered_digest(f) for f in folder.iterdir() if f.suffix in _MODEL_FILES})
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(spec.target, "config.json", revision=spec.revision)).parent.name
    except Exception as error:  # The hub raises its HTTP client's errors as well as its own.
        raise InputError(
            f"{spec.target} is no folder, and the Hugging Face hub did not serve it ({first_line(error)}). "
            "Check the name; for a gated model, run `hf auth login`."
        ) from error


def adapter_digest(folder: Path) -> str:
    """Return a hash of an adapter's files. Raises InputError if the folder holds no adapter."""
    files = [folder / "adapter_config.json", folder / "adapter_model.safetensors"]
    if missing := [file.name for file in files if not file.is_file()]:
        hint = f" Did you mean {folder / 'adapter'}?" if (folder / "adapter").is_dir() else ""
        raise InputError(f"{folder} is not a PEFT adapter: it has no {missing[0]}.{hint}")
    return digest([file_digest(file) for file in files])


def inert_adapter(spec: ModelSpec) -> InputError:
    """Return the error for an adapter that changes nothing."""
    return InputError(
        f"the adapter {spec.adapter} leaves {spec.target}'s log-probabilities unchanged, so its scores would "
        "be the base model's. It is untrained, or was trained on another model."
    )


def nan_logits(name: str) -> CqgenError:
    return CqgenError(f"{name} gave NaN logits. Set its dtype to float32 or bfloat16.")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__


def _remembered_digest(file: Path) -> str:
    """Return a file's hash, from the cache if the file is unchanged: weights take long to hash."""
    stat = file.stat()
    key = "file-" + digest(str(file.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    with closing(Cache()) as cache:
        if not (known := cache.get(key)):
            cache.put(key, known := file_digest(file))
        return str(known)


class LazyBackend(Backend):
    """A backend whose weights are the cached property `_model`: loaded on first use, dropped on closing."""

    def identity(self) -> dict[str, Any]:
        return identity(self._spec)

    def close(self) -> None:
        if self.__dict__.pop("_model", None) is not None:
            free_memory()
