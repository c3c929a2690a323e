"""The calls and tokens of a stage.

Evaluation and distillation are run for real in a temporary folder, with every model replaced by `batch:`,
which writes its requests to files where they can be counted.
"""

import io
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from more_itertools import map_reduce

from cqgen.errors import InputError, WaitingForBatch
from cqgen.eval.benchmarks.companion_settings import CompanionSettings
from cqgen.eval.catalogue import COMPANIONS
from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.experiment.forecast import stand_ins
from cqgen.experiment.order import models_of
from cqgen.generate.prepare import prepare
from cqgen.generate.preview import estimate
from cqgen.generate.settings import GenerateSettings
from cqgen.models import ModelSpec
from cqgen.models.local.chat import Chat
from cqgen.models.remote.wire import Body, prompt_in
from cqgen.models.usage import CHARACTERS_A_TOKEN
from cqgen.store.batches import BATCH
from cqgen.store.hashing import rng_for
from cqgen.store.storage import read_rows, write_rows
from cqgen.tasks import TASKS, task_class
from cqgen.train.distill import distill
from cqgen.train.settings import DistillSettings

_TOKENIZED = 400
"""The most prompts of one role that are tokenized. The others are taken to be like those."""


@dataclass(frozen=True)
class Tokens:
    calls: int = 0
    prompt: int = 0
    reply: int = 0
    """If every reply runs to its limit."""

    def times(self, factor: int) -> "Tokens":
        return Tokens(self.calls * factor, self.prompt * factor, self.reply * factor)


@dataclass(frozen=True)
class Calls:
    """What one model is asked in one stage."""

    least: Tokens
    most: Tokens
    """With every repair, further attempt and dispute."""
    longest: int
    """The most tokens in one prompt with its reply."""
    exact_tokens: bool = False
    """Whether every prompt is the real one, counted by the model's own tokenizer."""
    exact_calls: bool = False
    copies: int = 1
    """How many requests at a time have the same prompt, which is then held once."""


def of_generation(settings: GenerateSettings) -> dict[str, Calls]:
    """Count each role's calls. An nli: checker is left out, since its calls depend on what it reads."""
    prepared = prepare(settings)
    least, most = estimate(prepared, 0), estimate(prepared, settings.repairs)
    found = {}
    for role, fullest in most.items():
        ends = (
            Tokens(round(end.calls), round(end.prompt_tokens), round(end.reply_tokens))
            for end in (least[role], fullest)
        )
        copies = settings.candidates if role == "writer" and prepared.settings.method == "turns" else 1
        found[role] = Calls(next(ends), next(ends), round(fullest.longest), copies=copies)
    return found


def of_distillation(settings: DistillSettings) -> dict[str, Calls]:
    """Count the teacher's calls: one an item at least, and `attempts` at most."""
    rehearsed = settings.model_copy(
        update={"teacher": _as_batch("teacher", settings.teacher), "attempts": 1, "ray": None}
    )
    once = _count(settings.teacher, _requests(partial(distill, rehearsed))["teacher"])
    return {"teacher": replace(once, most=once.least.times(settings.attempts))}


def of_evaluation(settings: EvalSettings | CompanionSettings) -> dict[str, Calls]:
    """Count each role's calls. An nli: model is left out, since its calls depend on what it reads."""
    if settings.model and settings.model.can("judge_entailment"):
        return {}
    models = models_of(settings)
    changes: dict[str, Any] = {role: _as_batch(role, spec) for role, spec in models.items()}
    changes |= {"mode": settings.chosen_mode, "ray": None}
    if hasattr(settings, "ask_again"):
        changes["ask_again"] = False
    if getattr(settings, "template", None) == "harness" and settings.chosen_mode == "score":
        # A batch file cannot hold bare text to score, so the same prompts ask for one token.
        changes |= {"mode": "direct", "max_tokens": 1}
    asked = _requests(partial(evaluate, settings.model_copy(update=changes)))
    found = {role: _count(spec, asked[role]) for role, spec in models.items() if role in asked}
    for role in found.keys() - {"model"}:
        found[role] = replace(found[role], exact_calls=False, exact_tokens=False)
    if "arbiter" in models and (votes := found.get("second_judge")):
        found["arbiter"] = replace(votes, least=Tokens())
    return found


def _as_batch(role: str, spec: ModelSpec) -> ModelSpec:
    return ModelSpec(name=f"batch:{role}", thinking_tokens=spec.thinking_tokens, extra_body=spec.extra_body)


def _requests(run: Callable[[Path], object]) -> Mapping[str, list[Body]]:
    """Call `run` and collect each role's requests. One whose reply leads to more gets a stand-in reply."""
    asked: dict[str, Body] = {}
    seen: set[Path] = set()
    # The rehearsal's notes would speak of models and folders that the user never named.
    with TemporaryDirectory(prefix="cqgen-forecast-") as name, redirect_stderr(io.StringIO()):
        folder, answered = Path(name), True
        while answered:
            with suppress(WaitingForBatch):
                run(folder)
            answered = False
            for path in sorted(set((folder / BATCH).glob("*.requests.jsonl")) - seen):
                seen.add(path)
                rows = list(read_rows(path))
                # By id, since one that is left unanswered comes again in the next file.
                asked |= {row["custom_id"]: row["body"] for row in rows}
                if replies := [reply for row in rows if (reply := _stand_in_reply(row["custom_id"]))]:
                    write_rows(path.with_name(path.name.replace("requests", "replies")), replies)
                    answered = True
    return map_reduce(asked.values(), lambda body: body["model"])


def _stand_in_reply(key: str) -> dict[str, Any] | None:
    step = key.rpartition("-")[0]
    if step == "draft":
        criteria = [{"text": text, "dimension": "safety", "excerpt": None} for text in stand_ins.lines(5)]
        text = json.dumps({"criteria": criteria})
    elif step in [one.name for one in (*map(task_class, TASKS), *COMPANIONS.values()) if one.needs_judge]:
        text = "\n".join(f"{number}. {line}" for number, line in enumerate(stand_ins.lines(10), 1))
    else:
        return None
    choice = {"message": {"content": text}, "finish_reason": "stop"}
    return {"custom_id": key, "response": {"status_code": 200, "body": {"choices": [choice]}}}


def _count(spec: ModelSpec, bodies: Sequence[Body]) -> Calls:
    sizes = [len(prompt_in(body)) for body in bodies]
    limits = [body.get("max_completion_tokens") or body.get("max_tokens", 0) for body in bodies]
    tokens, exact = [size / CHARACTERS_A_TOKEN for size in sizes], False
    if chat := _chat_of(spec):
        exact = len(bodies) <= _TOKENIZED
        sample = bodies if exact else rng_for("forecast").sample(list(bodies), _TOKENIZED)
        counted = [len(chat.prompt_ids(body["messages"])) for body in sample]
        rate = sum(counted) / sum(len(prompt_in(body)) for body in sample)
        tokens = [*map(float, counted)] if exact else [size * rate for size in sizes]
    total = Tokens(len(bodies), round(sum(tokens)), sum(limits))
    longest = round(max(prompt + limit for prompt, limit in zip(tokens, limits, strict=True)))
    return Calls(total, total, longest, exact_tokens=exact, exact_calls=True)


def _chat_of(spec: ModelSpec) -> Chat | None:
    """Return the model's tokenizer, or None if it is a server's or the hub does not serve it."""
    with suppress(InputError):
        return Chat(spec) if spec.can("load_weights") else None
    return None
