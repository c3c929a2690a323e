import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings
from support import SMALL_MODEL, vllm_environment

# A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    # A hook runs before fixtures of any scope, and those may start an engine.
    if item.get_closest_marker("vllm"):
        for name, value in vllm_environment().items():
            os.environ.setdefault(name, value)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """No test sees the user's cache, another test's replies or a real key."""
    monkeypatch.setenv("CQGEN_CACHE", str(tmp_path_factory.mktemp("cache")))
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public sample files are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A folder with SmolLM2's tokenizer and architecture at toy size, with random weights."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    folder = tmp_path_factory.mktemp("tiny-model")
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "head_dim": 32}
    config = AutoConfig.from_pretrained(SMALL_MODEL, num_attention_heads=2, num_key_value_heads=1, **sizes)
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config, dtype=torch.float32).save_pretrained(folder)
    AutoTokenizer.from_pretrained(SMALL_MODEL).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def guesser(tiny_model, tmp_path_factory):
    """A toy model that mostly replies with a random one of A, B and C, and stops."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = tmp_path_factory.mktemp("guesser")
    tokenizer = AutoTokenizer.from_pretrained(tiny_model)
    model = AutoModelForCausalLM.from_pretrained(tiny_model)
    model.config.tie_word_embeddings = False
    letters, newline = tokenizer.convert_tokens_to_ids(["A", "B", "C"]), tokenizer.encode("\n")[0]
    with torch.no_grad():
        embeddings = model.get_input_embeddings().weight
        model.lm_head.weight = torch.nn.Parameter(head := embeddings.clone())
        embeddings[newline, 0] = embeddings[letters, 1] = 3
        head[letters, 0] = head[tokenizer.eos_token_id, 1] = 2.5
        head[letters, [2, 3, 4]] = 1
    # Rollouts must not take these over.
    model.generation_config.update(do_sample=True, top_k=1, repetition_penalty=1.5)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_reader(tmp_path_factory):
    """A folder with DeBERTa-v3's tokenizer and architecture at toy size, with random weights."""
    import torch
    from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

    from cqgen.models.spec import READER_BASE

    folder = tmp_path_factory.mktemp("tiny-reader")
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 3, "pooler_hidden_size": 32}
    config = AutoConfig.from_pretrained(READER_BASE, num_attention_heads=2, initializer_range=0.2, **sizes)
    torch.manual_seed(0)
    AutoModelForSequenceClassification.from_config(config, dtype=torch.float32).save_pretrained(folder)
    AutoTokenizer.from_pretrained(READER_BASE).save_pretrained(folder)
    return folder
