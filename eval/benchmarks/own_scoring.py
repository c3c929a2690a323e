"""Time cqgen's scoring, with its cache and usage log, once the model is loaded: own_scoring.py JOB RESULT."""

import sys
import time
from pathlib import Path

import torch

from cqgen.models import ModelSpec, Question, Scoring, open_model
from cqgen.models.local import runtime
from cqgen.settings import StageSettings
from cqgen.store.runs import open_run
from cqgen.store.storage import read_json, write_json

job, result = read_json(Path(sys.argv[1])), Path(sys.argv[2])
spec = ModelSpec(name=f"hf:{job['model']}")
scorings = [
    Scoring(
        "score",
        story["prefix"],
        tuple(
            Question(f"{s}/{q}", text, tuple(labels)) for q, (text, labels) in enumerate(story["questions"])
        ),
    )
    for s, story in enumerate(job["stories"])
]
tokens = []


def count(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
    """Counted at the model's door, padding and all, and not by cqgen's own books."""
    if isinstance(module, torch.nn.Embedding):
        tokens.append(inputs[0].numel())


with open_run(result.with_suffix(""), "benchmark", StageSettings(), {}) as run:  # noqa: SIM117
    with open_model(spec, run, "model", 0) as model:
        list(model.score([Scoring("warm-up", "Hello. " * 100, (Question("warm-up", "Well?", ("A",)),))]))
        torch.nn.modules.module.register_module_forward_pre_hook(count)
        start = time.perf_counter()
        scores = {one.id: one.logprobs for one in model.score(scorings)}
        seconds = time.perf_counter() - start
found = [scores[question.id] for scoring in scorings for question in scoring.questions]
tolerance = 1e-2 if runtime.dtype_name(spec) == "float32" else 1.0
write_json(result, {"seconds": seconds, "logprobs": found, "tokens": sum(tokens), "tolerance": tolerance})
