"""Batch files: replies in any order, some missing, some errors."""

import json

import pytest
from eval_support import perfect, save, twins
from support import answer_batches, completion, error_body, model_in, prompt_of

from cqgen.errors import CqgenError, InputError, WaitingForBatch
from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.models import Request, user
from cqgen.models.remote import batch
from cqgen.store.runs import read_manifest
from cqgen.store.storage import read_rows

REQUESTS = [Request(str(n), "s", user(f"Prompt {n}"), 8) for n in range(5)]


def generate(folder, requests=REQUESTS, name="batch:name", **spec):
    with model_in(folder, {"name": name, **spec}) as model:
        return {reply.id: reply for reply in model.generate(requests)}


def wait(folder, **options):
    with pytest.raises(WaitingForBatch) as raised:
        generate(folder, **options)
    return str(raised.value)


def asked(folder):
    files = sorted((folder / "batch").glob("*.requests.jsonl"))
    return [[prompt_of(row["body"])[-1] for row in read_rows(path)] for path in files]


def test_waiting_writes_each_request_once_and_replies_join_by_id(tmp_path):
    assert wait(tmp_path) == wait(tmp_path)
    assert (asked(tmp_path), read_manifest(tmp_path).status) == ([list("01234")], "waiting")
    row = next(read_rows(tmp_path / "batch" / "1.requests.jsonl"))
    assert (row["method"], row["url"], row["body"]["model"]) == ("POST", "/v1/chat/completions", "name")

    answer_batches(tmp_path, prompt_of)
    assert {key: r.text for key, r in generate(tmp_path).items()} == {
        r.id: f"Prompt {r.id}" for r in REQUESTS
    }
    assert read_manifest(tmp_path).status == "complete"


def test_errors_and_gaps_alone_are_asked_again(tmp_path):
    faults = {
        "Prompt 1": None,
        "Prompt 2": (500, error_body("Oops")),
        "Prompt 3": (400, error_body("This model's maximum context length is 8 tokens")),
        "Prompt 4": None,
    }
    wait(tmp_path)
    answer_batches(tmp_path, lambda body: faults.get(prompt_of(body), "First"))
    last = list(read_rows(tmp_path / "batch" / "1.requests.jsonl"))[-1]
    with (tmp_path / "batch" / "1.replies.jsonl").open("a") as file:
        print(
            json.dumps({"custom_id": last["custom_id"], "response": None, "error": {"code": "x"}}), file=file
        )
    assert "2.requests.jsonl" in wait(tmp_path)
    answer_batches(tmp_path, lambda body: "Second")

    assert asked(tmp_path)[1] == list("124")
    replies = generate(tmp_path)
    assert [replies[r.id].text for r in REQUESTS] == ["First", "Second", "Second", "", "Second"]
    assert replies["3"].finish == "too_long"


@pytest.mark.parametrize(("limit", "value"), [("MAX_REQUESTS", 2), ("MAX_BYTES", 600)])
def test_files_keep_within_the_apis_limits(limit, value, tmp_path, monkeypatch):
    monkeypatch.setattr(batch, limit, value)
    wait(tmp_path)

    assert asked(tmp_path) == [["0", "1"], ["2", "3"], ["4"]]


def test_another_models_replies_are_refused(tmp_path):
    wait(tmp_path / "a")
    wait(tmp_path / "b", name="batch:other")
    answer_batches(tmp_path / "b", prompt_of)
    (tmp_path / "b/batch/1.replies.jsonl").rename(tmp_path / "a/batch/1.replies.jsonl")

    with pytest.raises(InputError, match=r"answers none of the requests in 1\.requests"):
        generate(tmp_path / "a")


@pytest.mark.parametrize(
    ("name", "answered", "same"),
    [
        ("gpt-4o", "gpt-4o-2024-08-06", True),
        ("org/Model", "model", True),
        ("mistral-large-latest", "mistral-large-2411", True),
        ("gpt-4o", "gpt-4o-mini-2024-07-18", False),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-08-06", False),
        ("org/model", "other/model", False),
        ("step", "step-1000", False),
    ],
)
def test_a_reply_must_name_the_model_that_was_asked(name, answered, same, tmp_path):
    wait(tmp_path, name=f"batch:{name}")
    answer_batches(tmp_path, lambda body: completion("Hi") | {"model": answered})
    if same:
        assert len(generate(tmp_path, name=f"batch:{name}")) == 5
    else:
        with pytest.raises(InputError, match=f"line 1 is a reply from '{answered}'"):
            generate(tmp_path, name=f"batch:{name}")


def test_a_repeated_reply_is_taken_and_a_conflicting_one_refused(tmp_path):
    wait(tmp_path)
    answer_batches(tmp_path, lambda body: "First")
    path = tmp_path / "batch" / "1.replies.jsonl"
    lines = path.read_text()
    path.write_text(lines * 2)
    assert len(generate(tmp_path)) == 5

    path.write_text(lines + lines.replace("First", "Second"))
    with pytest.raises(InputError, match=r"line 1 and .*line 6 are different replies"):
        generate(tmp_path)


def test_a_file_corrected_after_the_run_has_finished_gives_new_results(tmp_path):
    out = tmp_path / "run"
    settings = EvalSettings(stories=str(save(tmp_path, twins(1))), model="batch:m", mode="direct")
    with pytest.raises(WaitingForBatch):
        evaluate(settings, out)
    answer_batches(out, lambda body: "Answer: A")
    first = evaluate(settings, out)
    (out / "batch" / "1.replies.jsonl").unlink()
    assert evaluate(settings, out) == first and first["ad"]["f1"]["value"] < 1

    answer_batches(out, perfect)
    for _ in range(2):
        assert evaluate(settings, out)["ad"]["f1"]["value"] == 1
    (earlier,) = out.glob("batch/*/metrics.json")
    assert json.loads(earlier.read_text())["ad"]["f1"] == first["ad"]["f1"]


def test_a_deeply_nested_reply_is_named(tmp_path):
    wait(tmp_path)
    (tmp_path / "batch" / "1.replies.jsonl").write_text('{"custom_id": "a", "response": ' + "[" * 100_000)
    with pytest.raises(InputError, match="line 1 is not a batch reply"):
        generate(tmp_path)


def test_a_reply_to_a_cut_prompt_is_too_long(tmp_path):
    asked = [Request("a", "s", user("word " * 900), 8)]
    wait(tmp_path, requests=asked)
    answer_batches(tmp_path, lambda body: completion("A") | {"usage": {"prompt_tokens": 400}})

    assert generate(tmp_path, asked)["a"].finish == "too_long"


def test_a_reply_file_from_windows_is_read_and_a_damaged_line_is_named(tmp_path):
    wait(tmp_path)
    answer_batches(tmp_path, prompt_of)
    path = tmp_path / "batch" / "1.replies.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert len(generate(tmp_path)) == 5

    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=r"1\.replies\.jsonl, line 5"):
        generate(tmp_path)


def test_a_spent_budget_reads_the_replies_in_hand_and_writes_no_more_requests(tmp_path):
    wait(tmp_path, requests=REQUESTS[:3])
    answer_batches(tmp_path, prompt_of)
    with pytest.raises(CqgenError, match="used 3,015 tokens"):
        generate(tmp_path, token_budget=10)

    assert asked(tmp_path) == [list("012")]
