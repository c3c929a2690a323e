"""GRPO with its rollouts in a real vLLM engine inside the training process."""

import os
import subprocess
import sys

import pytest
from family_support import train
from support import vllm_environment
from training_support import largest_gap, metrics_of

pytestmark = [pytest.mark.vllm, pytest.mark.model]

PROGRAM = """
import os, sys
from cqgen import api

model, adapter, stories, out = sys.argv[1:]
student = {"name": f"vllm:{model}", "adapter": adapter}
api.train_grpo(api.GrpoSettings(stories=stories, model=student, steps=2, rollouts=6, max_tokens=3), out)
print("left:", sorted({"VLLM_ENABLE_V1_MULTIPROCESSING", "WORLD_SIZE", "MASTER_PORT"} & set(os.environ)))
"""


def test_colocated_rollouts_follow_the_adapter_and_leave_no_variable_behind(tmp_path):
    run = train("llama", tmp_path)
    command = [sys.executable, "-c", PROGRAM, run.model, run.sft, run.stories, tmp_path / "colocated"]
    environment = (
        os.environ
        | vllm_environment()
        | {"VLLM_CPU_OMP_THREADS_BIND": "nobind", "TORCH_COMPILE_DISABLE": "1"}
    )
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "left: []" in done.stdout
    # The base model's weights are random, so only the adapter can give a right answer.
    assert metrics_of(tmp_path / "colocated")["reward"] > 0
    assert largest_gap(run.sft, tmp_path / "colocated" / "adapter") > 0
