"""A natural-language-inference classifier behind the `score` verb. It serves as a fast checker on a CPU."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch

from cqgen.errors import InputError
from cqgen.models.interface import Reply, Request, Scores, Scoring
from cqgen.models.local import runtime


class EntailmentBackend(runtime.LazyBackend):
    """The prefix is the premise, each question a hypothesis, and each label one of the model's classes."""

    def generate(self, requests: Sequence[Request]) -> Iterator[Reply]:
        raise InputError(f"{self._spec.name} writes no text; an nli: model can only be a checker.")

    def score(self, requests: Sequence[Scoring]) -> Iterator[Scores]:
        tokenizer = self._tokenizer
        limit = min(tokenizer.model_max_length, self._model.config.max_position_embeddings)
        rows = []
        for scoring in requests:
            for question in scoring.questions:
                encoded = tokenizer(scoring.prefix, question.text, verbose=False)
                if len(encoded["input_ids"]) > limit:
                    yield Scores(question.id, [None] * len(question.labels), "too_long")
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
            for (question, encoded), row in zip(batch, logprobs.tolist(), strict=True):
                chosen = [row[self._class(label)] for label in question.labels]
                yield Scores(question.id, chosen, prompt_tokens=len(encoded["input_ids"]))

    def _class(self, label: str) -> int:
        classes = {name.lower(): index for index, name in self._model.config.id2label.items()}
        if label not in classes:
            raise InputError(f"{self._spec.target} has no class {label!r}, only {', '.join(classes)}.")
        return int(classes[label])

    @cached_property
    def _tokenizer(self) -> Any:
        return runtime.load_tokenizer(self._spec)

    @cached_property
    def _model(self) -> Any:
        from transformers import AutoModelForSequenceClassification

        return (
            runtime.load_weights(AutoModelForSequenceClassification, self._spec).to(runtime.device()).eval()
        )
