"""Half precision must neither tie two labels nor erase an adapter."""

import pytest
import torch
from plain_model import save_adapter
from safetensors.torch import load_file
from scripted_models import crew, survey
from support import model_in, serve

from cqgen.api import GenerateSettings, SftSettings, generate, train_sft
from cqgen.errors import InputError
from cqgen.models import ModelSpec, Question, Scoring
from cqgen.models.local import runtime
from cqgen.models.local.transformers import TransformersBackend
from cqgen.models.training import training_of
from cqgen.store.runs import read_manifest
from cqgen.store.storage import read_json, write_json
from cqgen.train.adapters.merge import merge

pytestmark = pytest.mark.model

SCORING = [Scoring("s", "Tea? ", (Question("q", "Which?", ("A", "B")),))]


def test_labels_whose_logits_are_equal_in_bfloat16_are_told_apart(tiny_model):
    backend = TransformersBackend(ModelSpec(name=f"hf:{tiny_model}", dtype="bfloat16"))
    model, ids = backend._model, backend._chat.scoring_ids("Tea? Which?")
    a, b = map(backend._chat.label_id, "AB")
    with torch.no_grad():
        state = model.model(torch.tensor([ids])).last_hidden_state[0, -1]
        head = model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
        head[a] = head[b] = state.sign() / 2
        head[a, 0], head[b, 0] = 0, 0.001 / state[0]
        coarse = model.lm_head(state)
    (scores,) = backend.score(SCORING)

    assert coarse[a] == coarse[b]
    assert scores.logprobs[1] - scores.logprobs[0] == pytest.approx(0.001, rel=0.1)
    assert model.lm_head(state).dtype == torch.bfloat16


def test_an_adapter_on_the_output_layer_still_acts(tiny_model, tmp_path):
    adapter = save_adapter(tiny_model, tmp_path / "adapter", target_modules=["lm_head"])
    found = {}
    for dtype in ("float32", "bfloat16"):
        with model_in(
            tmp_path / dtype, {"name": f"hf:{tiny_model}", "adapter": adapter, "dtype": dtype}
        ) as m:
            (scores,) = m.score(SCORING)
        found[dtype] = scores.logprobs

    assert found["bfloat16"] == pytest.approx(found["float32"], abs=0.03)


def test_a_merge_that_half_precision_would_erase_is_refused_and_kept_in_float32(
    tiny_model, tmp_path, monkeypatch
):
    def spec(name, dtype):
        return ModelSpec(name=str(tiny_model), adapter=tmp_path / name, dtype=dtype)

    save_adapter(tiny_model, tmp_path / "strong")
    faint = save_adapter(tiny_model, tmp_path / "faint", lora_alpha=0.004)
    write_json(faint / "training.json", {"format": 1, "statements": ["Tea."], "stories": [], "mode": "score"})
    merge(spec("strong", "bfloat16"), tmp_path / "half")
    with pytest.raises(InputError, match=r"round away \d+% .* --dtype float32"):
        merge(spec("faint", "bfloat16"), tmp_path / "merged")
    assert not (tmp_path / "merged").exists()

    merge(spec("faint", "float32"), tmp_path / "merged")
    half, merged = (ModelSpec(name=str(tmp_path / name)) for name in ("half", "merged"))
    assert training_of(merged).statements == ["Tea."]
    monkeypatch.setattr(runtime, "device", lambda: "cuda")
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    assert (runtime.dtype_name(half), runtime.dtype_name(merged)) == ("bfloat16", "float32")
    with pytest.raises(InputError, match="Use dtype float32"):
        runtime.dtype_name(merged.model_copy(update={"dtype": "bfloat16"}))


def with_bfloat16_instructions(monkeypatch, present):
    monkeypatch.setattr(runtime, "device", lambda: "cpu")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": present})


@pytest.mark.parametrize(
    ("present", "asked", "used"),
    [(True, "auto", "bfloat16"), (False, "auto", "float32"), (True, "float32", "float32")],
)
def test_the_turn_writer_takes_bfloat16_where_the_cpu_has_it_and_resumes_on_another(
    tmp_path, tiny_model, monkeypatch, present, asked, used
):
    sizes = {"values_per_story": 1, "words": [40, 80], "candidates": 1, "repairs": 0, "votes": 1}
    with serve(crew()) as server:
        models = {"writer": {"name": f"hf:{tiny_model}", "dtype": asked}, "checker": server.model()}
        settings = GenerateSettings(stories=2, values=str(survey(tmp_path)), **models, **sizes)
        for has in (present, not present):
            with_bfloat16_instructions(monkeypatch, has)
            generate(settings, tmp_path / "run")
            assert read_manifest(tmp_path / "run").models["writer"]["dtype"] == used


@pytest.mark.parametrize("present", [True, False])
def test_a_reader_learns_in_mixed_precision_where_the_cpu_has_it_and_is_scored_in_float32(
    tmp_path, tiny_reader, monkeypatch, present
):
    with_bfloat16_instructions(monkeypatch, present)
    settings = SftSettings(data="starter:voices", model=f"nli:{tiny_reader}", steps=2)
    adapter = train_sft(settings, tmp_path / "sft")
    assert read_json(adapter / "training.json")["stages"][-1]["recipe"]["bf16"] is present
    assert {weight.dtype for weight in load_file(adapter / "adapter_model.safetensors").values()} == {
        torch.float32
    }
    assert runtime.dtype_name(settings.model) == "float32"
