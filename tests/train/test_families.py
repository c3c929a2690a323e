"""A tiny model of each family goes through SFT, GRPO and evaluation, as docs/models.md says."""

import shutil
from functools import cache
from importlib.resources import files

import pytest
import torch
import transformers
from family_support import CLAIMS, FAMILIES, LABELS, QUESTIONS, ROOT, STORY, table, train, write_model
from peft import PeftModel
from plain_model import PlainModel, save_adapter
from training_support import largest_gap, metrics_of, story, story_file, weights_of

from cqgen.errors import InputError
from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.models import ModelSpec, Question, Request, Scoring, user
from cqgen.models.local import runtime
from cqgen.models.local.architecture import auto_class
from cqgen.models.local.chat import Chat
from cqgen.models.local.transformers import TransformersBackend
from cqgen.models.local.vllm import check_adapter_for_vllm
from cqgen.store.storage import read_json, read_rows
from cqgen.train.adapters.attach import trained_weights, with_saved_adapter
from cqgen.train.adapters.merge import merge
from cqgen.train.grpo import train_grpo
from cqgen.train.settings import GrpoSettings, SftSettings
from cqgen.train.sft import train_sft

pytestmark = pytest.mark.model


@pytest.fixture(scope="module", params=CLAIMS)
def trained(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CQGEN_CACHE", str(folder))
        return train(request.param, folder)


@pytest.fixture(scope="module")
def model_of(tmp_path_factory):
    return cache(lambda name: write_model(name, tmp_path_factory.mktemp(name)))


def test_the_docs_give_the_table_of_these_tests():
    assert CLAIMS.keys() == FAMILIES.keys()
    docs = (ROOT / "docs" / "models.md").read_text()
    assert f"\n\n{table()}\n\n" in docs, "Paste what `python tests/family_support.py` prints."


def test_sft_and_grpo_train_every_weight_of_the_claimed_layers(trained):
    assert read_json(trained.model / "config.json")["architectures"] == [trained.claim.architecture]
    sft, grpo = weights_of(trained.sft), weights_of(trained.grpo)
    assert {name.split(".")[-3] for name in grpo} == set(" ".join(trained.claim.adapted.values()).split())
    # Under DDP, a weight that gets no gradient would stop the run.
    assert all(weight.any() for weight in sft.values())
    assert largest_gap(trained.sft, trained.grpo) > 0
    learnt, rewarded = metrics_of(trained.sft.parent), metrics_of(trained.grpo.parent)
    assert learnt["last_loss"] < learnt["first_loss"] / 2
    assert learnt["packed"] == rewarded["packed"] == trained.claim.shares


def test_evaluation_reads_the_adapters_answers(trained, tmp_path):
    model = {"name": f"hf:{trained.model}", "adapter": trained.grpo}
    mode = {"mode": "reason", "max_tokens": 8} if trained.claim.thinks else {"mode": "score"}
    evaluate(EvalSettings(stories=trained.stories, model=model, **mode), tmp_path)
    rows = list(read_rows(tmp_path / "predictions.jsonl"))
    assert [row["status"] for row in rows] == ["ok"] * 3


@torch.no_grad()
def test_scores_and_replies_are_those_of_separate_prompts(trained):
    spec = ModelSpec(name=f"hf:{trained.model}", adapter=trained.grpo)
    backend, chat, scoring = TransformersBackend(spec), Chat(spec), trained.scoring()
    base = getattr(transformers, trained.claim.architecture).from_pretrained(trained.model)
    plain = PeftModel.from_pretrained(base, trained.grpo).eval()

    def alone(ids):
        return plain(input_ids=torch.tensor([ids]), use_cache=False).logits[0, -1].log_softmax(-1)

    scores, labels = list(backend.score([scoring])), [chat.label_id(label) for label in LABELS]
    prompts = [chat.scoring_ids(STORY + text, scoring.raw) for text in QUESTIONS]
    for score, ids in zip(scores, prompts, strict=True):
        assert score.logprobs == pytest.approx(alone(ids)[labels].tolist(), abs=1e-3)
        with plain.disable_adapter():
            assert score.logprobs != pytest.approx(alone(ids)[labels].tolist(), abs=1e-2)
    computed, separate = sum(score.prompt_tokens for score in scores), sum(map(len, prompts))
    assert computed < separate / 2 if trained.claim.shares else computed == separate

    # Without the adapter, a reply goes on for long enough to show the steps after the first.
    requests = [Request(text, "s", user(STORY + text), 4) for text in QUESTIONS]
    untuned = TransformersBackend(ModelSpec(name=spec.name))
    replies = {reply.id: reply.text for reply in untuned.generate(requests)}
    for request in requests:
        ids, reply = chat.prompt_ids(request.messages), []
        with plain.disable_adapter():
            while len(reply) < request.max_tokens and chat.end_of_turn not in reply:
                reply.append(int(alone(ids + reply).argmax()))
        assert replies[request.id] == chat.decode(reply)


def test_a_merged_model_keeps_its_architecture_and_the_adapters_scores(trained, tmp_path):
    spec = ModelSpec(name=f"hf:{trained.model}", adapter=trained.grpo)
    merge(spec, tmp_path / "merged")
    assert read_json(tmp_path / "merged" / "config.json")["architectures"] == [trained.claim.architecture]
    tuned, merged = (
        [
            logprob
            for score in TransformersBackend(one).score([trained.scoring()])
            for logprob in score.logprobs
        ]
        for one in (spec, ModelSpec(name=f"hf:{tmp_path / 'merged'}"))
    )
    assert merged == pytest.approx(tuned, abs=1e-3)


@pytest.mark.parametrize("name", ["qwen3_moe", "qwen3_5", "gemma3"])
def test_an_adapter_on_all_linear_layers_scores_and_trains_on(name, model_of, tmp_path):
    adapter = save_adapter(model_of(name), tmp_path, task_type="CAUSAL_LM")
    spec = ModelSpec(name=f"hf:{model_of(name)}", adapter=adapter)
    (score,) = TransformersBackend(spec).score([Scoring("s", STORY, (Question("q", "w9", LABELS),))])
    expected = PlainModel(model_of(name), adapter)
    expected.ids = lambda prompt: Chat(spec).prompt_ids(user(prompt))
    assert score.logprobs == pytest.approx(expected.logprobs(STORY + "w9", LABELS), abs=1e-3)

    model = with_saved_adapter(runtime.load_weights(auto_class(spec), spec), spec, Chat(spec), trainable=True)
    model(input_ids=torch.tensor([[20, 21, 22]])).logits.sum().backward()
    with_gradients = {key for key, weight in model.named_parameters() if weight.grad is not None}
    assert with_gradients
    assert with_gradients == trained_weights(model).keys()


def test_an_adapter_that_vllm_would_pass_over_is_refused_for_it(model_of, tmp_path):
    spec = ModelSpec(name=str(model_of("qwen3_5")), adapter=save_adapter(model_of("qwen3_5"), tmp_path))
    with pytest.raises(InputError, match="without its vision tower"):
        check_adapter_for_vllm(spec)


def test_gpt_oss_is_refused_wherever_its_first_tokens_must_be_the_answer(model_of, tmp_path, monkeypatch):
    model, stories = f"hf:{model_of('gpt_oss')}", story_file(tmp_path / "stories.jsonl", [story(0)])
    with pytest.raises(InputError, match="by thinking"):
        evaluate(EvalSettings(stories=stories, model=model, mode="score"), tmp_path / "eval")
    monkeypatch.setattr(runtime, "load_weights", None)
    with pytest.raises(InputError, match="by thinking"):
        train_sft(SftSettings(data=stories, model=model, answers_only=True), tmp_path / "sft")
    with pytest.raises(InputError, match="16 tokens would hold no answer"):
        train_grpo(GrpoSettings(stories=stories, model=model), tmp_path / "grpo")


def test_gpt_oss_learns_a_reply_as_its_template_writes_it(model_of):
    chat = Chat(ModelSpec(name=str(model_of("gpt_oss"))))
    exchange = [*user("w1"), {"role": "assistant", "content": "w2 w3"}]
    whole = chat.tokenizer.apply_chat_template(exchange)["input_ids"]
    assert chat.prompt_ids(user("w1")) + chat.reply_ids("w2 w3") == whole


@pytest.mark.parametrize(
    ("template", "thinks"),
    [("qwen3_instruct_2507_v2", False), ("qwen3_thinking_2507", True), ("gemma4", False), ("mistral", False)],
)
def test_an_empty_thought_in_a_template_is_no_thinking(template, thinks, model_of, tmp_path):
    folder = shutil.copytree(model_of("qwen3"), tmp_path / "model")
    shutil.copy(files("trl") / "chat_templates" / f"{template}.jinja", folder / "chat_template.jinja")
    chat = Chat(ModelSpec(name=str(folder)))
    assert chat.thinks_first == thinks
    assert chat.reply_ids("A") == [chat.label_id("A"), chat.end_of_turn]
