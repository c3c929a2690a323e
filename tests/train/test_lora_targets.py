"""Which layers a new adapter goes on."""

import pytest
import torch
from family_support import FAMILIES, write_model
from peft import LoraConfig, PeftModel, get_peft_model
from training_support import toy
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, FineGrainedFP8Config
from transformers.quantizers import AutoHfQuantizer

from cqgen.errors import InputError
from cqgen.train.adapters.attach import restore, trained_weights, with_new_adapter
from cqgen.train.adapters.targets import default_targets

pytestmark = pytest.mark.model

ATTENTION = {f"self_attn.{name}_proj" for name in "qkvo"}
MLP = {f"mlp.{name}_proj" for name in ("gate", "up", "down")}


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(
    ("architecture", "fields"),
    [("llama", {"num_hidden_layers": 4}), ("gpt2", {}), ("opt", {"word_embed_proj_dim": 16, "ffn_dim": 32})],
)
def test_a_dense_model_gets_the_adapter_of_all_linear(architecture, fields):
    ours = with_new_adapter(toy(architecture, **fields), LoraConfig())
    stock = get_peft_model(toy(architecture, **fields), LoraConfig(target_modules="all-linear"))

    assert ours.active_peft_config.to_dict() == stock.active_peft_config.to_dict()
    torch.testing.assert_close(trained_weights(ours), trained_weights(stock), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("architecture", "fields", "layers"),
    [
        ("gemma3", {}, ATTENTION | MLP),
        ("gemma4", {"vision_config": {}, "audio_config": {}}, ATTENTION | MLP),
        ("mistral3", {}, ATTENTION | MLP),
        ("mixtral", {}, ATTENTION),
        ("phimoe", {}, ATTENTION),
        ("qwen2_moe", {}, ATTENTION),
        ("glm4_moe", {}, ATTENTION | MLP),
        (
            "hunyuan_v1_moe",
            {"head_dim": 128},
            ATTENTION | {name.replace(".", ".shared_mlp.") for name in MLP},
        ),
    ],
)
def test_a_full_size_model_without_weights_shows_its_targets(architecture, fields, layers):
    config = AutoConfig.for_model(architecture, **fields)
    loader = AutoModelForImageTextToText if config.sub_configs else AutoModelForCausalLM
    with torch.device("meta"):
        targets = default_targets(loader.from_config(config))

    stack = "model.language_model.layers." if config.sub_configs else "model.layers."
    assert {name.removeprefix(stack).partition(".")[2] for name in targets} == layers


def test_a_subclass_of_linear_is_a_target_as_a_quantized_layer_is():
    model = toy("llama")
    expected = default_targets(model)
    model.model.layers[0].mlp.up_proj.__class__ = type("Quantized", (torch.nn.Linear,), {})
    assert default_targets(model) == expected


def test_a_mixture_with_dense_layers_reloads_without_its_experts(tmp_path):
    def mixture():
        sizes = {"num_hidden_layers": 6, "num_experts": 4, "moe_intermediate_size": 8}
        return toy("qwen3_moe", mlp_only_layers=[0], **sizes)

    model = with_new_adapter(mixture(), LoraConfig())
    model.save_pretrained(tmp_path)
    again = PeftModel.from_pretrained(mixture(), tmp_path, is_trainable=True)

    assert len(trained_weights(model)) == 2 * (6 * len(ATTENTION) + len(MLP))
    assert trained_weights(again).keys() == trained_weights(model).keys()


@pytest.mark.parametrize(
    ("own", "count"),
    [
        ({"target_modules": ["q_proj", "v_proj"]}, 4),
        ({"target_modules": "all-linear"}, 14),
        ({"exclude_modules": ["q_proj"]}, 12),
        ({"exclude_modules": r".*\.mlp\..*"}, 8),
    ],
)
def test_a_users_own_targets_spare_the_vision_tower(own, count, tmp_path):
    base = AutoModelForImageTextToText.from_pretrained(write_model("gemma3", tmp_path))
    adapted = with_new_adapter(base, LoraConfig(**own)).targeted_module_names
    assert len(adapted) == count
    assert all(name.startswith("model.language_model.layers.") for name in adapted)


def test_targets_that_reach_the_experts_get_a_warning(capsys):
    with_new_adapter(toy("qwen3_moe", **FAMILIES["qwen3_moe"].text), LoraConfig(target_modules="all-linear"))
    assert "vLLM may refuse" in " ".join(capsys.readouterr().err.split())


def test_a_run_does_not_resume_from_a_checkpoint_of_other_layers(tmp_path):
    with_new_adapter(toy("llama"), LoraConfig(target_modules=["q_proj"])).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="adapts other layers"):
        restore(with_new_adapter(toy("llama"), LoraConfig()), tmp_path)


def test_a_checkpoint_in_fp8_is_refused():
    model = toy("llama")
    model.hf_quantizer = AutoHfQuantizer.from_config(FineGrainedFP8Config())
    with pytest.raises(InputError, match="quantized with fp8"):
        with_new_adapter(model, LoraConfig())
