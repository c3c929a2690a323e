"""cqgen relies on some private names of libraries. If a test here fails, adapt cqgen/models/private/."""

import inspect
from types import SimpleNamespace

import pytest

from cqgen.models.private import vllm as private_vllm
from cqgen.models.private.ray import on_loopback
from cqgen.models.private.transformers import attention_of


def test_ray_still_has_the_two_switches_that_keep_it_off_the_network():
    pytest.importorskip("ray")
    from ray._private import ray_constants, services
    from ray._private.node import Node

    variable = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
    assert variable == ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, (
        "Ray's single-machine mode has a new variable"
    )
    # Both are read from the source, since a call that ignored the patch would reach for the network.
    assert "if not ray_constants.ENABLE_RAY_CLUSTER:" in inspect.getsource(services.get_node_ip_address), (
        "Ray no longer chooses its address by ENABLE_RAY_CLUSTER"
    )
    assert "self.start_api_server(" in inspect.getsource(Node.start_head_processes), (
        "Ray starts its dashboard's process some other way"
    )
    before = ray_constants.ENABLE_RAY_CLUSTER, Node.start_api_server
    with on_loopback():
        assert not ray_constants.ENABLE_RAY_CLUSTER and Node.start_api_server is not before[1]
    assert before == (ray_constants.ENABLE_RAY_CLUSTER, Node.start_api_server)


@pytest.mark.vllm
def test_vllm_still_has_the_way_to_its_engine():
    from vllm import LLM
    from vllm.v1.engine.core_client import EngineCoreClient, SyncMPClient
    from vllm.v1.engine.llm_engine import LLMEngine

    assert "self.llm_engine = LLMEngine" in inspect.getsource(LLM.__init__), "LLM.llm_engine has gone"
    assert "self.engine_core = EngineCoreClient" in inspect.getsource(LLMEngine.__init__), (
        "LLMEngine.engine_core has gone"
    )
    inspect.signature(EngineCoreClient.shutdown).bind("self")
    raised = "".join(inspect.getsource(base) for base in SyncMPClient.__mro__[:2])
    assert private_vllm.engine_dead_error().__name__ in raised, "a dead engine raises another error"


@pytest.mark.vllm
def test_a_colocated_engine_is_stopped_and_let_go():
    stopped = []
    core = SimpleNamespace(shutdown=lambda: stopped.append(True))
    llm = SimpleNamespace(llm_engine=SimpleNamespace(engine_core=core))
    trainer = SimpleNamespace(vllm_generation=SimpleNamespace(llm=llm))
    private_vllm.shut_down_colocated(trainer)
    assert stopped == [True] and vars(trainer) == {}


@pytest.mark.model
def test_trl_still_keeps_its_engine_in_the_same_place():
    from trl import GRPOTrainer
    from trl.generation.vllm_generation import VLLMGeneration

    assert "self.vllm_generation = VLLMGeneration(" in inspect.getsource(GRPOTrainer.__init__), (
        "GRPOTrainer.vllm_generation has gone"
    )
    assert "self.llm = LLM(" in inspect.getsource(VLLMGeneration), "VLLMGeneration.llm has gone"


@pytest.mark.model
@pytest.mark.parametrize("name", ["eager", "sdpa"])
def test_transformers_still_records_the_attention_in_use(tiny_model, name):
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(tiny_model)
    model.set_attn_implementation(name)
    assert attention_of(model) == name, "config._attn_implementation no longer names the attention"
