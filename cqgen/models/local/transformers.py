"""A causal language model in this process, through transformers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch

from cqgen.errors import CqgenError
from cqgen.models.interface import Question, Reply, Request, Scores, Scoring
from cqgen.models.local import runtime
from cqgen.models.local.adapters import check_adapter, load_adapter
from cqgen.models.local.architecture import auto_class
from cqgen.models.local.chat import Chat
from cqgen.models.local.kernels import cpu_attention, cpu_linear
from cqgen.models.local.logits import in_float32
from cqgen.models.local.padded import Padded, rescaled_after
from cqgen.models.local.prefixes import by_story, even_size, in_rows, prompt_text
from cqgen.models.local.sampling import Sampler

if TYPE_CHECKING:
    from cqgen.models.local.branches import Branches

_Row = list[tuple[Request, list[int]]]

_SCORING_BRANCHES = {"cpu": 512, "cuda": 4096}
_WRITING_BRANCHES = 1024
"""The most question tokens in one row. Attention is computed between them all before the mask hides it."""


@contextmanager
def _explaining_out_of_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise CqgenError("the GPU ran out of memory. Lower the model's batch_size and repeat.") from error


class TransformersBackend(runtime.LazyBackend):
    def identity(self) -> dict[str, Any]:
        named = super().identity()
        return named if named["dtype"] == "float32" else named | {"label_logits": "float32"}

    def generate(self, requests: Sequence[Request]) -> Iterator[Reply]:
        batch: list[_Row] = []
        # Rows are padded to the most replies and the longest prompt of their batch, so like goes with like.
        for story in sorted(by_story(requests), key=lambda story: (len(story), len(prompt_text(story[0])))):
            usable = []
            for request in story:
                ids = self._chat.prompt_ids(request.messages)
                if len(ids) + request.max_tokens > self._context:
                    yield Reply(request.id, "", "too_long")
                else:
                    usable.append((request, ids))
            for row in in_rows(usable, even_size(len(usable), self._spec.batch_size), _WRITING_BRANCHES):
                if batch and not self._fits_one_batch([*batch, row]):
                    yield from self._generate(batch)
                    batch = []
                if self.halted:
                    return
                batch.append(row)
        if batch:
            yield from self._generate(batch)

    def score(self, requests: Sequence[Scoring]) -> Iterator[Scores]:
        most = _SCORING_BRANCHES.get(runtime.device(), _SCORING_BRANCHES["cpu"])
        for scoring in requests:
            if self.halted:
                return
            over: list[Question] = []
            for row in in_rows(self._within_context(scoring, over), self._spec.batch_size, most):
                logprobs, computed = self._next_token_logprobs([ids for _, ids in row])
                for (question, _), every, tokens in zip(row, logprobs, computed, strict=True):
                    labels = [self._chat.label_id(label) for label in question.labels]
                    yield Scores(question.id, every[labels].tolist(), prompt_tokens=tokens)
            yield from (question.unscored("too_long") for question in over)

    def close(self) -> None:
        self.__dict__.pop("_engine", None)
        super().close()

    def _within_context(self, scoring: Scoring, over: list[Question]) -> Iterator[tuple[Question, list[int]]]:
        for question in scoring.questions:
            ids = self._chat.scoring_ids(scoring.prefix + question.text, scoring.raw)
            if len(ids) < self._context:
                yield question, ids
            else:
                over.append(question)

    def _fits_one_batch(self, batch: list[_Row]) -> bool:
        return len(batch) * max(map(len, batch)) <= self._spec.batch_size

    @_explaining_out_of_memory()
    @torch.inference_mode()
    def _generate(self, batch: list[_Row]) -> list[Reply]:
        asked = [one for row in batch for one in row]
        stops = self._model.generation_config.eos_token_id
        sampler = Sampler([request for request, _ in asked], stops, self._chat)
        engine = self._engine_for(max(len(ids) + request.max_tokens for request, ids in asked))
        engine.write([[ids for _, ids in row] for row in batch], sampler)
        return [
            Reply(
                request.id,
                self._chat.decode([token for token in tokens if token not in stops]),
                "stop" if tokens[-1] in stops else "length",
                prompt_tokens=len(ids),
                completion_tokens=len(tokens),
            )
            for (request, ids), tokens in zip(asked, sampler.tokens, strict=True)
        ]

    @_explaining_out_of_memory()
    @torch.inference_mode()
    def _next_token_logprobs(self, rows: list[list[int]]) -> tuple[torch.Tensor, list[int]]:
        engine = self._engine_for(max(map(len, rows)))
        with in_float32(self._model):
            logits, computed = engine.next_logits(rows)
        if logits.isnan().any():
            raise runtime.nan_logits(self._spec.target)
        return logits.float().log_softmax(-1).cpu(), computed

    def _engine_for(self, longest: int) -> "Branches | Padded":
        # Past this length the story's cache depends on what follows it, so it cannot be shared.
        rescaled = longest > rescaled_after(self._model.config)
        return Padded(self._model, self._context) if rescaled else self._engine

    @cached_property
    def _engine(self) -> "Branches | Padded":
        # Importing transformers takes seconds, which a finished run need not spend.
        from cqgen.models.local import branches

        if branches.obstacle(self._model):
            return Padded(self._model, self._context)
        return branches.Branches(self._model)

    @cached_property
    def _chat(self) -> Chat:
        return Chat(self._spec)

    @property
    def _context(self) -> int:
        return context_length(self._model.config)

    @cached_property
    def _model(self) -> Any:
        from transformers import GenerationConfig

        if self._spec.adapter:
            check_adapter(self._spec)
        model = runtime.load_weights(auto_class(self._spec), self._spec).to(runtime.device()).eval()
        cpu_attention.install(model)
        own = model.generation_config.eos_token_id
        stops = [self._chat.end_of_turn, *(own if isinstance(own, list) else [] if own is None else [own])]
        # The model's own sampling defaults, a repetition penalty among them, would change greedy replies.
        model.generation_config = GenerationConfig(do_sample=False, eos_token_id=stops, pad_token_id=stops[0])
        model = self._with_adapter(model) if self._spec.adapter else model
        cpu_linear.install(model)
        return model

    @torch.no_grad()
    def _with_adapter(self, base: Any) -> Any:
        model = load_adapter(base, self._spec, self._chat)
        # Merging is faster, but half precision would round a small update away; and where the
        # embeddings are tied, an update merged into the input's would change the output's too.
        ends = base.get_input_embeddings(), base.get_output_embeddings()
        mergeable = base.dtype == torch.float32 and not any(hasattr(end, "base_layer") for end in ends)
        return (
            model.merge_and_unload() if mergeable and model.active_peft_config.peft_type == "LORA" else model
        )


def context_length(config: Any) -> int:
    """Return the most tokens that a model takes, or a huge number if its config names no limit."""
    return getattr(config.get_text_config(), "max_position_embeddings", None) or 10**9
