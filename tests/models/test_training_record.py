"""Finding what a model was trained on."""

from cqgen.models import ModelSpec
from cqgen.models.training import training_of
from cqgen.store.storage import write_json


def trained(folder, statement, mode="score"):
    folder.mkdir()
    record = {"format": 1, "statements": [statement], "stories": [folder.name], "mode": mode}
    write_json(folder / "training.json", record)
    return folder


def test_an_adapter_a_merged_folder_and_both_together(tmp_path):
    merged, adapter = trained(tmp_path / "merged", "Tea."), trained(tmp_path / "adapter", "Jam.", "reason")

    assert training_of(ModelSpec(name="org/base", adapter=adapter)).statements == ["Jam."]
    for name in (merged, f"vllm:{merged}", f"batch:{merged}", f"openai:{merged}@http://127.0.0.1:1/v1"):
        assert training_of(ModelSpec(name=str(name))).statements == ["Tea."]
    both = training_of(ModelSpec(name=str(merged), adapter=adapter))
    assert (both.statements, both.stories, both.mode) == (["Jam.", "Tea."], ["adapter", "merged"], "reason")


def test_a_model_that_cqgen_did_not_train_has_no_record(tmp_path):
    write_json(tmp_path / "training.json", {"epochs": 3})

    for name in ("org/base", "openai:gpt", str(tmp_path)):
        assert training_of(ModelSpec(name=name)) is None
