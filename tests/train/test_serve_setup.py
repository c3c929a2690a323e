"""What `cqgen serve` does before it starts vLLM. No test here opens a port."""

import socket
from ipaddress import ip_address

import pytest

from cqgen.errors import InputError
from cqgen.models import ModelSpec
from cqgen.models.training import training_of
from cqgen.store.storage import write_json
from cqgen.train import serve


class Reached(Exception):
    """The step that a test stops at."""


def stop(*arguments, **options):
    raise Reached


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "create_server", stop)
    monkeypatch.setattr(serve, "command", stop)
    monkeypatch.setattr(serve, "require_vllm", lambda: None)
    monkeypatch.setattr(serve, "check_adapter_for_vllm", lambda spec: None)
    monkeypatch.delenv("VLLM_API_KEY", raising=False)
    write_json(tmp_path / "config.json", {})
    return ModelSpec(name=str(tmp_path))


def start(spec, host, *extra):
    with serve.running(spec, host, 0, 1, extra):
        pass


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_another_address_than_loopback_needs_a_key(host, spec, monkeypatch):
    with pytest.raises(InputError, match="Set VLLM_API_KEY"):
        start(spec, host)
    monkeypatch.setenv("VLLM_API_KEY", "a key")
    with pytest.raises(Reached):
        start(spec, host)


@pytest.mark.parametrize("extra", [["--host", "0.0.0.0"], ["--host=0.0.0.0"], ["--hos", "0.0.0.0"]])
def test_the_address_cannot_be_changed_through_vllms_arguments(extra, spec):
    with pytest.raises(InputError, match="before the --"):
        start(spec, "127.0.0.1", *extra)


def test_a_served_adapters_name_leads_to_its_training_record(spec, tmp_path, monkeypatch):
    adapter = tmp_path / "adapter"
    adapter.mkdir()
    for name in ("adapter_config.json", "adapter_model.safetensors"):
        write_json(adapter / name, {})
    record = {"format": 1, "statements": ["Tea."], "stories": ["a"], "mode": "score"}
    write_json(adapter / "training.json", record)
    spec = spec.model_copy(update={"adapter": adapter})
    monkeypatch.setattr(serve, "_free_address", lambda host, port: (ip_address(host), 1))
    with pytest.raises(Reached):
        start(spec, "127.0.0.1", "--max-model-len", "512")

    base, tuned = (ModelSpec(name=f"openai:{n}@http://127.0.0.1:1/v1") for n in serve.served_names(spec))
    assert training_of(base) is None and training_of(tuned).statements == ["Tea."]
