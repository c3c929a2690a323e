"""`cqgen serve` with a real vLLM server."""

import os
import subprocess
import sys

import psutil
import pytest
from support import SMALL_MODEL, vllm_environment
from training_support import story, story_file

from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.store.storage import read_rows
from cqgen.train.settings import SftSettings
from cqgen.train.sft import train_sft

pytestmark = [pytest.mark.vllm, pytest.mark.model]

TOLERANCE = 1e-3


def test_base_and_adapter_are_served_as_transformers_computes_them(tmp_path, monkeypatch):
    # In process, a label is one token, so only that spelling is read from the server too.
    monkeypatch.setattr("cqgen.models.remote.wire._unpadded", str)
    data = story_file(tmp_path / "stories.jsonl", [story(0), story(1)])
    local = f"hf:{SMALL_MODEL}"
    # vLLM has no rank 4, so it must be rounded up.
    settings = SftSettings(data=data, model=local, answers_only=True, steps=2, lora={"r": 4})
    adapter = train_sft(settings, tmp_path / "sft")

    def logprobs(name, model):
        evaluate(EvalSettings(stories=data, model=model, mode="score"), tmp_path / name)
        rows = sorted(read_rows(tmp_path / name / "predictions.jsonl"), key=lambda row: row["id"])
        return [logprob for row in rows for logprob in row["logprobs"]]

    expected = {"base": logprobs("hf-base", local)}
    expected["adapter"] = logprobs("hf-adapter", {"name": local, "adapter": adapter})
    assert expected["base"] != pytest.approx(expected["adapter"], abs=100 * TOLERANCE)

    command = [sys.executable, "-m", "cqgen", "serve", SMALL_MODEL, "--adapter", adapter, "--port", "0"]
    command += ["--", "--enforce-eager", "--max-model-len", "512"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | vllm_environment()
    ) as server:
        try:
            served = dict(server.stdout.readline().strip().split(": ") for _ in expected)
            children = psutil.Process(server.pid).children(recursive=True)
            port = int(served["base"].rpartition(":")[2].removesuffix("/v1"))
            listening = [c.laddr for p in children for c in p.net_connections() if c.status == "LISTEN"]
            assert {address.ip for address in listening if address.port == port} == {"127.0.0.1"}
            for role, model in served.items():
                found = logprobs(f"served-{role}", model)
                print(role, "differs by", max(abs(a - b) for a, b in zip(found, expected[role], strict=True)))
                assert found == pytest.approx(expected[role], abs=TOLERANCE)
        finally:
            server.terminate()
    assert server.returncode == 0
    alive = psutil.wait_procs(children, timeout=5)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
