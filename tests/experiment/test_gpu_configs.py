"""The GPU configs fit their cards by the forecast, on configs of their models' published shapes."""

import shutil

import pytest
from transformers import AutoConfig

from cqgen.experiment.forecast.stages import forecast
from cqgen.experiment.settings import ExperimentSettings, read_config
from cqgen.models import ModelSpec
from cqgen.models.memory import GIB, Device, Size

pytestmark = pytest.mark.model

FIELDS = "model_type vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads"
FIELDS = [*FIELDS.split(), "num_key_value_heads", "tie_word_embeddings"]
# The last number is the billions of parameters that the model's card states.
SHAPES = {
    "Qwen/Qwen3-4B": ("qwen3", 151_936, 2560, 9728, 36, 32, 8, True, 4.0),
    "Qwen/Qwen3-8B": ("qwen3", 151_936, 4096, 12_288, 36, 32, 8, False, 8.2),
    "Qwen/Qwen3-14B": ("qwen3", 151_936, 5120, 17_408, 40, 40, 8, False, 14.8),
    "microsoft/phi-4": ("phi3", 100_352, 5120, 17_920, 40, 40, 10, False, 14.7),
    "microsoft/Phi-4-mini": ("phi3", 200_064, 3072, 8192, 32, 24, 8, True, 3.8),
}
STORED = {"AWQ": {"quant_method": "awq", "bits": 4}, "FP8": {"quant_method": "fp8"}}


@pytest.fixture
def shaped(tmp_path, tiny_model):
    def folder(name):
        shape = next(shape for start, shape in SHAPES.items() if name.startswith(start))
        config = AutoConfig.for_model(
            **dict(zip(FIELDS, shape, strict=False)), max_position_embeddings=16_384
        )
        if stored := STORED.get(name.rpartition("-")[2]):
            config.quantization_config = stored
        path = tmp_path / name
        shutil.copytree(tiny_model, path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.safetensors"))
        config.save_pretrained(path)
        return path

    return folder


@pytest.mark.parametrize("name", SHAPES)
def test_weights_are_counted_as_published(shaped, name):
    size = Size.of(ModelSpec(name=str(shaped(name))), Device(gpu=True, memory=0))
    assert size.weights / 2 / 1e9 == pytest.approx(SHAPES[name][-1], abs=0.05)


@pytest.mark.parametrize(("config", "card", "cached_requests"), [("gpu", 79, 4.5), ("gpu-24gb", 22, 1.5)])
def test_every_stage_fits_with_a_tenth_to_spare(shaped, monkeypatch, config, card, cached_requests):
    monkeypatch.setattr("cqgen.models.local.vllm.find_spec", lambda name: True)

    def local(node):
        if isinstance(node, dict):
            return {key: local(value) for key, value in node.items()}
        return f"vllm:{shaped(node[5:])}" if str(node).startswith("vllm:") else node

    data = local(read_config(config))
    # The longest story sets the peak, not their number.
    data["generate"]["stories"] = 40
    stages = forecast(ExperimentSettings.parse(data), device=Device(gpu=True, memory=card * GIB)).stages
    assert {"generate", "distill", "sft", "grpo", "after"} <= {stage.name for stage in stages}
    for stage in stages:
        assert stage.peak_gib <= 0.9 * card, stage.name
        for engine in stage.engines:
            assert engine.share <= 0.9
            assert engine.cache_room(card) >= cached_requests * engine.request_gib, (stage.name, engine.role)
    assert sum(engine.share for engine in stages[0].engines) <= 0.9
