"""The backends that hold weights. Each is imported when named, so that a run over HTTP loads no torch."""

from cqgen.models.interface import Backend
from cqgen.models.spec import ModelSpec


def in_process_backend(spec: ModelSpec) -> Backend:
    if spec.kind == "vllm":
        from cqgen.models.local.vllm import VllmBackend

        return VllmBackend(spec)
    if spec.kind == "nli":
        from cqgen.models.local.entailment import EntailmentBackend

        return EntailmentBackend(spec)
    from cqgen.models.local.transformers import TransformersBackend

    return TransformersBackend(spec)
