"""Training in processes of its own: launched by accelerate, killed, and the GPU check."""

import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from training_support import largest_gap, metrics_of, story, story_file

from cqgen.errors import InputError
from cqgen.models import ModelSpec
from cqgen.store.storage import read_rows
from cqgen.train import launch, serve
from cqgen.train.grpo import train_grpo
from cqgen.train.settings import GrpoSettings, NoSignal, SftSettings
from cqgen.train.sft import train_sft

pytestmark = pytest.mark.model

TRAIN = Path(__file__).parents[2] / "train"
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}


@pytest.fixture
def data(tmp_path):
    return story_file(tmp_path / "stories.jsonl", [story(n, values=1 + n % 3) for n in range(4)])


def test_two_processes_train_the_adapter_that_one_would(tmp_path, tiny_model, data):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [
        "--config_file",
        TRAIN / "accelerate" / "cpu.yaml",
        "--main_process_port",
        port,
        TRAIN / "sft.py",
    ]
    arguments = [data, "--answers-only", "--model", tiny_model, "--epochs", 1, "--learning-rate", 0.1]
    arguments += ["--set", "trainer.optim=sgd", "--set", "trainer.max_grad_norm=0", "--out", tmp_path / "two"]
    command = [sys.executable, "-m", "accelerate.commands.launch", *map(str, launcher + arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | ENVIRONMENT, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Adapter:") == 1 and "{" not in done.stdout
    trainer = {"optim": "sgd", "max_grad_norm": 0, "gradient_accumulation_steps": 2}
    settings = {"answers_only": True, "epochs": 1, "learning_rate": 0.1, "trainer": trainer}
    one = train_sft(SftSettings(data=data, model=str(tiny_model), **settings), tmp_path / "one")
    metrics = metrics_of(tmp_path / "two")
    assert (metrics["processes"], metrics["steps"], metrics["tokens"]) == (2, 2, metrics["epoch_tokens"])
    assert largest_gap(one, tmp_path / "two" / "adapter") < 1e-6


@pytest.fixture
def two_gpus(monkeypatch):
    """Only this process sees them, so its children train on the CPU."""
    monkeypatch.setattr(launch, "visible_gpus", lambda: 2)


def test_several_gpus_are_all_used_and_a_finished_run_starts_none(tmp_path, tiny_model, data, monkeypatch):
    def settings(**trainer):
        trainer |= {"optim": "sgd", "max_grad_norm": 0}
        recipe = {"answers_only": True, "epochs": 1, "learning_rate": 0.1, "trainer": trainer}
        return SftSettings(data=data, model=str(tiny_model), **recipe)

    one = train_sft(settings(gradient_accumulation_steps=2), tmp_path / "one")
    monkeypatch.setattr(launch, "visible_gpus", lambda: 2)
    two = train_sft(settings(), tmp_path / "two")
    assert metrics_of(two.parent)["processes"] == 2 and largest_gap(one, two) < 1e-6
    assert all("Supervised training" in (each.parent / "report.html").read_text() for each in (one, two))
    monkeypatch.setattr(launch, "train_in_processes", None)
    assert train_sft(settings(), tmp_path / "two") == two


def test_an_error_in_launched_processes_comes_through_as_itself(tmp_path, tiny_model, data, two_gpus, capfd):
    settings = GrpoSettings(stories=data, model=f"hf:{tiny_model}", rollouts=2, max_tokens=1, steps=1)
    with pytest.raises(NoSignal, match="cut off"):
        train_grpo(settings, tmp_path / "run")
    assert metrics_of(tmp_path / "run")["processes"] == 2
    assert "no learning signal" in (tmp_path / "run" / "report.html").read_text()
    assert "Traceback" not in capfd.readouterr().err


def test_an_error_of_the_first_process_alone_keeps_its_status(tmp_path, tiny_model, data, two_gpus, capfd):
    with pytest.raises(InputError, match="not a cqgen run"):
        train_sft(SftSettings(data=data, model=str(tiny_model), answers_only=True), tmp_path)
    assert "Traceback" not in capfd.readouterr().err


def test_the_reader_and_a_launched_process_are_not_spread_further(two_gpus, monkeypatch):
    language_model, reader = (SftSettings(data="d", model=name) for name in ("m", "nli:m"))
    assert (launch.process_count(language_model), launch.process_count(reader)) == (2, 1)
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert not launch.is_needed() and launch.process_count(language_model) == 3


def test_killed_training_resumes_from_its_checkpoint(tmp_path, tiny_model, data, capsys):
    out = tmp_path / "killed"
    arguments = ["train", "sft", data, "--answers-only", "--model", tiny_model, "--steps", 40, "--out", out]
    with subprocess.Popen(
        [sys.executable, "-m", "cqgen", *map(str, arguments)], env=os.environ | ENVIRONMENT
    ) as child:
        while len(list(read_rows(out / "curves.jsonl"))) < 7:
            assert child.poll() is None
            time.sleep(0.01)
        child.kill()
    (out / "checkpoints" / "checkpoint-39").mkdir()  # As a kill in the middle of a save leaves it.
    settings = SftSettings(data=data, model=str(tiny_model), answers_only=True, steps=40)
    resumed = train_sft(settings, out)
    assert "Resuming from" in capsys.readouterr().err
    unbroken = train_sft(settings, tmp_path / "unbroken")
    assert largest_gap(resumed, unbroken) < 1e-5
    assert [row["step"] for row in read_rows(out / "curves.jsonl")] == list(range(1, 41))
    assert metrics_of(out)["tokens"] == metrics_of(unbroken.parent)["tokens"]
    assert not (out / "checkpoints").exists()


def test_the_gpu_check_runs_offline_at_toy_size(tmp_path):
    environment = os.environ | ENVIRONMENT | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    checks = ["Learning, 4-bit", "SFT, checkpointing", "GRPO, 16 tokens", "Scoring", "Reader", "Tiny gpt-oss"]
    command = [sys.executable, TRAIN / "gpu_check.py", "--tiny", *(f"--only={name}" for name in checks)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    rows = {
        cells[1]: cells[2:] for line in done.stdout.splitlines()[4:] for cells in [re.split(r" ?\| ?", line)]
    }
    assert list(rows) == checks and all(row[0] == "ok" for row in rows.values())
    assert all(float(rows[name][1].replace(",", "")) > 0 for name in checks[1:3])


def test_serving_without_vllm_says_how_to_install_it(tiny_model, monkeypatch):
    monkeypatch.setattr("cqgen.models.local.vllm.find_spec", lambda name: None)
    server = serve.running(ModelSpec(name=str(tiny_model)), "127.0.0.1", 0, 1, [])
    with pytest.raises(InputError, match="pip install"), server:
        pass


def test_a_taken_port_is_refused(tiny_model, monkeypatch):
    monkeypatch.setattr(serve, "require_vllm", lambda: None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        server = serve.running(ModelSpec(name=str(tiny_model)), *taken.getsockname(), 1, [])
        with pytest.raises(InputError, match="another --port"), server:
            pass
