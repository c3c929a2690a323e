"""The real lm-evaluation-harness and inspect_ai run their exports, and answer each item as cqgen does."""

import pytest
from eval_support import noisy, rows, run, save
from export_support import export, stories
from support import completion, prompt_of, serve

from cqgen import api
from cqgen.store.hashing import rng_for

pytestmark = pytest.mark.peers


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    return save(tmp_path, stories(4))


@pytest.fixture(scope="module")
def fickle(guesser, tmp_path_factory):
    """A toy model whose letter depends on the whole prompt, so that one changed token would show."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

    folder = tmp_path_factory.mktemp("fickle")
    model, tokenizer = AutoModelForCausalLM.from_pretrained(guesser), AutoTokenizer.from_pretrained(guesser)
    torch.manual_seed(0)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if "self_attn" in name:
                weight.normal_(std=0.5 if name.endswith(("q_proj.weight", "k_proj.weight")) else 0.1)
    model.generation_config = GenerationConfig(eos_token_id=tokenizer.eos_token_id)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def evaluate(source, model, out, **settings):
    metrics = api.evaluate(api.EvalSettings(stories=str(source), model=f"hf:{model}", **settings), out)
    return metrics, {row["id"]: row for row in rows(out)}


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--seed 1", {"seed": 1}),
        ("--excerpts --set word_labels=true", {"excerpts": True, "word_labels": True}),
    ],
)
def test_the_harness_gives_our_probabilities_and_accuracy(source, fickle, tmp_path, flags, settings):
    from lm_eval import simple_evaluate
    from lm_eval.tasks import TaskManager

    metrics, ours = evaluate(source, fickle, tmp_path / "run", **settings)
    out = export(source, "lm-eval", tmp_path / "my tasks.v1", *flags.split())
    found = simple_evaluate(
        "hf",
        {"pretrained": str(fickle)},
        ["cqgen_ad"],
        device="cpu",
        apply_chat_template=True,
        task_manager=TaskManager(include_path=str(out), include_defaults=False),
    )
    theirs = {sample["doc"]["id"]: sample for sample in found["samples"]["cqgen_ad"]}
    assert theirs.keys() == ours.keys()
    for key, row in ours.items():
        wanted = [row["logprobs"][row["options"].index(option)] for option in row["shown"]]
        given = [logprob for logprob, _ in theirs[key]["filtered_resps"]]
        # The harness also scores the newline before the label, which adds the same to each.
        assert [one - given[0] for one in given] == pytest.approx([x - wanted[0] for x in wanted], abs=1e-3)
        assert theirs[key]["acc"] == row["score"]
    assert len({row["shown"].index(row["answer"]) for row in ours.values()}) > 1
    assert 0 < found["results"]["cqgen_ad"]["acc,none"] == pytest.approx(metrics["ad"]["f1"]["value"])


def inspect(file, model, **options):
    """Run a task file, and return its logs by task."""
    from inspect_ai import eval

    logs = eval(file.name, model, display="none", log_dir="logs", **options)
    assert [log.error for log in logs if log.status != "success"] == []
    return {log.eval.task.removeprefix("cqgen_"): log for log in logs}


def assert_the_same(logs, metrics, ours):
    theirs = {one.id: one.scores["cqgen_grader"] for log in logs.values() for one in log.samples}
    found = {key: (one.metadata["answer"], one.explanation, one.value) for key, one in theirs.items()}
    assert found == {key: (row["answer"], row["status"], row["score"]) for key, row in ours.items()}
    for name, log in logs.items():
        reported = {key: one.value for score in log.results.scores for key, one in score.metrics.items()}
        assert 0 < reported["f1"] < 1
        if name == "ad":
            assert reported.pop("accuracy") == pytest.approx(reported["f1"]) and reported.pop("stderr")
        assert reported == pytest.approx({key: metrics[name][key]["value"] for key in reported})


def test_inspect_gives_our_answers_with_a_local_model(source, fickle, tmp_path):
    metrics, ours = evaluate(source, fickle, tmp_path / "run", mode="direct", max_tokens=4)
    assert len({row["reply"] for row in ours.values()}) > 1
    # The hf provider does not say why a reply ended, so one that reaches the limit counts as cut off.
    file = export(source, "inspect", tmp_path / "tasks.py", "--max-tokens", "5")
    model_args = {"model_path": str(fickle), "do_sample": False, "device": "cpu"}
    assert_the_same(inspect(file, "hf/local", model_args=model_args), metrics, ours)

    # With room for the letter but not for the end of the turn, no reply is finished.
    (cut,) = inspect(file, "hf/local", model_args=model_args, max_tokens=1, limit=2).values()
    assert {one.scores["cqgen_grader"].explanation for one in cut.samples} == {"truncated"}


def unreliable(body):
    """Right half of the time. Some replies are cut off, and some are clear only when asked again."""
    reply = noisy(0.5)(body)
    draw = rng_for("trouble", prompt_of(body), len(body["messages"])).random()
    found = completion("<think>A?</think> Hmm." if draw < 0.3 else reply, "length" if draw > 0.85 else "stop")
    usage = {"prompt_tokens": 1000, "completion_tokens": 5, "total_tokens": 1005}
    return found | {"id": "reply", "model": "scripted", "usage": usage}


def test_inspect_sends_a_server_our_messages_and_gives_our_metrics(source, tmp_path):
    metrics, first = run(tmp_path / "run", source, unreliable, tasks=["ad", "vs"], mode="reason")
    ours = {row["id"]: row for row in rows(tmp_path / "run")}
    assert {"ok", "unparsed", "truncated"} == {row["status"] for row in ours.values()}
    assert any(row["status"] == "ok" and "asked_again" in row for row in ours.values())
    flags = ["--task", "ad", "--task", "vs", "--mode", "reason"]
    file = export(source, "inspect", tmp_path / "tasks.py", *flags)
    with serve(unreliable) as second:
        server = {"model_base_url": second.url, "model_args": {"api_key": "none"}}
        assert_the_same(inspect(file, "openai-api/local/scripted", **server), metrics, ours)

    def sent(server):
        return {
            (str([(m["role"], m["content"]) for m in b["messages"]]), b["max_tokens"]) for b in server.bodies
        }

    assert sent(second) == sent(first)
