from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, LlamaConfig

from cqgen.models.local.kernels import cpu_attention
from cqgen.models.memory import GIB, Device, Size
from cqgen.train.data.packing import Pair, collate, reply_logprobs
from cqgen.train.memory import HEAP_GAPS, Budget
from cqgen.train.settings import GrpoSettings
from cqgen.train.trl import grpo_plan

pytestmark = pytest.mark.model

QWEN_4B = Size(7.5 * GIB, 2, layers=36, hidden=2560, queries=4096, keys=1024, mlp=9728, vocabulary=151_936)


def test_a_token_is_forecast_to_keep_what_autograd_keeps(tmp_path):
    sizes = {"hidden_size": 256, "intermediate_size": 768, "num_attention_heads": 4, "num_key_value_heads": 2}
    (config := LlamaConfig(vocab_size=64, num_hidden_layers=8, **sizes)).save_pretrained(tmp_path)
    model = AutoModelForCausalLM.from_config(config)
    cpu_attention.install(model)
    model = get_peft_model(model, LoraConfig(target_modules="all-linear"))
    budget = Budget.of(GrpoSettings(stories="s", model=f"hf:{tmp_path}"), Device(gpu=False, memory=GIB))

    def kept(tokens):
        stores = {}

        def save(tensor):
            stores[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(save, lambda tensor: tensor):
            reply_logprobs(model, model, collate([[Pair([1] * tokens, [2])]], True))
        return sum(store.nbytes() for store in stores.values())

    forecast = budget.learning(1, 400, 1, False) - budget.learning(1, 200, 1, False)
    assert forecast / HEAP_GAPS == pytest.approx(kept(400) - kept(200), rel=0.2)


def test_a_smaller_card_gets_checkpointing_and_then_smaller_micro_batches(tiny_model):
    story = [SimpleNamespace(pair=Pair([0] * 1200 + [n] * 100, [])) for n in range(5)]
    settings = GrpoSettings(stories="s", model=f"hf:{tiny_model}")
    budget = Budget(QWEN_4B, Device(gpu=True, memory=0), rank=8)
    chosen = []
    for gib in (79, 24, 14):
        card = replace(budget, device=Device(gpu=True, memory=gib * GIB))
        plan = grpo_plan.plan(settings, card, [story], [], 512, packed=True)
        assert plan.replies == 80
        chosen.append((plan.trainer["per_device_train_batch_size"], plan.trainer["gradient_checkpointing"]))
    assert chosen == [(8, False), (8, True), (2, True)]
