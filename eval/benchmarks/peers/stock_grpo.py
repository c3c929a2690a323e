"""Time TRL's own GRPOTrainer on the steps that cqgen took: stock_grpo.py JOB RESULT.

It samples replies of the same length, which is timed, and then learns from cqgen's, so that the two
gradients can be compared.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

job = json.loads(Path(sys.argv[1]).read_bytes())
gpu = torch.cuda.is_available()
steps, first = job["steps"], torch.load(job["first"])
replies, length = len(steps[0]["replies"]), len(steps[0]["replies"][0])


def clock() -> float:
    if gpu:
        torch.cuda.synchronize()
    return time.perf_counter()


class SameSteps(GRPOTrainer):
    def _tokenize_prompts(self, prompts: list[str]) -> Any:
        return steps[self.state.global_step]["prompts"], None, {}

    def _generate_single_turn(self, *args: Any, **kwargs: Any) -> Any:
        super()._generate_single_turn(*args, **kwargs)
        return steps[self.state.global_step]["replies"], None, None


def reward(trainer_state: Any, **_: Any) -> Any:
    return steps[trainer_state.global_step]["rewards"]


class Watch(TrainerCallback):
    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.began = clock()

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        self.seconds = clock() - self.began
        if state.global_step == 0:
            ours = torch.cat([part.flatten() for part in first["gradient"].values()])
            stock = torch.cat([model.get_parameter(name).grad.flatten().cpu() for name in first["gradient"]])
            self.gap = float((ours - stock).norm() / stock.norm())


runs = []
for size in job["batch_sizes"]:
    with tempfile.TemporaryDirectory() as folder:
        config = GRPOConfig(
            folder,
            max_steps=len(steps),
            num_generations=job["rollouts"],
            max_completion_length=length,
            generation_kwargs={"min_new_tokens": length},
            per_device_train_batch_size=size,
            gradient_accumulation_steps=replies // size,
            learning_rate=2e-5,
            use_cpu=not gpu,
            bf16=gpu,
            gradient_checkpointing=False,
            save_strategy="no",
            report_to="none",
        )
        trainer = SameSteps(
            AutoModelForCausalLM.from_pretrained(job["model"], dtype="bfloat16" if gpu else "float32"),
            reward,
            config,
            train_dataset=Dataset.from_dict({"prompt": ["-"] * (replies // job["rollouts"] * len(steps))}),
            processing_class=AutoTokenizer.from_pretrained(job["model"]),
            peft_config=LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=64, target_modules="all-linear"),
            callbacks=[watch := Watch()],
        )
        trainer.model.load_state_dict(first["weights"], strict=False)
        trainer.train()
    del trainer
    runs.append({"batch_size": size, "seconds": watch.seconds, "gradient_gap": watch.gap})
Path(sys.argv[2]).write_text(json.dumps(runs))
