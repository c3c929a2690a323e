"""vLLM applies the adapter of each family. It runs in this process, where an engine starts in seconds."""

import os
import shutil
import sys
from functools import cache
from importlib.resources import files
from unittest import mock

import pytest
import torch
from family_support import CLAIMS, train, write_model
from plain_model import save_adapter
from training_support import weights_of

from cqgen.models import ModelSpec, user
from cqgen.models.local.chat import Chat
from cqgen.models.local.transformers import TransformersBackend
from cqgen.models.local.vllm import VllmBackend

pytestmark = [pytest.mark.vllm, pytest.mark.model]

ENGINE = {
    "enforce_eager": True,
    "max_model_len": 512,
    "max_num_batched_tokens": 512,
    "max_num_seqs": 4,
    "distributed_executor_backend": "uni",
}
TOLERANCE = {"float32": 2e-3, "bfloat16": 0.2}


@pytest.fixture(scope="module", autouse=True)
def vllm_in_this_process():
    from vllm import ModelRegistry, envs

    # vLLM's multimodal classes import torchvision, which the CPU build lacks. No image is ever read.
    sys.modules["torchvision.transforms.v2"] = mock.MagicMock()
    for claim in CLAIMS.values():
        # Unless it is given the class, vLLM inspects it in a new process.
        ModelRegistry.register_model(
            claim.architecture, ModelRegistry.models[claim.architecture].load_model_cls()
        )
    with mock.patch.dict(os.environ, VLLM_ENABLE_V1_MULTIPROCESSING="0", VLLM_CPU_OMP_THREADS_BIND="nobind"):
        yield
    envs.disable_envs_cache()
    del sys.modules["torchvision.transforms.v2"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return cache(lambda name: train(name, tmp_path_factory.mktemp(name)))


def values_placed(run, adapter, folder):
    """How many of the adapter's non-zero values vLLM's loader puts on the layers of vLLM's own model."""
    from vllm import EngineArgs
    from vllm.config import set_current_vllm_config
    from vllm.distributed import parallel_state
    from vllm.lora.request import LoRARequest
    from vllm.lora.worker_manager import LRUCacheWorkerLoRAManager
    from vllm.model_executor.model_loader.utils import initialize_model
    from vllm.utils.torch_utils import set_default_torch_dtype

    options = {"dtype": "bfloat16", "enable_lora": True, "max_lora_rank": 8, "language_model_only": True}
    if not run.claim.engine:
        # The CPU build has no LoRA kernel for experts, so it is told to leave them alone.
        options["lora_target_modules"] = ["qkv_proj", "o_proj"]
    config = EngineArgs(str(run.model), **options, **ENGINE).create_engine_config()
    with set_current_vllm_config(config), set_default_torch_dtype(torch.bfloat16):
        parallel_state.init_distributed_environment(1, 0, f"file://{folder}/group", 0, "gloo")
        try:
            parallel_state.initialize_model_parallel()
            layers = initialize_model(config)
            manager = LRUCacheWorkerLoRAManager(config, torch.device("cpu"), layers.embedding_modules)
            manager.create_lora_manager(layers, config)
            manager.add_adapter(LoRARequest("adapter", 1, str(adapter)))
        finally:
            parallel_state.cleanup_dist_env_and_memory()
    # vLLM repeats A for each part of a fused layer, so only B is counted.
    stacks = (getattr(layer, "lora_b_stacked", ()) for layer in layers.modules())
    return sum(int(part.count_nonzero()) for stack in stacks for part in stack)


@pytest.mark.parametrize("name", CLAIMS)
def test_the_loader_places_every_weight(name, trained, tmp_path):
    run = trained(name)
    expected = sum(
        int(weight.count_nonzero()) for key, weight in weights_of(run.grpo).items() if "lora_B" in key
    )
    assert values_placed(run, run.grpo, tmp_path) == expected


def test_the_loader_places_nothing_of_an_adapter_on_the_text_model_alone(trained, tmp_path):
    run = trained("qwen3_5")
    assert values_placed(run, save_adapter(run.model, tmp_path / "adapter"), tmp_path) == 0


def logprobs(backend, run):
    return [logprob for score in backend.score([run.scoring()]) for logprob in score.logprobs]


@pytest.mark.parametrize("name", [name for name, claim in CLAIMS.items() if claim.engine])
def test_an_engine_scores_with_the_adapter_as_transformers_does(name, trained):
    run = trained(name)
    spec = ModelSpec(name=f"vllm:{run.model}", adapter=run.grpo, dtype=run.claim.engine, engine=ENGINE)
    backend = VllmBackend(spec)
    try:
        found = logprobs(backend, run)
    finally:
        backend.close()
    tuned, untuned = (
        logprobs(TransformersBackend(ModelSpec(name=f"hf:{run.model}", adapter=adapter)), run)
        for adapter in (run.grpo, None)
    )
    assert found == pytest.approx(tuned, abs=TOLERANCE[run.claim.engine])
    assert found != pytest.approx(untuned, abs=10 * TOLERANCE[run.claim.engine])


def test_a_mistral_model_keeps_its_chat_template_beside_mistral_common(tmp_path):
    spec = ModelSpec(name=str(write_model("mistral3", tmp_path)))
    expected = Chat(spec).prompt_ids(user("w1"))
    shutil.copy(files("mistral_common") / "data" / "tekken_240911.json", tmp_path / "tekken.json")
    assert Chat(spec).prompt_ids(user("w1")) == expected
