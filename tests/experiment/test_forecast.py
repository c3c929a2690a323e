"""`--dry-run`, against what the same command then uses."""

import json
import re

import pytest
from companion_support import mmlu, msqa_judge, questions, votes
from companion_support import save as save_rows
from eval_support import perfect, save, twins
from scripted_models import crew, survey
from support import cqgen, prompt_of, serve
from training_support import metrics_of

from cqgen.data.stories import load_stories
from cqgen.domain.text import word_count
from cqgen.eval.benchmarks.companion_settings import SHAPES
from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.experiment.forecast import stand_ins
from cqgen.experiment.forecast.calls import Calls, Tokens
from cqgen.experiment.forecast.prices import price_range
from cqgen.experiment.forecast.show import show_forecast
from cqgen.experiment.forecast.stages import forecast
from cqgen.experiment.preflight import PROBE
from cqgen.experiment.settings import ExperimentSettings
from cqgen.experiment.stages import run_experiment
from cqgen.generate.settings import GenerateSettings
from cqgen.models import ModelSpec
from cqgen.models.local import runtime
from cqgen.models.memory import inference_gib
from cqgen.store.runs import read_manifest
from cqgen.train.distill import distill
from cqgen.train.settings import DistillSettings, SftSettings
from cqgen.train.sft import job_of


def used(folder, key="requests"):
    return {role: totals[key] for role, totals in read_manifest(folder).usage.items()}


def least_calls(stage):
    return {role: calls.least.calls for role, calls in stage.calls.items()}


def test_an_evaluation_with_controls_and_a_judge_makes_the_calls_foreseen(tmp_path):
    with serve(perfect) as server:
        models = {"model": server.model(), "judge": server.model("judge")}
        settings = EvalSettings(
            stories=str(save(tmp_path, twins(6))), tasks=("ad", "vs", "ve"), controls=True, **models
        )
        [stage] = forecast(settings).stages
        assert not server.bodies
        evaluate(settings, tmp_path / "run")
    assert least_calls(stage) == used(tmp_path / "run")
    asked = stage.calls["model"]
    assert asked.least.prompt == round(used(tmp_path / "run", "prompt_characters")["model"] / 4)
    assert asked.most.reply == sum(body["max_tokens"] for body in server.bodies if body["model"] != "judge")
    assert asked.exact_calls and not asked.exact_tokens and not stage.calls["judge"].exact_calls


def test_companions_make_the_calls_foreseen(tmp_path):
    def answer(body):
        if "Write the criteria" in prompt_of(body):
            return json.dumps({"criteria": [{"text": "kind", "dimension": "safety", "excerpt": None}]})
        judges = {"msqa": lambda: msqa_judge(prompt_of(body)), "rubric": lambda: votes(body)}
        return judges.get(body["model"], lambda: "B")()

    with serve(answer) as server:
        panel = dict.fromkeys(("judge", "second_judge", "arbiter"), server.model("rubric"))
        for task, rows, own in (
            ("global-mmlu", mmlu(), {"shots": 0}),
            ("msqa", questions(4), {"judge": server.model("msqa"), "samples": 2}),
            ("rubric", [{"prompt": "Hi"}, {"prompt": "Ho"}], panel),
        ):
            source = save_rows(tmp_path / task / "en.jsonl", rows)
            settings = SHAPES[task].parse({"source": source, "model": server.model()} | own)
            [stage] = forecast(settings).stages
            evaluate(settings, tmp_path / task / "run")
            assert {role: n for role, n in least_calls(stage).items() if n} == used(tmp_path / task / "run")
    assert stage.calls["arbiter"].most.calls == 2


def test_a_teacher_that_is_always_wrong_takes_the_most_calls_foreseen(tmp_path):
    with serve(lambda body: "Hmm.") as server:
        teacher = {"name": server.model(), "thinking_tokens": 100}
        settings = DistillSettings(stories=str(save(tmp_path, twins(2))), teacher=teacher, tasks=("ad", "vs"))
        calls = forecast(settings).stages[0].calls["teacher"]
        distill(settings, tmp_path / "run")
    assert calls.most.calls == 3 * calls.least.calls == len(server.bodies)
    assert calls.most.reply == 1124 * len(server.bodies)


def test_stand_ins_have_the_planned_size_and_every_trace_can_be_trained_on(tmp_path):
    stand_ins.write_stories(GenerateSettings(stories=6, words=(200, 400), writer="batch:w"), tmp_path / "s")
    stories = load_stories(str(tmp_path / "s"))
    assert [len(story.values) for story in stories] == [5] * 6
    assert all(300 <= sum(word_count(turn.text) for turn in story.turns) < 400 for story in stories)
    teaching = DistillSettings(stories=str(tmp_path / "s"), teacher="batch:t", tasks=("ad", "vs"))
    stand_ins.write_traces(teaching, tmp_path / "t")
    corpus = job_of(SftSettings(data=str(tmp_path / "t"), model="m"), tmp_path).corpus
    assert [len(examples) for examples in corpus.stories] == [5 + 1] * 6


def test_a_price_is_that_of_the_mean_call_or_unknown():
    def price(name):
        # In all, this is far past the length at which one prompt's rate doubles.
        tokens = Tokens(calls=10_000, prompt=10_000_000, reply=2_000_000)
        return price_range(ModelSpec(name=name), Calls(tokens, tokens.times(2), 1200))

    # $0.10 and $0.50 a million tokens, and half of that in batches.
    assert price("openai:gpt-6-luna") == pytest.approx((1, 4))
    assert price("batch:gpt-6-luna") == pytest.approx((0.5, 2))
    assert price("openai:gpt-6-luna@http://127.0.0.1:1/v1") is price("openai:unheard-of") is None
    assert price("hf:gpt-6-luna") == (0, 0)


@pytest.mark.parametrize(("command", "flag"), [("eval", "--model"), ("distill", "--teacher")])
def test_a_dry_run_needs_no_key_and_writes_nothing(tmp_path, command, flag):
    arguments = [command, "starter:cue-test", flag, "openai:gpt-6.2-sol", "--dry-run", "--out"]
    done = cqgen(*arguments, tmp_path / "run")
    assert re.search(r" 64(–192)? +~", done.stdout) and re.search(r"Price: ~\$0\.\d\d–\d", done.stdout)
    assert not list(tmp_path.iterdir())


@pytest.mark.model
@pytest.mark.parametrize("trainer", [["sft", "--answers-only"], ["grpo"]])
def test_a_trainers_dry_run_prints_steps_and_memory(tiny_model, trainer, capsys):
    from cqgen.cli import app

    arguments = [
        "train",
        *trainer,
        "starter:cue-test",
        "--model",
        str(tiny_model),
        "--steps",
        "7",
        "--dry-run",
    ]
    app(arguments, standalone_mode=False)
    assert re.search(rf"{trainer[0]} +7 +~.* ~\d+\.\d\n", capsys.readouterr().out.replace(" \n", "\n"))


@pytest.mark.model
def test_a_local_models_prompt_tokens_are_exact_and_no_weights_load(tmp_path, tiny_model, monkeypatch):
    source = str(save(tmp_path, twins(2)))
    settings = EvalSettings(stories=source, model=f"hf:{tiny_model}", mode="direct", max_tokens=1)
    with monkeypatch.context() as patch:
        patch.setattr(runtime, "load_weights", None)
        [stage] = forecast(settings).stages
    evaluate(settings.model_copy(update={"ask_again": False}), tmp_path / "run")
    assert stage.calls["model"].least.prompt == used(tmp_path / "run", "prompt_tokens")["model"]
    assert stage.calls["model"].exact_tokens and stage.peak_gib > 0


@pytest.mark.model
def test_an_experiment_is_foreseen_before_its_stories_exist(tmp_path, tiny_model):
    def answer(body):
        if body["messages"] == PROBE.messages:
            return "OK"
        if body["model"] == "writer":
            return crew()(body)
        # The writer's tags give each attitude away.
        number = re.search(r"Statement: \w+ matter(!*)", prompt_of(body))[1].count("!")
        tag = re.search(rf"<{number}\|(.*?)>", prompt_of(body))
        return f'Related speech: "{tag[0]}"\nAnalysis: plain.\nAnswer: {tag[1]}'

    out = tmp_path / "out"
    with serve(answer) as server:
        written = {"values": str(survey(tmp_path)), "stories": 4, "words": [25, 80], "values_per_story": 3}
        settings = ExperimentSettings.parse(
            {
                "model": f"hf:{tiny_model}",
                "generate": written | {"writer": server.model("writer")},
                "distill": {"stories": "generated", "teacher": server.model("teacher")},
                "sft": {"data": "distilled", "epochs": 2},
                "eval": {"stories": "starter:cue-test", "limit": 4},
            }
        )
        foreseen = forecast(settings, out)
        assert not server.bodies and not out.exists()
        run_experiment(settings, out)
    stages = {stage.name: stage for stage in foreseen.stages}
    assert list(stages) == ["generate", "before", "distill", "sft", "after"]
    assert "stories and traces are not written yet" in foreseen.notes[0]
    for name in ("generate", "before", "distill", "after"):
        assert least_calls(stages[name]) == used(out / name)
    assert stages["before"].calls["model"].exact_calls and not stages["distill"].calls["teacher"].exact_calls
    assert stages["sft"].training.steps == metrics_of(out / "sft")["steps"] == 8
    assert not forecast(settings, out).stages


@pytest.mark.model
def test_engines_that_are_loaded_together_add_up_and_show_their_room(tmp_path, tiny_model, capsys):
    def engine(share):
        return {
            "name": f"vllm:{tiny_model}",
            "engine": {"gpu_memory_utilization": share, "max_model_len": 4096},
        }

    settings = ExperimentSettings.parse(
        {
            "model": f"hf:{tmp_path / 'absent' / 'model'}",
            "generate": {"stories": 2, "writer": engine(0.5), "checker": engine(0.0001)},
            "sft": {"data": "generated", "answers_only": True},
            "eval": {"stories": "starter:cue-test"},
        }
    )
    written, before, *_ = forecast(settings).stages
    spec = ModelSpec.parse(engine(0.5))
    assert written.peak_gib == pytest.approx(2 * inference_gib(spec, 4096))
    assert written.engines[0].cache_room(24) == pytest.approx(12 - inference_gib(spec, 0))
    assert before.peak_gib is None and before.calls["model"].least.calls
    show_forecast(settings)
    printed = capsys.readouterr().out
    assert re.search(r"generate checker +0%.* too little", printed) and re.search(r"sft +unknown", printed)
