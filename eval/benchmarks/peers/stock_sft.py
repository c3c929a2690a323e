"""Time an epoch of TRL's own SFTTrainer at each batch size: stock_sft.py JOB RESULT."""

import json
import math
import sys
import tempfile
from pathlib import Path

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import SFTConfig, SFTTrainer

job = json.loads(Path(sys.argv[1]).read_bytes())
gpu = torch.cuda.is_available()
rows = [
    {"input_ids": prompt + reply, "labels": [-100] * len(prompt) + reply} for prompt, reply in job["rows"]
]
runs = []
for size in job["batch_sizes"]:
    with tempfile.TemporaryDirectory() as folder:
        # TRL's defaults, bfloat16 and checkpointing, are slower on a CPU. Its packing needs flash attention.
        config = SFTConfig(
            folder,
            num_train_epochs=1,
            per_device_train_batch_size=size,
            gradient_accumulation_steps=math.ceil(job["rows_a_step"] / size),
            train_sampling_strategy="sequential",
            learning_rate=1e-4,
            use_cpu=not gpu,
            bf16=gpu,
            gradient_checkpointing=False,
            max_length=None,
            dataset_kwargs={"skip_prepare_dataset": True},
            save_strategy="no",
            report_to="none",
        )
        trainer = SFTTrainer(
            AutoModelForCausalLM.from_pretrained(job["model"], dtype="bfloat16" if gpu else "float32"),
            config,
            train_dataset=Dataset.from_list(rows),
            processing_class=AutoTokenizer.from_pretrained(job["model"]),
            peft_config=LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=64, target_modules="all-linear"),
        )
        done = trainer.train()
    figures = {
        "seconds": done.metrics["train_runtime"],
        "steps": done.global_step,
        "loss": done.training_loss,
    }
    del trainer
    runs.append({"batch_size": size} | figures)
Path(sys.argv[2]).write_text(json.dumps(runs))
