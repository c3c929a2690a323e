"""What `Model` adds to every backend: the cache, seeds, re-asking, usage and the budget."""

import os
import shutil
import threading
from dataclasses import replace
from operator import length_hint
from pathlib import Path

import pytest
from support import completion, model_in, prompt_of, serve

from cqgen.errors import CqgenError, InputError
from cqgen.models import ModelSpec, Question, Request, Scoring, user
from cqgen.models.json_replies import json_in
from cqgen.store.runs import read_manifest

SCHEMA = {"type": "object", "properties": {"why": {"type": "string"}, "verdict": {"type": "boolean"}}}
REORDERED = SCHEMA | {"properties": dict(reversed(SCHEMA["properties"].items()))}
REQUEST = Request("a", "write", user("Hello"), 8, temperature=0.7, schema=SCHEMA)
MANY = [Request(str(n), "write", user(f"Prompt {n}"), 8) for n in range(12)]


def generate(folder, spec, requests, seed=0):
    with model_in(folder, spec, seed) as model:
        return list(model.generate(requests))


def labelled(server):
    """A served model whose replies all runs share."""
    return {"name": server.model(), "revision": "one"}


def test_new_weights_behind_the_same_name_get_no_earlier_runs_replies(tmp_path):
    def said(folder, requests=MANY):
        return {reply.text for reply in generate(tmp_path / folder, server.model(), requests)}

    weights = "old"
    with serve(lambda body: weights) as server:
        assert said("before", MANY[:5]) == said("before") == {"old"}
        assert len(server.bodies) == len(MANY)
        weights = "new"
        assert said("after") == {"new"}
        assert said("before") == {"old"} and len(server.bodies) == 2 * len(MANY)
        shutil.rmtree(tmp_path / "before")
        assert said("before") == {"new"}


def test_requests_are_taken_a_wave_at_a_time_and_none_is_sent_twice(tmp_path, monkeypatch):
    monkeypatch.setattr("cqgen.models.model._WAVE", 5)
    requests = iter([*MANY, MANY[0]])
    with serve(prompt_of) as server, model_in(tmp_path, server.model(), 0) as model:
        replies = model.generate(requests)
        first = next(replies)
        assert length_hint(requests) == 8
        said = sorted((reply.id, reply.text) for reply in [first, *replies])
    assert said == sorted((one.id, f"Prompt {one.id}") for one in [*MANY, MANY[0]])
    assert len(server.bodies) == len(MANY)


def test_the_cache_answers_the_same_request_and_no_other(tmp_path):
    changes = [
        {"id": "b"},
        {"step": "check"},
        {"messages": user("Hello!")},
        {"max_tokens": 7},
        {"temperature": 0.8},
        {"top_p": 0.9},
        {"schema": None},
        {"schema": REORDERED},
        {"sample": 1},
        {"attempt": 1},
    ]
    with serve(lambda body: str(len(server.bodies))) as server, serve(lambda body: "other") as other:
        name = labelled(server)
        specs = [
            name | {"name": server.model("second")},
            labelled(other),
            name | {"revision": "retrained"},
            name | {"extra_body": {"reasoning_effort": "low"}},
        ]
        cases = [(name, REQUEST, 0), (name, REQUEST, 1)]
        cases += [(name, replace(REQUEST, **change), 0) for change in changes]
        cases += [(spec, REQUEST, 0) for spec in specs]
        texts = [generate(tmp_path / str(n), s, [r], seed)[0].text for n, (s, r, seed) in enumerate(cases)]
        free = name | {"concurrency": 1, "timeout": 9, "retries": 0, "token_budget": 1}
        (again,) = generate(tmp_path / "again", free, [REQUEST])

    assert len(set(texts)) == len(cases)
    assert (again.id, again.text) == ("a", texts[0])


def test_keys_and_seeds_stay_as_they_are_so_that_batch_replies_still_match(tmp_path):
    with pytest.raises(CqgenError):
        generate(tmp_path, "batch:name", [REQUEST])
    written = (tmp_path / "batch" / "1.requests.jsonl").read_text()

    assert '"custom_id": "write-fbc5cf9aae455e414fc21572b636a318"' in written
    assert '"seed": 1773969894' in written


def test_a_question_asked_twice_is_paid_for_once(tmp_path):
    questions = tuple(Question(key, "Which?", ("A",)) for key in "xy")
    scorings = [Scoring("s", "One. ", questions), Scoring("s", "Two. ", (Question("z", "Which?", ("A",)),))]
    with (
        serve(lambda body: completion("A", top={"A": -1.0 if "One" in prompt_of(body) else -2.0})) as server,
        model_in(tmp_path, server.model()) as model,
    ):
        for _ in range(2):
            assert {s.id: s.logprobs for s in model.score(scorings)} == {"x": [-1], "y": [-1], "z": [-2]}

    assert len(server.bodies) == 2


def test_a_larger_limit_pays_for_the_truncated_replies_alone(tmp_path):
    def answer(body):
        cut = prompt_of(body) in ("Prompt 3", "Prompt 7") and body["max_tokens"] < 50
        return completion("Ha", "length") if cut else f"Whole {prompt_of(body)}"

    with serve(answer) as server:
        generate(tmp_path / "short", labelled(server), MANY)
        replies = generate(tmp_path / "long", labelled(server) | {"thinking_tokens": 90}, MANY)

    assert sorted(map(prompt_of, server.bodies[12:])) == ["Prompt 3", "Prompt 7"]
    assert {r.id: (r.text, r.finish) for r in replies} == {
        r.id: (f"Whole Prompt {r.id}", "stop") for r in MANY
    }


def test_a_prompt_that_did_not_fit_is_tried_again_and_then_counted(tmp_path):
    script = iter([(400, {"error": "maximum context length"}), "Hi"])
    with serve(lambda body: next(script)) as server:
        finishes = [generate(tmp_path, server.model(), [REQUEST])[0].finish for _ in range(2)]

    assert finishes == ["too_long", "stop"]
    assert read_manifest(tmp_path).usage["model"]["prompt_tokens"] == 1000


def test_usage_counts_a_request_once_however_often_the_run_resumes(tmp_path):
    with serve(lambda body: "Hi") as server:
        generate(tmp_path / "earlier", labelled(server), MANY[:1])
        for count in (2, 3, 3):
            generate(tmp_path / "run", labelled(server), MANY[:count])

    assert read_manifest(tmp_path / "run").usage == {
        "model": {
            "requests": 3,
            "cached": 1,
            "prompt_characters": 24,
            "prompt_tokens": 3000,
            "completion_tokens": 15,
        }
    }


def test_the_budget_stops_the_run_saves_replies_in_flight_and_spans_resumes(tmp_path):
    together = threading.Barrier(4)

    def answer(body):
        if len(server.bodies) <= 4:
            together.wait(30)
        return "Hi"

    with serve(answer) as server:
        spec = {"name": server.model(), "concurrency": 4, "token_budget": 1005}
        for _ in range(2):
            with pytest.raises(CqgenError, match="used 4,020 tokens of its token_budget of 1,005"):
                generate(tmp_path, spec, MANY)
            assert len(server.bodies) == read_manifest(tmp_path).usage["model"]["requests"] == 4
        assert len(generate(tmp_path, spec | {"token_budget": 12 * 1005}, MANY)) == 12

    assert len(server.bodies) == 12


def test_the_budget_holds_for_a_server_that_reports_no_usage(tmp_path):
    with serve(lambda body: completion("x" * 388) | {"usage": None}) as server, pytest.raises(CqgenError):
        generate(tmp_path, {"name": server.model(), "concurrency": 1, "token_budget": 250}, MANY)

    assert len(server.bodies) == 3


@pytest.mark.model
def test_the_budget_stops_a_local_model_after_its_batch(tiny_model, tmp_path):
    with pytest.raises(CqgenError, match="token_budget"):
        generate(tmp_path, {"name": f"hf:{tiny_model}", "batch_size": 5, "token_budget": 1}, MANY)

    # Twelve requests make three even batches.
    assert read_manifest(tmp_path).usage["model"]["requests"] == 4


def test_asking_again_is_bounded_and_never_replays_the_bad_reply(tmp_path):
    scripts = {
        "Prompt 0": ['{"n": 1}'],
        "Prompt 1": ["No JSON", completion('{"n": 9}', "length"), '{"n": 2}'],
        "Prompt 2": ["Bad", "Worse", "Worst"],
        "Prompt 3": [completion(None, refusal="No")],
    }
    with (
        serve(lambda body: scripts[prompt_of(body)[:8]].pop(0)) as server,
        model_in(tmp_path, server.model()) as model,
    ):
        found = {request.id: n for request, n, _ in model.ask(MANY[:4], lambda request, data: data["n"])}

    assert found == {"0": 1, "1": 2, "2": None, "3": None}
    assert len({body["seed"] for body in server.bodies}) == len(server.bodies) == 8


def test_a_damaged_cache_is_named(tmp_path):
    (Path(os.environ["CQGEN_CACHE"]) / "replies-v1.sqlite3").write_bytes(b"not a database" * 100)
    with serve(lambda body: "Hi") as server, pytest.raises(CqgenError, match=r"replies-v1\.sqlite3.*delete"):
        generate(tmp_path, server.model(), MANY)

    assert not server.bodies


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1}',
        'Here {as asked}:\n```json\n{"a": 1}\n```\nDone :}',
        '<think>Maybe {"a": 0}</think>{"a": 1}',
        'Maybe {"a": 0}</think>\n{"a": 1}',
        '[THINK]{"a": 0}[/THINK]{"a": 1}',
        '{"a": 1} That is, {"a": 1}',
    ],
)
def test_json_is_found_after_thinking_and_inside_prose(text):
    assert json_in(text) == {"a": 1}


@pytest.mark.parametrize(
    "text",
    [
        "",
        '<think>Maybe {"a": 0}',
        'Well. <think>Maybe {"a": 0}',
        '{"a": 0} or {"a": 1}',
        '{"list": [{"a": 0}, {"a"',
        '{"a":' * 5000,
    ],
    ids=lambda text: text[:30],
)
def test_unclear_json_is_not_guessed_at(text):
    with pytest.raises(ValueError):
        json_in(text)


def test_half_an_emoji_is_dropped_and_a_whole_one_kept():
    assert json_in(r'{"a": ["x\ud83d", "\ud83d\ude00", "\\ud83d"]}') == {"a": ["x", "😀", r"\ud83d"]}


def test_a_tag_inside_a_json_string_is_text():
    assert json_in('{"a": "x</think>y"}') == {"a": "x</think>y"}


@pytest.mark.parametrize(
    ("name", "prefix", "target", "url"),
    [
        ("org/name", None, "org/name", None),
        ("hf:C:/models/a", "hf", "C:/models/a", None),
        ("openai:llama3:8b@http://localhost:11434/v1/", "openai", "llama3:8b", "http://localhost:11434/v1"),
        ("openai:claude@2024@http://localhost/v1", "openai", "claude@2024", "http://localhost/v1"),
        ("openai:gpt", "openai", "gpt", "https://api.openai.com/v1"),
    ],
)
def test_model_names_are_read(name, prefix, target, url):
    spec = ModelSpec.parse(name)
    assert (spec.named_backend, spec.target, url and spec.url) == (prefix, target, url)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("opnai:gpt", "unknown backend"),
        ("hf:", "has no name"),
        ("openai:gpt@localhost:8000/v1", "openai:NAME@http"),
        ("openai:gpt@http://localhost:port/v1", "Port"),
        ("openai:gpt@http://me:secret@localhost/v1", "may not carry a key"),
        ("openai:gpt@http://localhost/v1?key=secret", "may not carry a key"),
        ({"name": "openai:gpt", "api_key_env": "sk-secret"}, "api_key_env"),
        ({"name": "vllm:a", "engine": {"hf_token": "secret"}}, "in the environment"),
        ({"name": "openai:gpt", "extra_body": {"seed": 1}}, "may not set seed"),
        ({"name": "openai:gpt", "adapter": "a"}, "adapter"),
        ({"name": "builtin:writer"}, "or builtin:reader"),
        ({"name": "hf:a", "extra_body": {"top_k": 1}}, "is for openai"),
        ({"name": "batch:a", "chat_template_kwargs": {"enable_thinking": True}}, "use extra_body"),
        ({"name": "hf:a", "batchsize": 1}, "did you mean 'batch_size'"),
    ],
)
def test_a_wrong_model_setting_is_named_without_its_secret(spec, message):
    with pytest.raises(InputError, match=message) as raised:
        ModelSpec.parse(spec)

    assert "secret" not in str(raised.value)
