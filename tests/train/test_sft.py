import json
import shutil

import pytest
import torch
from peft import PeftModel
from training_support import (
    largest_gap,
    metrics_of,
    questions,
    record_prompts,
    story,
    story_file,
    toy,
    trace_text,
    weights_of,
    with_failed_check,
)
from transformers import AutoModelForCausalLM, AutoTokenizer

from cqgen.errors import CqgenError, InputError
from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.models import ModelSpec
from cqgen.models.local import runtime
from cqgen.models.local.chat import Chat
from cqgen.store.runs import read_manifest
from cqgen.store.storage import read_json, read_rows, write_rows
from cqgen.train.adapters.merge import base_of, merge
from cqgen.train.settings import SftSettings
from cqgen.train.sft import train_sft
from cqgen.train.trl import sft_trainer

pytestmark = pytest.mark.model

STORIES = [story(0), story(1, values=3), story(2, values=1)]


@pytest.fixture
def sft(tmp_path, tiny_model):
    data = story_file(tmp_path / "data" / "stories.jsonl", STORIES)

    def run(name="run", **settings):
        defaults = {"data": data, "model": f"hf:{tiny_model}", "answers_only": True, "epochs": 1}
        return train_sft(SftSettings.parse(defaults | settings), tmp_path / name)

    return run


@pytest.fixture
def trained_pairs(monkeypatch):
    seen, collate = [], sft_trainer.collate

    def spy(groups, packed):
        seen.extend(pair for group in groups for pair in group)
        return collate(groups, packed)

    monkeypatch.setattr(sft_trainer, "collate", spy)
    return seen


@pytest.fixture
def evaluated_prompts(monkeypatch):
    return record_prompts(monkeypatch)


def test_answers_train_the_ids_that_score_mode_sends(
    sft, tmp_path, tiny_model, trained_pairs, evaluated_prompts
):
    adapter = sft(both_orders=False)
    model = {"name": f"hf:{tiny_model}", "adapter": adapter}
    evaluate(EvalSettings(stories=str(tmp_path / "data"), model=model, mode="score"), tmp_path / "eval")
    assert sorted(pair.prompt for pair in trained_pairs) == sorted(evaluated_prompts)
    tokenizer = AutoTokenizer.from_pretrained(tiny_model)
    assert tokenizer.pad_token == tokenizer.eos_token == "<|im_end|>"
    labels = [question.answer + "<|im_end|>" for question in questions(STORIES, ["ad"])]
    assert sorted(tokenizer.decode(pair.reply) for pair in trained_pairs) == sorted(labels)


def test_both_orders_letter_the_same_attitude(sft, tmp_path, tiny_model, trained_pairs):
    sft(data=story_file(tmp_path / "one.jsonl", [story(0, values=1)]))
    decode = AutoTokenizer.from_pretrained(tiny_model).decode
    assert sorted(decode(pair.reply[0]) for pair in trained_pairs) == ["A", "C"]
    assert all(f"\n{decode(pair.reply[0])}. agree\n" in decode(pair.prompt) for pair in trained_pairs)


def test_traces_survive_a_template_that_strips_reasoning(
    sft, tmp_path, tiny_model, trained_pairs, evaluated_prompts
):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    (model / "chat_template.jinja").write_text(
        "{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{{ m.content.split('Answer:')[-1] if m.role == 'assistant' else m.content }}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    right, other = questions(STORIES[:1], ["ad"])
    trace = {"story": "s0", "task": "ad", "seed": 0, "teacher": "t", "reply": trace_text(right.answer)}
    write_rows(tmp_path / "data" / "traces.jsonl", [trace | {"id": right.id}, trace | {"id": other.id}])
    adapter = sft(data=str(tmp_path / "data"), model=f"hf:{model}", answers_only=False)
    (pair,) = trained_pairs
    assert Chat(ModelSpec(name=str(model))).tokenizer.decode(pair.reply) == trace["reply"] + "<|im_end|>"
    settings = EvalSettings(stories=str(tmp_path / "data"), model=f"hf:{model}", mode="reason", max_tokens=1)
    evaluate(settings, tmp_path / "eval")
    assert pair.prompt in evaluated_prompts
    assert metrics_of(adapter.parent)["wrong_traces"] == 1
    training = read_json(adapter / "training.json")
    assert (training["mode"], training["stories"]) == ("reason", ["s0"])
    assert training["statements"] == [right.value.statement]


def test_the_loss_is_the_mean_over_reply_tokens_however_a_step_is_split(sft, tiny_model, trained_pairs):
    plain = {"optim": "sgd", "max_grad_norm": 0}
    whole = sft("whole", learning_rate=0.1, trainer=plain | {"per_device_train_batch_size": 3})
    model = AutoModelForCausalLM.from_pretrained(tiny_model)
    losses = [
        model(
            torch.tensor([p.prompt + p.reply]), labels=torch.tensor([[-100] * len(p.prompt) + p.reply])
        ).loss
        for p in trained_pairs
    ]
    assert metrics_of(whole.parent)["first_loss"] == pytest.approx(
        torch.stack(losses).mean().item(), abs=1e-4
    )
    split = plain | {"gradient_accumulation_steps": 3, "gradient_checkpointing": True}
    apart = plain | {"gradient_accumulation_steps": 12}
    assert max(w.abs().max() for name, w in weights_of(whole).items() if "lora_B" in name) > 1e-3
    assert largest_gap(whole, sft("split", learning_rate=0.1, trainer=split)) < 1e-6
    assert largest_gap(whole, sft("apart", learning_rate=0.1, trainer=apart, pack=False)) < 1e-6


def test_a_run_records_itself_and_repeats_without_a_model(sft, tmp_path, monkeypatch, capsys):
    long = story(3, turns=[{"speaker": "Noor", "text": "and so on " * 200}])
    data = story_file(tmp_path / "mixed.jsonl", [with_failed_check(STORIES[0]), STORIES[1], long])
    held_out = story_file(tmp_path / "held.jsonl", [story(7)])
    settings = {"data": data, "validation": held_out, "epochs": 2, "lora": {"r": 4}}
    settings["trainer"] = {"max_length": 300, "learning_rate": "1e-2", "weight_decay": "1e-3"}
    adapter = sft(**settings)
    assert capsys.readouterr().out == ""
    metrics = metrics_of(adapter.parent)
    counts = {"stories": 2, "rows": 8, "over_long": 4, "failed_checks": 1, "steps": 4, "validation_rows": 4}
    assert {key: metrics[key] for key in counts} == counts
    assert metrics["tokens"] == 2 * metrics["epoch_tokens"] < metrics["epoch_tokens_unpacked"] * 2
    curve = list(read_rows(adapter.parent / "curves.jsonl"))
    assert [row["step"] for row in curve if "loss" in row] == [1, 2, 3, 4]
    assert [row["step"] for row in curve if "eval_loss" in row] == [2, 4]
    assert curve[0]["learning_rate"] == 0.01 and metrics["last_loss"] < metrics["first_loss"]
    assert read_json(adapter / "adapter_config.json")["r"] == 4
    training = read_json(adapter / "training.json")
    assert training["stories"] == ["s0", "s1"] and "Duty 0.0 matters." not in training["statements"]
    assert training["stages"][0]["data_hash"] in (adapter / "README.md").read_text()
    monkeypatch.setattr(runtime, "load_weights", None)
    assert sft(**settings) == adapter
    with pytest.raises(InputError, match="epochs was 2"):
        sft(**settings | {"epochs": 3})


def test_a_recurrent_model_trains_unpacked_and_says_so(sft, tmp_path, tiny_model):
    toy("lfm2", layer_types=["conv", "full_attention"], vocab_size=49152).save_pretrained(tmp_path / "model")
    AutoTokenizer.from_pretrained(tiny_model).save_pretrained(tmp_path / "model")
    out = sft(model=f"hf:{tmp_path / 'model'}").parent
    assert (metrics_of(out)["packed"], metrics_of(out)["steps"]) == (0, 3)
    assert "recurrence" in " ".join(read_manifest(out).notes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trainer": {"weight_decai": 0.1}}, "did you mean 'weight_decay'"),
        ({"lora": {"rank": 4}}, "did you mean 'r'"),
        ({"lora": {"target_modules": ["nowhere"]}}, "do not fit the model"),
        ({"trainer": {"packing": True}}, "packed already"),
        ({"trainer": {"lr_scheduler_type": "wavy"}}, "wavy"),
        ({"trainer": {"hub_token": "x"}}, "HF_TOKEN"),
        ({"max_length": 20}, "every row is over the limit of 20"),
    ],
)
def test_bad_settings_are_named(sft, settings, message):
    with pytest.raises(InputError, match=message):
        sft(**settings)


def test_validation_may_not_be_trained_on(sft, tmp_path):
    with pytest.raises(InputError, match="'renamed' is also trained on"):
        sft(validation=story_file(tmp_path / "held.jsonl", [story(1, id="renamed")]))


def test_unchanged_weights_are_not_delivered(sft, tmp_path):
    with pytest.raises(CqgenError, match="weights unchanged"):
        sft(steps=1, trainer={"warmup_steps": 5})
    assert not (tmp_path / "run" / "adapter").exists()


@pytest.mark.parametrize(
    ("failure", "message"),
    [(torch.OutOfMemoryError("CUDA out of memory"), "gradient_checkpointing"), (None, "diverged")],
)
def test_a_failed_start_gives_advice_that_can_be_followed_in_place(sft, monkeypatch, failure, message):
    real = sft_trainer.reply_logprobs

    def failing(*arguments):
        if failure:
            raise failure
        return real(*arguments)[0] * float("nan"), None

    with monkeypatch.context() as patch, pytest.raises(CqgenError, match=message):
        patch.setattr(sft_trainer, "reply_logprobs", failing)
        sft()
    assert sft(trainer={"gradient_checkpointing": True}).is_dir()


def test_a_run_that_diverges_after_a_checkpoint_gets_a_report_that_says_so(sft, monkeypatch, tmp_path):
    real, factors = sft_trainer.reply_logprobs, iter([1, 1, float("nan")])
    monkeypatch.setattr(sft_trainer, "reply_logprobs", lambda *given: (real(*given)[0] * next(factors), None))
    with pytest.raises(CqgenError, match="diverged"):
        sft(steps=5, trainer={"save_steps": 1})
    page = (tmp_path / "run" / "report.html").read_text()
    assert "Training diverged at step 3" in page and 'alt="loss by step"' in page


def test_no_telemetry_is_sent(sft, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setattr("trl.trainer.base_trainer.send_telemetry", lambda **_: pytest.fail("sent"))
    sft(steps=1)


def test_a_merged_model_gives_the_adapters_logits(sft, tmp_path, tiny_model):
    adapter = sft(learning_rate=0.01)
    spec = ModelSpec.parse(base_of(adapter) | {"adapter": adapter})
    assert merge(spec, tmp_path / "merged") < 1e-6
    ids = torch.tensor([[5, 60, 700]])
    base = AutoModelForCausalLM.from_pretrained(tiny_model)
    before, after = base(ids).logits, PeftModel.from_pretrained(base, adapter)(ids).logits
    merged = AutoModelForCausalLM.from_pretrained(tmp_path / "merged")(ids).logits
    assert torch.allclose(merged, after, atol=1e-4) and not torch.allclose(merged, before, atol=1e-2)
    assert json.loads((tmp_path / "merged" / "training.json").read_text())["mode"] == "score"
    with pytest.raises(InputError, match="not empty"):
        merge(spec, tmp_path / "merged")


def test_the_checkpoint_with_the_least_validation_loss_is_kept(sft, tmp_path, monkeypatch):
    held = story_file(tmp_path / "held.jsonl", [story(8)])
    loss = sft_trainer.StoryTrainer.compute_loss

    def worse_with_time(self, *arguments, **options):
        return loss(self, *arguments, **options) + (0 if self.model.training else self.state.global_step)

    monkeypatch.setattr(sft_trainer.StoryTrainer, "compute_loss", worse_with_time)
    trainer = {"lr_scheduler_type": "constant"}
    best = sft(validation=held, epochs=4, trainer=trainer)
    assert metrics_of(best.parent)["best_step"] == 3
    assert largest_gap(best, sft("one", trainer=trainer)) == 0
    last = sft("last", validation=held, epochs=4, trainer=trainer | {"load_best_model_at_end": False})
    assert largest_gap(best, last) > 0


def test_four_bit_training_learns_and_its_adapter_serves_the_full_model(
    sft, tmp_path, tiny_model, monkeypatch
):
    layers, load = set(), runtime.load_weights

    def watched(*arguments, **options):
        model = load(*arguments, **options)
        layers.update(type(layer).__name__ for layer in model.modules())
        return model

    monkeypatch.setattr(runtime, "load_weights", watched)
    adapter = sft(quantize="4bit", epochs=4, learning_rate=1e-2)
    metrics = metrics_of(adapter.parent)
    assert "Linear4bit" in layers and metrics["packed"] and metrics["last_loss"] < metrics["first_loss"]
    model = {"name": f"hf:{tiny_model}", "adapter": adapter}
    found = evaluate(EvalSettings(stories=str(tmp_path / "data"), model=model, mode="score"), tmp_path / "e")
    assert found["ad"]["items"] == 6
