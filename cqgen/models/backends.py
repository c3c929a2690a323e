"""The registry of backends, and what each can do. Callers ask `spec.can(...)`, never which backend it is."""

from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from cqgen.models.interface import Backend
    from cqgen.models.spec import ModelSpec

Capability = Literal[
    "write_text",  # It answers `generate`, so it can write, teach and judge.
    "judge_entailment",  # It scores a hypothesis against a premise, as the reader needs.
    "load_weights",  # Its weights are loaded here, so it can take an adapter, be trained and run on Ray.
    "score_exactly",  # It gives every label's log-probability, also after text with no chat template.
    "reserve_gpu",  # It runs in an engine of its own, which takes a fixed share of a GPU.
    "sample_rollouts",  # TRL can sample GRPO's rollouts with it.
    "see_images",  # A message may hold an image.
    "call_server",  # It keeps `concurrency` requests in flight to a URL.
    "answer_later",  # It writes all its requests to files, and the run stops until the replies are there.
    "charge",  # Its tokens have a price.
]
_LOCAL: set[Capability] = {"load_weights", "score_exactly"}
_HOSTED: set[Capability] = {"write_text", "see_images", "charge"}

BACKENDS: dict[str, tuple[str, set[Capability]]] = {
    "hf": ("cqgen.models.local.transformers:TransformersBackend", _LOCAL | {"write_text"}),
    "vllm": (
        "cqgen.models.local.vllm:VllmBackend",
        _LOCAL | {"write_text", "reserve_gpu", "sample_rollouts"},
    ),
    "openai": ("cqgen.models.remote.http:HttpBackend", _HOSTED | {"call_server"}),
    "batch": ("cqgen.models.remote.batch:BatchBackend", _HOSTED | {"answer_later"}),
    "nli": ("cqgen.models.local.entailment:EntailmentBackend", _LOCAL | {"judge_entailment"}),
}
"""By prefix: the class and its capabilities. The class is named as text, so it is imported only if used."""
_ROUTES = {"vllm": "in vLLM", "openai": "through an OpenAI-style API", "batch": "through batch files"}


def route_of(spec: "ModelSpec", identity: Mapping[str, Any]) -> str | None:
    """Say how a run reached its model, for a methods paragraph. `identity` is from the run's manifest."""
    return _ROUTES.get(identity.get("backend") or spec.named_backend or "")


def open_backend(spec: "ModelSpec", folder: Path | None = None) -> "Backend":
    """Make the backend of a model. `folder` is the run's, for a backend that keeps files there."""
    path, _ = BACKENDS[spec.backend]
    return resolve_name(path)(spec, folder)
