"""A vLLM engine in this process."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from more_itertools import chunked

from cqgen.errors import CqgenError, InputError
from cqgen.models.interface import Reply, Request, Scores, Scoring, user
from cqgen.models.local import runtime
from cqgen.models.local.adapters import check_adapter
from cqgen.models.local.architecture import adapts_text_model_alone, load_config
from cqgen.models.local.chat import Chat
from cqgen.models.private.vllm import engine_dead_error, shut_down
from cqgen.models.spec import ModelSpec

STRUCTURED_OUTPUTS = {"backend": "xgrammar", "disable_any_whitespace": True}
"""With free whitespace, a small model can spend its whole budget on blanks."""

_LORA_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)
_CHUNK = 512
"""Requests handed over at once: enough to fill a GPU, and all that an interruption can lose."""


def quiet_variables() -> dict[str, str]:
    """Return the environment variables that turn vLLM's usage statistics off, and its log down."""
    level = os.environ.get("VLLM_LOGGING_LEVEL", "WARNING")
    return {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "VLLM_LOGGING_LEVEL": level}


def require_vllm() -> None:
    if not find_spec("vllm"):
        raise InputError('vLLM is not installed. In cqgen\'s folder, on a GPU machine: pip install ".[vllm]"')


def max_lora_rank(adapter: Path) -> int:
    """Return the smallest of the ranks that vLLM accepts which holds this adapter."""
    config = json.loads((adapter / "adapter_config.json").read_bytes())
    if "r" not in config:
        raise InputError(f"{adapter} is no LoRA adapter, the only kind that vLLM takes. Use hf:.")
    rank = max([config["r"], *(config.get("rank_pattern") or {}).values()])
    if rank > _LORA_RANKS[-1]:
        raise InputError(f"{adapter} has rank {rank}, and vLLM takes at most {_LORA_RANKS[-1]}. Use hf:.")
    return next(allowed for allowed in _LORA_RANKS if allowed >= rank)


def check_adapter_for_vllm(spec: ModelSpec) -> None:
    """Refuse an adapter that does not fit the model, or whose weights vLLM would pass over in silence."""
    check_adapter(spec)
    if adapts_text_model_alone(spec, load_config(spec)):
        raise InputError(
            f"the adapter {spec.adapter} was trained on the language model of {spec.target} without its "
            "vision tower, so vLLM finds no layer for its weights. Use hf:, or train it again."
        )


class VllmBackend(runtime.LazyBackend):
    def __init__(self, spec: ModelSpec, folder: Path | None = None) -> None:
        super().__init__(spec, folder)
        require_vllm()
        os.environ.update(quiet_variables())
        # A forked engine would inherit this process's CUDA state and threads.
        os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")

    def identity(self) -> dict[str, Any]:
        placement = {"gpu_memory_utilization", "tensor_parallel_size", "max_model_len", "max_num_seqs"}
        engine = {key: value for key, value in self._spec.engine.items() if key not in placement}
        return super().identity() | {"engine": engine}

    def close(self) -> None:
        if "_model" in vars(self):
            shut_down(self._model)
        super().close()

    def generate(self, requests: Sequence[Request]) -> Iterator[Reply]:
        from vllm import SamplingParams
        from vllm.sampling_params import StructuredOutputsParams

        for chunk in chunked(requests, _CHUNK):
            if self.halted:
                return
            prompts = [self._chat.prompt_ids(request.messages) for request in chunk]
            sampling = [
                SamplingParams(
                    max_tokens=request.max_tokens,
                    temperature=request.temperature,
                    top_p=request.top_p,
                    seed=request.seed,
                    stop_token_ids=[self._chat.end_of_turn],
                    structured_outputs=StructuredOutputsParams(json=request.schema)
                    if request.schema
                    else None,
                )
                for request in chunk
            ]
            for request, prompt, output in zip(chunk, prompts, self._run(prompts, sampling), strict=True):
                if output is None:
                    yield Reply(request.id, "", "too_long")
                    continue
                stopped = output.finish_reason == "stop"
                yield Reply(
                    request.id,
                    self._chat.decode(list(output.token_ids[:-1] if stopped else output.token_ids)),
                    "stop" if stopped else "length",
                    prompt_tokens=len(prompt),
                    completion_tokens=len(output.token_ids),
                )

    def score(self, requests: Sequence[Scoring]) -> Iterator[Scores]:
        asked = [(scoring, question) for scoring in requests for question in scoring.questions]
        for chunk in chunked(asked, _CHUNK):
            if self.halted:
                return
            prompts = [self._chat.scoring_ids(s.prefix + question.text, s.raw) for s, question in chunk]
            labels = [[self._chat.label_id(label) for label in question.labels] for _, question in chunk]
            outputs = self._run(prompts, [_one_token(ids) for ids in labels])
            for (_, question), prompt, ids, output in zip(chunk, prompts, labels, outputs, strict=True):
                if output is None:
                    yield question.unscored("too_long")
                else:
                    logprobs = [output.logprobs[0][token].logprob for token in ids]
                    if any(map(math.isnan, logprobs)):
                        raise runtime.nan_logits(self._spec.target)
                    yield Scores(question.id, logprobs, prompt_tokens=len(prompt))

    def _run(self, prompts: list[list[int]], sampling: list[Any]) -> list[Any]:
        """Each prompt's output; None where it does not fit the context."""
        context = self._model.model_config.max_model_len
        usable = [n for n, prompt in enumerate(prompts) if len(prompt) + sampling[n].max_tokens <= context]
        try:
            results = self._model.generate(
                [{"prompt_token_ids": prompts[n]} for n in usable],
                [sampling[n] for n in usable],
                lora_request=self._lora,
                use_tqdm=False,
            )
        except engine_dead_error() as error:
            raise CqgenError(
                "vLLM's engine died, for the cause logged above. Finished rows are saved."
            ) from error
        outputs = {n: result.outputs[0] for n, result in zip(usable, results, strict=True)}
        if ended := {output.finish_reason for output in outputs.values()} - {"stop", "length"}:
            raise CqgenError(f"vLLM ended a request as {ended.pop()}. Repeat the command to ask again.")
        return [outputs.get(n) for n in range(len(prompts))]

    @cached_property
    def _chat(self) -> Chat:
        return Chat(self._spec)

    @cached_property
    def _lora(self) -> Any:
        if not self._spec.adapter:
            return None
        from vllm.lora.request import LoRARequest

        # vLLM keeps weights by id, so the id comes from the adapter's content.
        content = runtime.adapter_digest(self._spec.adapter)
        return LoRARequest(content[:12], 1 + int(content[:7], 16), str(self._spec.adapter.resolve()))

    @cached_property
    def _model(self) -> Any:
        from vllm import LLM

        spec = self._spec
        arguments = {
            "dtype": runtime.dtype_name(spec),
            "enable_prefix_caching": True,
            "generation_config": "vllm",
            # A vision tower would take memory, and packages for images.
            "language_model_only": True,
            "load_format": "safetensors",
            "max_logprobs": 32,
            "structured_outputs_config": dict(STRUCTURED_OUTPUTS),
            **runtime.hub_arguments(spec),
        }
        if spec.adapter:
            check_adapter_for_vllm(spec)
            arguments |= {"enable_lora": True, "max_lora_rank": max_lora_rank(spec.adapter)}
        try:
            engine = LLM(spec.target, **arguments | spec.engine)
        except (RuntimeError, TypeError, ValueError) as error:
            raise CqgenError(
                f"vLLM could not start {spec.target}: {runtime.first_line(error)} If memory ran out, lower "
                "engine.max_model_len or raise engine.tensor_parallel_size in the model's settings."
            ) from error
        try:
            if spec.adapter:
                self._try_adapter(engine)
        except BaseException:
            shut_down(engine)
            raise
        return engine

    def _try_adapter(self, engine: Any) -> None:
        """Refuse an adapter that changes nothing. vLLM names modules its own way, so that can happen."""
        prompt = {"prompt_token_ids": self._chat.prompt_ids(user("Hello"))}
        tokens = list(dict.fromkeys(prompt["prompt_token_ids"]))[:8]
        seen = []
        for lora in (None, self._lora):
            engine.reset_prefix_cache()
            try:
                result = engine.generate([prompt], _one_token(tokens), lora_request=lora, use_tqdm=False)[0]
            except Exception as error:  # The engine's own process sends back errors of any type.
                raise InputError(
                    f"vLLM cannot apply {self._spec.adapter}: {runtime.first_line(error)} Use hf:."
                ) from error
            seen.append([result.outputs[0].logprobs[0][token].logprob for token in tokens])
        if seen[0] == seen[1]:
            raise runtime.inert_adapter(self._spec)


def _one_token(labels: list[int]) -> Any:
    """Ask for these labels' log-probabilities. `prompt_logprobs` skips the cache; top-k misses labels."""
    from vllm import SamplingParams

    return SamplingParams(max_tokens=1, temperature=0, logprobs=len(labels), logprob_token_ids=labels)
