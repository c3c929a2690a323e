"""An adapter that would give the base model's scores, or half its own, is refused by both engines."""

import json
import shutil

import pytest
from plain_model import PlainModel, save_adapter
from safetensors.torch import load_file, save_file
from support import model_in

from cqgen.errors import InputError
from cqgen.models import ModelSpec, Question, Scoring
from cqgen.train.adapters.merge import merge

pytestmark = pytest.mark.model

ASKED = [Scoring("s", "A story. ", (Question("q", "A question?", ("A", "B")),))]


@pytest.fixture(scope="module")
def sound(tiny_model, tmp_path_factory):
    return save_adapter(tiny_model, tmp_path_factory.mktemp("adapter"))


def each(change):
    return lambda weights: dict(change(name, weight) for name, weight in weights.items())


FAULTS = {
    "untrained": (each(lambda n, w: (n, w * ("lora_B" not in n))), "unchanged"),
    "other names": (each(lambda n, w: (n.replace(".layers.", ".language_model.layers."), w)), "no place"),
    "some other names": (each(lambda n, w: (n.replace(".layers.1.", ".blocks.1."), w)), "no place"),
    "a deeper model": (
        lambda ws: ws | {n.replace(".1.", ".2."): w.clone() for n, w in ws.items()},
        "no place",
    ),
    "a shallower model": (lambda ws: {n: w for n, w in ws.items() if ".1." not in n}, "lacks 14 of 28"),
    "a wider model": (each(lambda n, w: (n, w.repeat(1, 2) if "lora_A" in n else w)), "has the shape"),
    "diverged": (each(lambda n, w: (n, w * float("nan"))), "NaN"),
}


@pytest.mark.parametrize("engine", ["hf", pytest.param("vllm", marks=pytest.mark.vllm)])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_adapter_is_refused(engine, fault, sound, tiny_model, tmp_path):
    change, message = FAULTS[fault]
    adapter = shutil.copytree(sound, tmp_path / "adapter")
    save_file(change(load_file(sound / "adapter_model.safetensors")), adapter / "adapter_model.safetensors")

    spec = {"name": f"{engine}:{tiny_model}", "adapter": adapter}
    with pytest.raises(InputError, match=message), model_in(tmp_path / "run", spec) as model:
        list(model.score(ASKED))


@pytest.mark.parametrize("name", ["adapter_config.json", "adapter_model.safetensors"])
def test_a_damaged_file_is_an_input_error(name, sound, tiny_model, tmp_path):
    adapter = shutil.copytree(sound, tmp_path / "adapter")
    (adapter / name).write_bytes((sound / name).read_bytes()[:100])

    spec = {"name": f"hf:{tiny_model}", "adapter": adapter}
    with pytest.raises(InputError, match="does not fit"), model_in(tmp_path / "run", spec) as model:
        list(model.score(ASKED))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": ["q_proj", "v_proj"], "layers_to_transform": [1]},
        {"target_modules": ["q_proj", "embed_tokens"]},
        {"use_dora": True},
        {"modules_to_save": ["norm"], "rank_pattern": {"q_proj": 2}},
    ],
    ids=json.dumps,
)
def test_other_sound_adapters_apply(options, tiny_model, tmp_path):
    adapter = save_adapter(tiny_model, tmp_path / "adapter", **options)
    with model_in(tmp_path / "run", {"name": f"hf:{tiny_model}", "adapter": adapter}) as model:
        (scores,) = model.score(ASKED)

    expected = PlainModel(tiny_model, adapter).logprobs("A story. A question?", "AB")
    assert scores.logprobs == pytest.approx(expected, abs=1e-4)


def test_new_weights_in_the_same_folder_get_no_cached_scores(sound, tiny_model, tmp_path):
    adapter = shutil.copytree(sound, tmp_path / "adapter")
    spec = {"name": f"hf:{tiny_model}", "adapter": adapter}
    with model_in(tmp_path / "first", spec) as model:
        (first,) = model.score(ASKED)
    doubled = {name: 2 * weight for name, weight in load_file(sound / "adapter_model.safetensors").items()}
    save_file(doubled, adapter / "adapter_model.safetensors")
    with model_in(tmp_path / "second", spec) as model:
        (second,) = model.score(ASKED)

    assert second.logprobs != pytest.approx(first.logprobs, abs=1e-3)
    with pytest.raises(InputError, match="the model's adapter was"), model_in(tmp_path / "first", spec):
        pass


def test_an_adapter_on_tied_embeddings_is_not_merged(tiny_model, tmp_path):
    adapter = save_adapter(tiny_model, tmp_path / "adapter", target_modules=["q_proj", "embed_tokens"])
    with pytest.raises(InputError, match="unmerged"):
        merge(ModelSpec(name=str(tiny_model), adapter=adapter), tmp_path / "merged")
    assert not (tmp_path / "merged").exists()
