"""What `cqgen run` refuses before it pays for anything."""

import json
import shutil
from types import SimpleNamespace

import pytest
import yaml
from scripted_models import crew, survey
from support import cqgen, error_body, serve

from cqgen.errors import InputError
from cqgen.experiment import preflight
from cqgen.experiment.order import Stage
from cqgen.experiment.settings import ExperimentSettings
from cqgen.experiment.stages import run_experiment
from cqgen.store.runs import Manifest
from cqgen.store.storage import write_json
from cqgen.train.settings import DistillSettings


def answer(body):
    if body["model"] == "typo":
        return 404, error_body("The model `typo` does not exist.", code="model_not_found")
    if body["model"] == "fussy":
        return 400, error_body("No.")
    return "OK" if body["messages"] == preflight.PROBE.messages else crew()(body)


@pytest.fixture
def server():
    with serve(answer) as running:
        yield running


@pytest.fixture
def config(tmp_path, server, tiny_model):
    return {
        "model": f"hf:{tiny_model}",
        "generate": {"values": str(survey(tmp_path)), "stories": 2, "writer": server.model("writer")},
        "distill": {"stories": "generated", "teacher": server.model("teacher")},
        "sft": {"data": "distilled"},
        "eval": {"stories": "starter:cue-test"},
    }


def refused(config, tmp_path, message):
    with pytest.raises(InputError, match=message):
        run_experiment(ExperimentSettings.parse(config), tmp_path / "out")
    assert not (tmp_path / "out" / "generate").exists()


def teaching(teacher):
    return [Stage("distill", DistillSettings(stories="s", teacher=teacher))]


@pytest.mark.model
def test_a_teacher_that_does_not_exist_stops_the_run_before_any_story(config, server, tmp_path):
    config["distill"]["teacher"] = server.model("typo")
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    done = cqgen("run", tmp_path / "config.yaml", "--out", tmp_path / "out", status=2)
    assert "distill, teacher" in done.stderr and "was not found" in done.stderr
    assert [body["model"] for body in server.bodies] == ["writer", "typo"]
    assert all(body["messages"] == preflight.PROBE.messages for body in server.bodies)
    assert not (tmp_path / "out" / "generate").exists()


@pytest.mark.model
@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", None, "before, model: .* no config.json"),
        ("config.json", json.dumps({"model_type": "unheard-of"}), "cannot load the config"),
        ("model.safetensors", None, "no .safetensors"),
        ("chat_template.jinja", "{{ raise_exception('Roles must alternate') }}", "template .* alternate"),
        ("chat_template.jinja", "{{ messages[-1].content }}<think>", "starts every reply by thinking"),
    ],
)
def test_a_broken_model_is_refused_with_no_request(
    config, server, tmp_path, tiny_model, file, content, message
):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    if content:
        (folder / file).write_text(content)
    else:
        (folder / file).unlink()
    refused(config | {"model": f"hf:{folder}"}, tmp_path, message)
    assert not server.bodies


@pytest.mark.model
def test_a_checker_of_the_wrong_kind_and_a_wrong_trainer_key_are_refused(config, tmp_path, tiny_model):
    checked = config["generate"] | {"checker": f"nli:{tiny_model}"}
    refused(config | {"generate": checked}, tmp_path, "generate, checker: .* three-way NLI")
    tuned = config["sft"] | {"trainer": {"wieght_decay": 0.1}}
    refused(config | {"sft": tuned}, tmp_path, "sft, student: .* did you mean 'weight_decay'")


def test_a_server_that_fails_the_trial_is_refused(server, tmp_path):
    with pytest.raises(InputError, match=r"failed a trial request \(HTTP 400"):
        preflight.check_stages(teaching(server.model("fussy")), tmp_path)


def test_a_server_is_tried_once_and_not_for_a_finished_stage(server, tmp_path):
    preflight.check_stages(teaching(server.model()) * 2, tmp_path)
    assert len(server.bodies) == 1
    (tmp_path / "distill").mkdir()
    finished = Manifest(kind="distill", status="complete", config={}, fingerprint={})
    write_json(tmp_path / "distill" / "manifest.json", finished)
    preflight.check_stages(teaching(server.model("typo")), tmp_path)
    assert len(server.bodies) == 1


def test_a_full_disk_is_refused_before_any_request(server, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=2**30 // 10))
    with pytest.raises(InputError, match=r"has 0\.1 GiB free, and this run needs about 0\.5"):
        preflight.check_stages(teaching(server.model()), tmp_path)
    assert not server.bodies


def test_weights_that_are_yet_to_be_downloaded_need_room_too(tmp_path, monkeypatch):
    names = ("model-1-of-2.safetensors", "model-2-of-2.safetensors", "original/model.safetensors")
    listing = SimpleNamespace(siblings=[SimpleNamespace(rfilename=name, size=4 * 2**30) for name in names])
    monkeypatch.setattr("huggingface_hub.model_info", lambda *given, **options: listing)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(preflight, "_check_files", lambda spec, role: None)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=8 * 2**30))
    with pytest.raises(InputError, match=r"needs about 8\.5 GiB"):
        preflight.check_stages(teaching("hf:owner/large"), tmp_path)
