"""What every backend must do, with a real model behind each."""

import json
import multiprocessing
import threading
from contextlib import ExitStack
from dataclasses import replace
from functools import cache

import pytest
import torch
from plain_model import PlainModel, save_adapter
from support import SMALL_MODEL, answer_batches, completion, error_body, model_in, prompt_of, serve

from cqgen.errors import InputError, WaitingForBatch
from cqgen.models import Model, ModelSpec, Question, Request, Scoring, user
from cqgen.models.backends import open_backend
from cqgen.models.local.transformers import TransformersBackend
from cqgen.settings import StageSettings
from cqgen.store.runs import open_run

pytestmark = pytest.mark.model

ENGINE = {"enforce_eager": True, "max_model_len": 512, "max_num_batched_tokens": 512, "max_num_seqs": 8}
CAPITAL = "What is the capital of France?"
STORY = "Noor: Gran is eighty and still sweeps the lane.\nIvo: Quite right.\n\n"
TOO_LONG = "word " * 9000


@pytest.fixture(scope="module")
def plain():
    return PlainModel(SMALL_MODEL)


@pytest.fixture(scope="module")
def answer(plain):
    """A chat-completions body answered by the real model, as a server would answer it."""
    writer = TransformersBackend(ModelSpec(name=f"hf:{SMALL_MODEL}"))
    lock = threading.Lock()

    @cache
    def respond(text):
        body = json.loads(text)
        prompt_tokens = len(plain.ids(prompt_of(body)))
        if prompt_tokens + body["max_tokens"] > 8192:
            return 400, error_body("This model's maximum context length is 8192 tokens.")
        if body.get("logprobs"):
            logprobs, ids = plain.next_token(prompt_of(body)).topk(body["top_logprobs"])
            top = {plain.tokenizer.decode([n]): p for n, p in zip(ids, logprobs.tolist(), strict=True)}
            return completion(next(iter(top)), "length", top)
        schema = body["response_format"]["json_schema"]["schema"] if "response_format" in body else None
        sampling = {name: body[name] for name in ("max_tokens", "temperature", "top_p", "seed")}
        (reply,) = writer.generate([Request("", "", body["messages"], schema=schema, **sampling)])
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": reply.completion_tokens}
        return completion(reply.text, reply.finish) | {"usage": usage}

    def one_at_a_time(body):
        with lock:
            return respond(json.dumps(body))

    return one_at_a_time


class Subject:
    """One backend behind the wrapper. Every call has an empty cache, so that the backend does answer it."""

    def __init__(self, spec, run, answer, folders):
        self.spec, self._run, self._answer, self._folders = spec, run, answer, folders
        self.backend = open_backend(spec, run.folder)

    def generate(self, requests, seed=0):
        return self._call(Model.generate, requests, seed)

    def score(self, scorings):
        return self._call(Model.score, scorings, 0)

    def _call(self, verb, requests, seed):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CQGEN_CACHE", str(self._folders.mktemp("cache")))
            model = Model(self.spec, self.backend, self._run, "model", seed)
            try:
                results = list(verb(model, requests))
            except WaitingForBatch:
                answer_batches(self._run.folder, self._answer)
                results = list(verb(model, requests))
        by_id = {result.id: result for result in results}
        assert len(by_id) == len(results)
        return by_id


@pytest.fixture(
    scope="module", params=["hf", "openai", "batch", pytest.param("vllm", marks=pytest.mark.vllm)]
)
def subject(request, answer, tmp_path_factory):
    with ExitStack() as stack:
        name = f"{request.param}:{SMALL_MODEL}"
        if request.param == "openai":
            name = stack.enter_context(serve(answer)).model(SMALL_MODEL)
        run = stack.enter_context(open_run(tmp_path_factory.mktemp("run"), "test", StageSettings(), {}))
        spec = ModelSpec(name=name, dtype="float32", engine=ENGINE if request.param == "vllm" else {})
        subject = Subject(spec, run, answer, tmp_path_factory)
        stack.callback(subject.backend.close)
        yield subject


def test_greedy_replies_are_the_plain_models_and_keep_their_own_limits(subject, plain):
    asked = {"whole": (CAPITAL, 16), "cut": (CAPITAL, 3), "other": (STORY + "Who sweeps?", 5)}
    replies = subject.generate([Request(key, "s", user(text), limit) for key, (text, limit) in asked.items()])

    assert replies["whole"].text == "The capital of France is Paris."
    assert {key: reply.finish for key, reply in replies.items()} == {
        "whole": "stop",
        "cut": "length",
        "other": "length",
    }
    for key, (text, limit) in asked.items():
        assert (replies[key].text, replies[key].completion_tokens) == plain.greedy(text, limit)
        assert replies[key].prompt_tokens == len(plain.ids(text))


def test_a_seed_repeats_and_samples_attempts_and_run_seeds_differ(subject):
    request = Request("a", "s", user("Invent a word."), 5, temperature=1.5, top_p=0.98)
    (first,) = subject.generate([request]).values()
    among_others = subject.generate([replace(request, id="b"), request])
    varied = [
        among_others["b"],
        subject.generate([replace(request, sample=1)])["a"],
        subject.generate([replace(request, attempt=1)])["a"],
        subject.generate([request], seed=1)["a"],
    ]

    assert among_others["a"].text == first.text
    assert len({reply.text for reply in [first, *varied]}) == 5


def test_a_schema_binds_the_reply_though_the_prompt_never_mentions_json(subject):
    properties = {"town": {"enum": ["Rome", "Paris"]}, "large": {"type": "boolean"}}
    schema = {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
    reply = subject.generate([Request("a", "s", user(CAPITAL), 24, schema=schema)])["a"]

    found = json.loads(reply.text)
    assert reply.finish == "stop"
    assert list(found) == ["town", "large"]
    assert found["town"] == "Paris" and isinstance(found["large"], bool)


def test_scores_are_those_of_a_plain_forward_pass(subject, plain):
    labels = ("No", "Yes", "zz")
    asked = {"short": "Is Gran old?", "long": "Does Ivo think that Gran should stop? Say Yes or No."}
    scores = subject.score(
        [
            Scoring("s", STORY, tuple(Question(key, text, labels) for key, text in asked.items())),
            Scoring("s", "", (Question("alone", "Is snow white?", labels),)),
        ]
    )

    prompts = {key: STORY + text for key, text in asked.items()} | {"alone": "Is snow white?"}
    assert scores.keys() == prompts.keys()
    for key, prompt in prompts.items():
        expected = plain.logprobs(prompt, labels)
        if not subject.spec.can("load_weights"):
            # A server lists its 20 likeliest tokens only, and every spelling of a label among them counts.
            logprobs, ids = plain.next_token(prompt).topk(20)
            spelt = [plain.tokenizer.decode([n]).strip() for n in ids]
            expected[:2] = [
                float(logprobs[torch.tensor([s == label for s in spelt])].logsumexp(0))
                for label in labels[:2]
            ]
            expected[2] = None
        assert scores[key].logprobs == pytest.approx(expected, abs=2e-3)
        assert scores[key].finish == "stop"


def test_a_prompt_that_does_not_fit_is_counted_and_its_neighbour_answered(subject):
    replies = subject.generate(
        [Request("long", "s", user(TOO_LONG), 3), Request("cut", "s", user(CAPITAL), 3)]
    )
    questions = Question("long", TOO_LONG, ("No", "Yes")), Question("fits", "Is snow white?", ("No", "Yes"))
    scores = subject.score([Scoring("s", "", questions)])

    assert (replies["long"].finish, replies["long"].text) == ("too_long", "")
    assert replies["cut"].text == "The capital of"
    assert (scores["long"].finish, scores["long"].logprobs) == ("too_long", [None, None])
    assert None not in scores["fits"].logprobs


def test_closing_leaves_no_engine_and_a_second_starts_with_an_adapter(subject, tiny_model, tmp_path):
    if not subject.spec.can("load_weights"):
        pytest.skip("a server holds its own weights")
    subject.generate([Request("a", "s", user(CAPITAL), 1)])
    subject.backend.close()
    assert not [child for child in multiprocessing.active_children() if "Engine" in child.name]

    adapter = save_adapter(tiny_model, tmp_path / "adapter")
    inert = save_adapter(tiny_model, tmp_path / "inert", trained=False)
    tuned, labels = PlainModel(tiny_model, adapter), tuple("ABCD")
    spec = subject.spec.model_dump() | {"name": f"{subject.spec.backend}:{tiny_model}", "adapter": adapter}
    with model_in(tmp_path / "run", spec) as model:
        (scores,) = model.score([Scoring("s", STORY, (Question("q", CAPITAL, labels),))])
        (reply,) = model.generate([Request("a", "s", user(CAPITAL), 4)])
        if subject.spec.backend == "vllm":
            # The engine's own check, for an adapter whose names match nothing there. A start costs a minute.
            other = type(model._backend)(ModelSpec.parse(spec | {"adapter": inert}))
            with pytest.raises(InputError, match="unchanged"):
                other._try_adapter(model._backend._model)

    assert scores.logprobs == pytest.approx(tuned.logprobs(STORY + CAPITAL, labels), abs=2e-3)
    assert scores.logprobs != pytest.approx(
        PlainModel(tiny_model).logprobs(STORY + CAPITAL, labels), abs=2e-2
    )
    assert reply.text == tuned.greedy(CAPITAL, 4)[0]
