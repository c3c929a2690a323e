"""A natural-language-inference classifier behind the `score` verb. The reader judges passages with it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch

from cqgen.errors import InputError
from cqgen.models.interface import Reply, Request, Scores, Scoring
from cqgen.models.local import runtime
from cqgen.models.local.adapters import check_adapter
from cqgen.models.local.kernels import cpu_linear
from cqgen.models.private.deberta import skip_unread
from cqgen.models.spec import ModelSpec


class EntailmentBackend(runtime.LazyBackend):
    """The prefix is the premise, each question a hypothesis, and each label one of the model's classes."""

    def generate(self, requests: Sequence[Request]) -> Iterator[Reply]:
        raise InputError(f"{self._spec.name} writes no text; name a chat model for this role.")

    def score(self, requests: Sequence[Scoring]) -> Iterator[Scores]:
        tokenizer = self._tokenizer
        limit = pair_limit(tokenizer, self._model.config)
        classes = class_numbers(self._model.config, self._spec)
        rows = []
        for scoring in requests:
            for question in scoring.questions:
                encoded = tokenizer(scoring.prefix, question.text, verbose=False)
                if len(encoded["input_ids"]) > limit:
                    yield question.unscored("too_long")
                else:
                    rows.append((question, encoded))
        rows.sort(key=lambda row: len(row[1]["input_ids"]))
        for start in range(0, len(rows), self._spec.batch_size):
            if self.halted:
                return
            batch = rows[start : start + self._spec.batch_size]
            inputs = tokenizer.pad([encoded for _, encoded in batch], return_tensors="pt")
            with torch.inference_mode():
                logprobs = self._model(**inputs.to(self._model.device)).logits.float().log_softmax(-1)
            if logprobs.isnan().any():
                raise runtime.nan_logits(self._spec.target)
            for (question, encoded), row in zip(batch, logprobs.tolist(), strict=True):
                chosen = [row[classes[label]] for label in question.labels]
                yield Scores(question.id, chosen, prompt_tokens=len(encoded["input_ids"]))

    @cached_property
    def _tokenizer(self) -> Any:
        return runtime.load_tokenizer(self._spec)

    @cached_property
    def _model(self) -> Any:
        model = load_classifier(self._spec)
        if self._spec.adapter:
            from peft import PeftModel

            check_adapter(self._spec)
            model = PeftModel.from_pretrained(model, str(self._spec.adapter))
            # Merging is faster, but half precision would round a small update away.
            if model.dtype == torch.float32 and model.active_peft_config.peft_type == "LORA":
                model = model.merge_and_unload()
        cpu_linear.install(model.to(runtime.device()))
        return model.eval()


def load_classifier(spec: ModelSpec) -> Any:
    """Load the base model on the CPU, with no adapter."""
    from transformers import AutoModelForSequenceClassification

    model = runtime.load_weights(AutoModelForSequenceClassification, spec)
    skip_unread(model)
    return model


def pair_limit(tokenizer: Any, config: Any) -> int:
    """Return the most tokens that a premise and its hypothesis may have together."""
    return int(min(tokenizer.model_max_length, config.max_position_embeddings))


def class_numbers(config: Any, spec: ModelSpec) -> dict[str, int]:
    """Return the place of each NLI class among the model's outputs. Raises InputError if one is missing."""
    classes = {name.lower(): int(number) for number, name in config.id2label.items()}
    if missing := {"entailment", "neutral", "contradiction"} - classes.keys():
        raise InputError(
            f"{spec.target} has no class {min(missing)!r}, only {', '.join(classes)}. "
            "Name a model that was trained on three-way NLI."
        )
    return classes
