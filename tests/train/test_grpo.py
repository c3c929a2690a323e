import os
import shutil
import weakref
from types import SimpleNamespace

import pytest
import torch
from peft import get_peft_model_state_dict
from safetensors.torch import save_file
from training_support import (
    largest_gap,
    metrics_of,
    questions,
    record_prompts,
    story,
    story_file,
    trace_text,
    weights_of,
)
from trl import GRPOTrainer

from cqgen.errors import InputError
from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.models import ModelSpec
from cqgen.models.local import runtime
from cqgen.models.local.chat import Chat
from cqgen.models.memory import GIB, Device
from cqgen.store.storage import read_json, read_rows
from cqgen.train.grpo import train_grpo
from cqgen.train.memory import Budget
from cqgen.train.settings import GrpoSettings, NoSignal, SftSettings
from cqgen.train.sft import train_sft
from cqgen.train.trl import colocated, grpo_plan, monitor, rollouts
from cqgen.train.trl.grpo_trainer import StoryTrainer
from cqgen.train.trl.private import HookedGrpoTrainer

pytestmark = pytest.mark.model

STORIES = [story(0), story(3)]


@pytest.fixture
def grpo(tmp_path, guesser):
    data = story_file(tmp_path / "stories.jsonl", STORIES)

    def run(name="run", **settings):
        defaults = {"stories": data, "model": f"hf:{guesser}", "rollouts": 4, "max_tokens": 3, "epochs": 1}
        return train_grpo(GrpoSettings.parse(defaults | settings), tmp_path / name)

    return run


@pytest.fixture
def sft_adapter(tmp_path, guesser):
    data = story_file(tmp_path / "other.jsonl", [story(8)])
    return train_sft(
        SftSettings(data=data, model=f"hf:{guesser}", answers_only=True, steps=1), tmp_path / "sft"
    )


def test_reward_rises(grpo, tmp_path, capsys):
    data = story_file(tmp_path / "one.jsonl", [story(0, values=1)])
    out = grpo(stories=data, steps=12, rollouts=32, learning_rate=2e-3).parent
    metrics = metrics_of(out)
    assert metrics["first_reward"] < 0.5 < 0.8 < metrics["last_reward"]
    assert (metrics["rollouts"], metrics["rows"], metrics["stories"]) == (384, 1, 1)
    assert [row["step"] for row in read_rows(out / "curves.jsonl") if "reward" in row] == list(range(1, 13))
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("mode", ["direct", "reason"])
def test_prompts_are_the_ids_that_evaluation_sends(grpo, tmp_path, guesser, monkeypatch, mode):
    sampled, sample = [], rollouts.sample
    monkeypatch.setattr(rollouts, "sample", lambda m, rows, *a: sampled.extend(rows) or sample(m, rows, *a))
    evaluated = record_prompts(monkeypatch)
    shared = {"mode": mode, "tasks": ["ad", "vs"], "seed": 3}
    grpo(**shared)
    settings = EvalSettings(
        stories=str(tmp_path / "stories.jsonl"), model=f"hf:{guesser}", max_tokens=1, **shared
    )
    evaluate(settings, tmp_path / "eval")
    assert len(evaluated) == 6 and sorted(sampled) == sorted(evaluated * 4)


def test_packed_steps_equal_trls_own(grpo, monkeypatch):
    # One prompt a step, since TRL pads on the left.
    settings = {"steps": 3, "prompts_per_step": 1, "rollouts": 6, "learning_rate": 0.1, "temperature": 0.8}
    settings["trainer"] = {"optim": "sgd", "per_device_train_batch_size": 3, "gradient_checkpointing": True}
    ours = grpo("ours", **settings)
    name = "_get_per_token_logps_and_entropies"
    monkeypatch.setattr(HookedGrpoTrainer, name, getattr(GRPOTrainer, name))
    stock = grpo("stock", **settings)
    assert max(w.abs().max() for key, w in weights_of(ours).items() if "lora_B" in key) > 1e-3
    assert largest_gap(ours, stock) < 1e-5
    first, second = (next(read_rows(adapter.parent / "curves.jsonl")) for adapter in (ours, stock))
    assert first["entropy"] == pytest.approx(second["entropy"], abs=1e-3)


def test_trls_sampler_takes_nothing_from_the_models_defaults(grpo):
    assert metrics_of(grpo(pack=False, rollouts=8).parent)["flat_groups"] < 1


def test_rewards_are_for_right_answers_alone(tiny_model):
    chat = Chat(ModelSpec(name=str(tiny_model)))
    ad, _, vs, *_ = questions(STORIES)
    rows = [SimpleNamespace(example=SimpleNamespace(question=question)) for question in (ad, vs)]
    trainer = SimpleNamespace(_rows=rows, _chat=chat, eos_token_ids=[chat.end_of_turn])

    def reward(row, text, cut=False):
        return StoryTrainer.grade(trainer, [str(row)], [chat.reply_ids(text)[: -1 if cut else None]])[0]

    assert reward(0, ad.answer) == reward(0, trace_text(ad.answer)) == reward(1, vs.answer) == 1
    assert reward(0, trace_text("B")) == reward(0, trace_text("")) == reward(0, "A, B, C") == 0
    assert reward(0, trace_text(ad.answer) + ".", cut=True) == reward(0, f"<think>{ad.answer}") == 0
    held, other = vs.row["gold"][0], min(set(range(1, 5)) - set(vs.row["gold"]))
    assert reward(1, f"{held}, {other}") == 0.5
    everything = ", ".join(map(str, range(1, 16)))
    assert reward(1, everything) == reward(1, f"{held}") == reward(1, f"{held}, {held}") == 0


def test_an_sft_adapter_is_trained_further_and_its_history_kept(grpo, guesser, sft_adapter):
    adapter = grpo(model={"name": f"hf:{guesser}", "adapter": sft_adapter}, seed=5, learning_rate=1e-3)
    assert 1e-4 < largest_gap(adapter, sft_adapter) < 3e-3
    training = read_json(adapter / "training.json")
    assert (training["stories"], training["mode"]) == (["s0", "s3", "s8"], "score")
    assert len(training["statements"]) == 6
    assert [stage["kind"] for stage in training["stages"]] == ["sft", "grpo"]


@pytest.mark.parametrize("spoil", [lambda k, w: (k.replace("model.", "net."), w), lambda k, w: (k, w * 0)])
def test_an_adapter_that_does_nothing_is_refused(grpo, guesser, sft_adapter, tmp_path, spoil):
    spoiled = shutil.copytree(sft_adapter, tmp_path / "spoiled")
    save_file(
        dict(spoil(*item) for item in weights_of(sft_adapter).items()), spoiled / "adapter_model.safetensors"
    )
    with pytest.raises(InputError, match=r"does not fit|unchanged"):
        grpo(model={"name": f"hf:{guesser}", "adapter": spoiled})


def test_cut_off_rollouts_stop_the_run_with_the_cause(grpo, tmp_path, monkeypatch):
    for _ in range(2):
        with pytest.raises(
            NoSignal, match=r"in 2 steps: 100% of groups .* 100% of rollouts .* raise max_tokens"
        ):
            grpo(max_tokens=1, steps=50, patience=2)
        monkeypatch.setattr(runtime, "load_weights", None)
    assert metrics_of(tmp_path / "run")["cut_off"] == 1
    assert not (tmp_path / "run" / "adapter").exists()


def test_equal_rewards_stop_the_run_with_the_cause(grpo):
    with pytest.raises(NoSignal, match=r" 0% of rollouts were cut off.*No rollout was right"):
        grpo(tasks="vs", temperature=0.3)


@pytest.mark.parametrize("beta", [0.0, 0.1])
def test_an_interrupted_run_ends_as_an_unbroken_one(grpo, monkeypatch, beta, capsys):
    settings = {"steps": 5, "learning_rate": 1e-3, "trainer": {"save_steps": 2, "beta": beta}}
    unbroken = grpo("unbroken", **settings)

    def interrupt(self, args, state, control, **_):
        if state.global_step == 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(monitor.Monitor, "on_step_end", interrupt)
        grpo(**settings)
    resumed = grpo(**settings)
    assert "checkpoint-2" in capsys.readouterr().err
    assert largest_gap(unbroken, resumed) < 1e-6
    curves = [list(read_rows(adapter.parent / "curves.jsonl")) for adapter in (unbroken, resumed)]
    assert [row.get("reward") for row in curves[0]] == [row.get("reward") for row in curves[1]]


def test_every_stage_releases_its_model(grpo, tmp_path, guesser, monkeypatch):
    loaded, load = [], runtime.load_weights

    def watched(*arguments, **options):
        model = load(*arguments, **options)
        loaded.append(weakref.ref(model.lm_head.weight))
        return model

    monkeypatch.setattr(runtime, "load_weights", watched)
    data = str(tmp_path / "stories.jsonl")
    train_sft(SftSettings(data=data, model=str(guesser), answers_only=True, steps=1), tmp_path / "sft")
    assert loaded[0]() is None
    grpo()
    assert loaded[1]() is None
    with pytest.raises(NoSignal) as held:
        grpo("flat", max_tokens=1)
    assert held.value and loaded[2]() is None


def test_vllm_is_sized_from_the_data(guesser):
    rows = [SimpleNamespace(pair=SimpleNamespace(prompt=[0] * length)) for length in (900, 1200)]
    settings = GrpoSettings(stories="s", model=f"vllm:{guesser}", prompts_per_step=5)
    budget = Budget.of(settings, Device(gpu=True, memory=79 * GIB))
    plan = grpo_plan.plan(settings, budget, [rows], [], 512, packed=True).trainer
    assert plan["vllm_max_model_length"] == 1712
    assert (plan["per_device_train_batch_size"], plan["gradient_accumulation_steps"]) == (8, 10)


def test_the_checkpoint_with_the_best_validation_reward_is_kept(grpo, tmp_path, monkeypatch):
    held = story_file(tmp_path / "held.jsonl", [story(8)])
    seen, grade = {}, StoryTrainer.grade

    def best_at_step_two(self, prompts, replies):
        if self.model.training:
            return grade(self, prompts, replies)
        seen[self.state.global_step] = {
            k: v.clone() for k, v in get_peft_model_state_dict(self.model).items()
        }
        return [float(self.state.global_step == 2)] * len(prompts)

    monkeypatch.setattr(StoryTrainer, "grade", best_at_step_two)
    adapter = grpo(validation=held, steps=5, learning_rate=1e-3, rollouts=8)
    metrics = metrics_of(adapter.parent)
    assert (metrics["best_step"], metrics["eval_reward"], metrics["validation_rows"]) == (2, 1, 2)
    curve = list(read_rows(adapter.parent / "curves.jsonl"))
    assert [row["eval_reward"] for row in curve if "eval_reward" in row] == [0, 1, 0, 0, 0]
    saved = weights_of(adapter)
    assert all(torch.equal(saved[name], seen[2][name]) for name in saved)
    assert not all(torch.equal(saved[name], seen[5][name]) for name in saved)
    assert "s8" not in read_json(adapter / "training.json")["stories"]


def test_what_a_colocated_engine_sets_does_not_reach_later_stages(monkeypatch):
    monkeypatch.setenv("MASTER_PORT", "1")
    before = dict(os.environ)
    with colocated.environment(SimpleNamespace(use_vllm=False)):
        os.environ.update(VLLM_ENABLE_V1_MULTIPROCESSING="0", WORLD_SIZE="1", MASTER_PORT="2")
    assert dict(os.environ) == before
