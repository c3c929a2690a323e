"""`cqgen run`: its configs, and every stage once on a real model."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
import yaml
from genai_prices import Usage, calc_price
from openai.types.shared import chat_model
from scripted_models import crew, survey
from support import SMALL_MODEL, cqgen, prompt_of, serve

from cqgen.errors import InputError
from cqgen.experiment.order import in_order
from cqgen.experiment.preflight import PROBE
from cqgen.experiment.settings import BUILT_IN, ExperimentSettings, read_config, stages_of
from cqgen.experiment.stages import run_experiment
from cqgen.store.storage import read_json, read_rows, write_rows

ROOT = Path(__file__).parents[2]
ON_TRACES = {"answers_only": False, "excerpts": False, "word_labels": False}


def stages(config):
    return stages_of(ExperimentSettings.parse(read_config(config)), Path("out"))


def write(folder, config):
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return folder / "config.yaml"


@pytest.mark.parametrize("name", ["quickstart", "gpu", "paper"])
def test_a_shipped_config_is_valid_and_has_one_copy(name):
    made = stages(name)
    assert made.generate and made.sft and made.grpo and made.eval.controls
    assert (ROOT / "configs" / f"{name}.yaml").resolve() == (BUILT_IN / f"{name}.yaml").resolve()


def test_a_config_extends_another_key_by_key(tmp_path):
    made = stages(write(tmp_path, {"extends": "gpu", "seed": 7, "generate": {"stories": 20}, "grpo": None}))
    assert (made.generate.stories, made.generate.writer.target) == (20, "Qwen/Qwen3-14B-FP8")
    assert made.grpo is None and made.sft.seed == made.eval.seed == 7
    assert made.sft.data == (str(Path("out/distill")),) and made.eval.stories == str(
        Path("out/generate/test.jsonl")
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sfft": {}}, "did you mean 'sft'"),
        ({"grpo": {"rolouts": 2}}, "section grpo: unknown key 'rolouts'; did you mean 'rollouts'"),
        ({"eval": {"stories": "generated:test"}}, "set generate.splits"),
        ({"eval": {"stories": "nowhere.jsonl"}}, "nowhere.jsonl"),
        ({"reader": {"eval": {"stories": "generated"}}}, "also trained on"),
        ({"reader": {"model": "hf:m"}}, "name an NLI model"),
        ({"eval": {"stories": "generated"}, "grpo": {"stories": "generated"}}, "also trained on"),
        ({"sft": {"validation": "starter:cue-test"}}, "validated on"),
        ({"grpo": {"validation": "starter:cue-test"}}, "validated on"),
        ({"grpo": {"stories": str(ROOT / "cqgen/data/starter/cue-test.jsonl")}}, "also trained on"),
        ({"sft": {"data": "generated"} | ON_TRACES}, "has no traces"),
        ({"generate": {"splits": {"train": 19, "test": 1}}}, "too small"),
        ({"eval": {"model": "other"}}, "set once"),
        ({"generate": {"values": "nowhere.csv"}}, "nowhere.csv"),
        ({"sft": None, "grpo": None}, "no 'after'"),
        ({"format": 2}, "upgrade"),
        ({"extends": "config.yaml"}, "extends itself"),
    ],
)
def test_a_slip_in_any_stage_is_refused_before_the_first_starts(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        config = read_config(write(tmp_path, {"extends": "quickstart"} | changes))
        run_experiment(ExperimentSettings.parse(config), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_help_and_http_runs_never_import_torch(tmp_path):
    def answer(body):
        return "Answer: A" if prompt_of(body).startswith("Conversation:") else crew()(body)

    program = (
        "import json, sys\nfrom cqgen.cli import app\n"
        "for arguments in json.loads(sys.argv[1]): app(arguments, standalone_mode=False)\n"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    with serve(answer) as server:
        model = server.model()
        commands = [
            "--help",
            f"generate --values {survey(tmp_path).name} --stories 2 --set words=[25,80] "
            f"--writer {model} --out g",
            f"check g --checker {model} --out c",
            f"eval g --model {model} --out e",
            "compare e e --out d",
        ]
        arguments = json.dumps([command.split() for command in commands])
        done = subprocess.run(
            [sys.executable, "-c", program, arguments], cwd=tmp_path, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr
    assert read_json(tmp_path / "e" / "metrics.json")["ad"]["status"]["ok"] == 10


def tiny_stories(path, subject):
    lines = {"agree": f"I love {subject}.", "disagree": f"I hate {subject}."}
    value = {"statement": f"{subject.title()} are good.", "options": list(lines)}
    stories = [
        {
            "id": side,
            "pair": subject,
            "turns": [{"speaker": "Ana", "text": line}],
            "values": [value | {"attitude": side, "evidence": [0]}],
        }
        for side, line in lines.items()
    ]
    write_rows(path, stories)
    return str(path)


@pytest.mark.model
def test_every_stage_runs_on_a_real_model_and_a_second_call_repeats_nothing(tmp_path, tiny_reader):
    def teacher(body):
        # A model this small gives no trace that quotes its story, so the teacher is scripted.
        if body["messages"] == PROBE.messages:
            return "OK"
        line = re.search(r"Ana: (.*)", prompt_of(body))[1]
        return (
            f'Related speech: "{line}"\nAnalysis: plain.\nAnswer: {"agree" if "love" in line else "disagree"}'
        )

    train, test = (
        tiny_stories(tmp_path / "train.jsonl", "cats"),
        tiny_stories(tmp_path / "test.jsonl", "trains"),
    )
    out = tmp_path / "out"
    with serve(teacher) as server:
        config = {
            "model": f"hf:{SMALL_MODEL}",
            "notes": ["A toy run."],
            "generate": {
                "stories": 2,
                "values_per_story": 1,
                "words": [20, 60],
                "writer": f"hf:{SMALL_MODEL}",
            }
            | {"candidates": 1, "repairs": 0},
            "reader": {
                "model": f"nli:{tiny_reader}",
                "sft": {"data": ["generated", train], "steps": 2},
                "eval": {"stories": test},
            },
            "distill": {"stories": train, "teacher": server.model()},
            "sft": {"data": "distilled", "with_answers": True, "epochs": 2, "learning_rate": 1e-3},
            "grpo": {
                "stories": ["generated", train],
                "mode": "direct",
                "rollouts": 8,
                "max_tokens": 3,
                "epochs": 1,
            },
            "eval": {"stories": test, "tasks": ["ad", "vs", "ve"], "max_tokens": 12, "controls": False}
            | {"judge": server.model()},
        }
        done = cqgen("run", write(tmp_path, config), "--out", out)
        files = {
            path: path.stat().st_mtime_ns
            for path in out.rglob("*")
            if path.name in ("calls.jsonl", "adapter_model.safetensors")
        }
        asked = len(server.bodies)
        again = cqgen("run", tmp_path / "config.yaml", "--out", out)
    assert len(server.bodies) == asked
    ran = [path.parent for path in out.rglob("manifest.json") if path.parent.name not in ("out", "compare")]
    assert sorted(ran) == sorted(
        out / stage.name for stage in in_order(stages(tmp_path / "config.yaml"), True)
    )
    assert files == {path: path.stat().st_mtime_ns for path in files} and again.stdout == done.stdout
    assert "A toy run." in done.stdout and str(out / "report.html") in done.stdout
    tuned = read_json(out / "reader" / "compare" / "comparison.json")
    assert tuned["runs"][1]["config"]["model"]["adapter"] == str(out / "reader" / "sft" / "adapter")
    assert re.search(r"no story +0.500 +0.500 +0.500", done.stdout)
    assert (
        "2 new stories kept" in done.stdout
        and "Reader: before and after" in (out / "report.html").read_text()
    )
    assert len(list(read_rows(out / "generate" / "stories.jsonl"))) == 2
    evaluations = ("before", "after-sft", "after")
    logprobs = [next(read_rows(out / stage / "predictions.jsonl"))["logprobs"] for stage in evaluations]
    assert logprobs[0] != logprobs[1] != logprobs[2]
    comparison = read_json(out / "compare" / "comparison.json")
    assert comparison["ad"]["f1"]["after"] == read_json(out / "after" / "metrics.json")["ad"]["f1"]
    assert {read_json(path)["status"] for path in out.rglob("manifest.json")} == {"complete"}


def test_every_hosted_model_that_is_named_is_current_and_has_a_price():
    current = set(get_args(chat_model.ChatModel))
    deprecated = inspect.getsource(chat_model).partition("Deprecated values")[2]
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *BUILT_IN.glob("*.yaml")]
    named = {
        name for page in pages for name in re.findall(r"openai:((?:gpt|o\d)[\w.-]*\w)", page.read_text())
    }
    assert len(named) >= 3 and '"gpt-4o"' in deprecated
    for name in named:
        assert name in current and f'"{name}"' not in deprecated
        assert calc_price(Usage(input_tokens=1000), name, provider_id="openai").total_price > 0
