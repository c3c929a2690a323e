"""TRL's own trainers learn from `cqgen export --format trl`, with nothing of cqgen but the reward."""

import pytest
from eval_support import save, twins
from export_support import export

from cqgen import api

pytestmark = pytest.mark.model

ONE_STEP = {"max_steps": 1, "logging_steps": 1, "save_strategy": "no", "use_cpu": True, "bf16": False}


@pytest.fixture
def load(tmp_path):
    from datasets import load_dataset

    out = export(save(tmp_path, twins(1)), "trl", tmp_path / "trl", "--excerpts")
    return lambda kind: load_dataset(str(out / kind), split="train", cache_dir=str(tmp_path / "cache"))


def take_a_step(trainer):
    """Train, check that the weights moved, and return the step's log."""
    weight = trainer.model.model.layers[0].mlp.down_proj.weight
    before = weight.detach().clone()
    trainer.train()
    assert not weight.equal(before), trainer.state.log_history
    return trainer.state.log_history[0]


def test_stock_sft_learns_the_answer_alone(load, tiny_model, tmp_path):
    from trl import SFTConfig, SFTTrainer

    data = load("prompt-completion")
    config = SFTConfig(tmp_path / "sft", per_device_train_batch_size=2, max_length=None, **ONE_STEP)
    trainer = SFTTrainer(str(tiny_model), config, train_dataset=data)
    labels = trainer.data_collator([trainer.train_dataset[0]])["labels"][0]
    taught = trainer.processing_class.decode(labels[labels != -100])
    assert taught == f"{data[0]['completion'][0]['content']}<|im_end|>\n"
    take_a_step(trainer)


def test_stock_grpo_learns_from_our_reward(load, guesser, tmp_path):
    from trl import GRPOConfig, GRPOTrainer

    sizes = {"per_device_train_batch_size": 16, "num_generations": 16, "max_completion_length": 2}
    config = GRPOConfig(tmp_path / "grpo", top_k=3, **sizes, **ONE_STEP)
    # The guesser knows A, B and C, and the first item has three options.
    data = load("prompt-only").select([0])
    trainer = GRPOTrainer(str(guesser), api.reward, config, train_dataset=data)
    assert 0 < take_a_step(trainer)["reward"] < 1
