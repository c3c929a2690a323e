"""How a user names a model."""

import re
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from cqgen.models.backends import BACKENDS, Capability
from cqgen.settings import Free, Settings

READER = "builtin:reader"
READER_BASE = "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli"
READER_ADAPTER = Path(__file__).with_name("builtin_reader")
FINDER = "hf:sentence-transformers/all-mpnet-base-v2"
OPENAI_URL = "https://api.openai.com/v1"
_NO_THINKING = {"enable_thinking": False}
_SECRET_FIELDS = {"api_key", "hf_token", "authorization"}
_OWN_FIELDS = {"model", "messages", "n", "stream", "seed"}


class ModelSpec(Settings):
    """In a config, either the `MODEL` string alone or a mapping with `name` and any other key."""

    name: str
    """The `MODEL` string, which names [the backend and the model](models.md)."""
    adapter: Annotated[Path | None, Free()] = None
    """A PEFT adapter folder to put on the model.
    In process only. On resume, its content must be the same."""
    thinking_tokens: int = Field(0, ge=0)
    """Added to every reply's token limit, for models that think before they answer."""
    token_budget: Annotated[int | None, Free()] = Field(None, ge=1)
    """The run [stops](models.md#token-budget) once it has paid for this many of the model's tokens."""

    revision: str | None = None
    """A hub revision. For a server, any label, under which runs [share replies](models.md#cache)."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """In process: `auto` is half precision on CUDA, unless that would erase a merged update, else float32.
    On a CPU with bfloat16 instructions, it lets the turn writer and a reader's training use them."""
    trust_remote_code: bool = False
    """In process: run the model's own Python. Weights load from safetensors only."""
    chat_template_kwargs: dict[str, Any] = Field(default_factory=lambda: dict(_NO_THINKING))
    """In process: passed to the chat template. A server applies its own, so use `extra_body` there."""
    batch_size: Annotated[int, Free()] = Field(16, ge=1)
    """`hf:` and `nli:`: the most prompts that are computed together."""
    engine: Annotated[dict[str, Any], Free()] = Field(default_factory=dict)
    """`vllm:`: arguments of `vllm.LLM`. On resume, only `gpu_memory_utilization`, `tensor_parallel_size`,
    `max_model_len` and `max_num_seqs` may change."""

    concurrency: Annotated[int, Free()] = Field(8, ge=1)
    """Requests in flight to a server.
    A writer and a checker with the same URL and `concurrency` share it."""
    timeout: Annotated[float, Free()] = Field(300, gt=0)
    """Seconds that a server may stay silent."""
    retries: Annotated[int, Free()] = Field(6, ge=0)
    """Further tries of a failed request. Unless it is 0, a rate limit is waited on for at least 120 s."""
    api_key_env: Annotated[str | None, Free()] = Field(None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    """The environment variable that holds a server's key."""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """`openai:` and `batch:`: more fields of every request, such as `reasoning_effort`. Null removes one."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_string(cls, data: Any) -> Any:
        data = {"name": data} if isinstance(data, str) else data
        if isinstance(data, Mapping) and data.get("name") == READER and not data.get("adapter"):
            return {**data, "adapter": READER_ADAPTER}
        return data

    @model_validator(mode="after")
    def _name_is_sound(self) -> Self:
        prefix = re.match(r"([a-z]{2,}):", self.name)
        if prefix and not self.named_backend:
            known = ", ".join(f"{name}:" for name in BACKENDS)
            raise ValueError(f"unknown backend {prefix[0]!r}; use one of {known} or {READER}")
        if not self.target:
            raise ValueError("the model has no name; write, for example, hf:NAME or openai:NAME@URL")
        if self.can("call_server"):
            url = urlsplit(self.url)
            if url.username or url.password or url.query or url.fragment:
                raise ValueError("the URL may not carry a key; name a variable in api_key_env")
            if (
                re.search(r"@(localhost|[\w.-]+:\d+|[\w.-]+/)", self.target)
                or not url.hostname
                or url.port == 0
            ):
                raise ValueError("write the server as openai:NAME@http://HOST:PORT/v1")
        if self.adapter and not self.can("load_weights"):
            raise ValueError("an adapter needs a model in this process; for a server, use its adapter's name")
        return self

    @model_validator(mode="after")
    def _settings_apply(self) -> Self:
        if secret := _SECRET_FIELDS & {key.lower() for key in (*self.engine, *self.extra_body)}:
            raise ValueError(f"{min(secret)} would be written to the manifest; keep keys in the environment")
        if own := [key for key, value in self.extra_body.items() if key in _OWN_FIELDS and value is not None]:
            raise ValueError(f"extra_body may not set {own[0]}, which cqgen sets for each request")
        if self.extra_body and self.can("load_weights"):
            raise ValueError("extra_body is for openai: and batch: models")
        if self.chat_template_kwargs not in (_NO_THINKING, {}) and not self.can("load_weights"):
            raise ValueError("a server applies its own template; use extra_body.chat_template_kwargs")
        return self

    def can(self, capability: Capability) -> bool:
        """Say whether the model's backend has a capability. `cqgen/models/backends.py` lists them."""
        candidates = [self.named_backend] if self.named_backend else ["hf", "vllm"]
        answers = {name: capability in BACKENDS[name][1] for name in candidates}
        # Choosing for a bare name imports torch, so that is done only if it changes the answer.
        return any(answers.values()) and (all(answers.values()) or answers[self.backend])

    @property
    def named_backend(self) -> str | None:
        """The backend that the name starts with, or None for a bare name."""
        head, colon, _ = self._full_name.partition(":")
        return head if colon and head in BACKENDS else None

    @property
    def backend(self) -> str:
        """The backend that runs it. For a bare name, vLLM if it and a GPU are present, else transformers."""
        if named := self.named_backend:
            return named
        if find_spec("vllm"):
            import torch

            if torch.cuda.is_available():
                return "vllm"
        return "hf"

    @property
    def target(self) -> str:
        """The hub name, folder or served name, without backend or URL."""
        return self._parts()[0]

    @property
    def url(self) -> str:
        return self._parts()[1]

    @property
    def _full_name(self) -> str:
        return f"nli:{READER_BASE}" if self.name == READER else self.name

    def _parts(self) -> tuple[str, str]:
        rest = self._full_name.partition(":")[2] if self.named_backend else self.name
        target, *url = re.split(r"@(?=https?://)", rest, maxsplit=1) if self.can("call_server") else [rest]
        return target.strip(), url[0].rstrip("/") if url else OPENAI_URL


def needs(capability: Capability, complaint: str) -> AfterValidator:
    """Make the mark of a model setting that refuses a model without `capability`. `{}` is its name."""

    def check(model: ModelSpec) -> ModelSpec:
        if not model.can(capability):
            raise ValueError(complaint.format(model.name))
        return model

    return AfterValidator(check)


def model_can(model: Any, capability: Capability) -> bool:
    """Ask `ModelSpec.can` of a model that is not validated yet: a string, a mapping or a `ModelSpec`."""
    name = model.get("name") if isinstance(model, Mapping) else getattr(model, "name", model)
    return isinstance(name, str) and ModelSpec.model_construct(name=name).can(capability)


def sharing_the_gpu(specs: Mapping[str, ModelSpec]) -> dict[str, ModelSpec]:
    """Return the models with a GPU split evenly among their engines, each of which would take most of it."""
    engines = [role for role, spec in specs.items() if spec.can("reserve_gpu")]
    share = {"gpu_memory_utilization": round(0.9 / len(engines), 2)} if len(engines) > 1 else {}
    return {
        role: spec.model_copy(update={"engine": share | spec.engine}) if role in engines else spec
        for role, spec in specs.items()
    }
