"""The reader as a model like any other: evaluated, trained, resumed and compared, on real weights."""

import shutil

import pytest
import torch
from eval_support import save, twins
from training_support import largest_gap, metrics_of

from cqgen.data.splits import overlap
from cqgen.data.stories import load_stories
from cqgen.errors import InputError
from cqgen.eval.results.compare import compare
from cqgen.eval.results.regrade import regrade
from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.models.private.deberta import skip_unread
from cqgen.models.spec import READER_ADAPTER, READER_BASE
from cqgen.store.runs import read_manifest
from cqgen.store.storage import read_json, read_rows, write_rows
from cqgen.train import reader_trainer
from cqgen.train.settings import DistillSettings, GrpoSettings, SftSettings
from cqgen.train.sft import train_sft

THREE = ["agree", "neither agree nor disagree", "disagree"]


@pytest.mark.parametrize(
    ("shape", "given", "message"),
    [
        (EvalSettings, {"stories": "s", "tasks": "ve"}, "cannot do task ve"),
        (EvalSettings, {"stories": "s", "mode": "reason"}, "leave out --mode"),
        (EvalSettings, {"stories": "s", "every_order": True}, "every_order does not apply"),
        (GrpoSettings, {"stories": "s"}, "no replies for GRPO"),
        (SftSettings, {"data": "s", "with_answers": True}, "leave out with_answers"),
        (SftSettings, {"data": "s", "answers_only": False}, "leave out answers_only"),
        (DistillSettings, {"stories": "s"}, "writes no traces"),
    ],
)
@pytest.mark.parametrize("name", ["nli:a", "builtin:reader"])
def test_what_a_reader_cannot_do_is_refused(shape, given, message, name):
    with pytest.raises(InputError, match=message):
        shape.parse(given | {"teacher" if shape is DistillSettings else "model": name})


@pytest.mark.model
def test_skipping_unread_work_changes_no_logit(tiny_reader):
    from transformers import AutoModelForSequenceClassification

    model = AutoModelForSequenceClassification.from_pretrained(tiny_reader).eval()
    rows = [torch.randint(5, 999, (2, length)) for length in (5, 130, 300, 7)]
    with torch.no_grad():
        whole = [model(ids).logits for ids in rows]
        skip_unread(model)
        for ids, logits in zip(rows, whole, strict=True):
            assert torch.allclose(model(ids).logits, logits, atol=1e-4)
    assert model.deberta.encoder.layer[0].attention.self.pos_ebd_size == 7


@pytest.mark.model
def test_a_reader_learns_is_compared_and_resumes(tmp_path, tiny_reader, monkeypatch):
    stories, model = str(save(tmp_path, twins(3))), f"nli:{tiny_reader}"
    recipe = SftSettings(
        data=stories, model=model, epochs=60, learning_rate=5e-3, lora={"target_modules": "all-linear"}
    )
    adapter = train_sft(recipe, tmp_path / "sft")
    assert metrics_of(tmp_path / "sft")["last_loss"] < metrics_of(tmp_path / "sft")["first_loss"] / 2

    def settings(adapter):
        spec = {"name": model, "adapter": adapter}
        return EvalSettings(
            stories=stories, model=spec, finder=f"hf:{tiny_reader}", excerpts=True, controls=True
        )

    evaluate(settings(None), tmp_path / "before")
    after = evaluate(settings(adapter), tmp_path / "after")
    found = compare([tmp_path / "before", tmp_path / "after"], tmp_path / "compare")
    assert found["ad"]["f1"]["after"]["value"] >= 0.8 > found["ad"]["f1"]["before"]["value"]
    assert after["ad"]["controls"]["no_story"]["twin_accuracy"]["value"] == 0
    assert any("were in the adapter's training data" in note for note in found["notes"])
    assert regrade(tmp_path / "after", tmp_path / "again") == after

    rows = list(read_rows(tmp_path / "after" / "predictions.jsonl"))
    write_rows(tmp_path / "after" / "predictions.jsonl", rows[:5])
    assert evaluate(settings(adapter), tmp_path / "after") == after
    monkeypatch.setattr(
        "cqgen.models.local.runtime.load_weights", lambda *_: pytest.fail("weights were loaded")
    )
    assert train_sft(recipe, tmp_path / "sft") == adapter


@pytest.mark.model
def test_interrupted_training_ends_with_the_same_adapter(tmp_path, tiny_reader, monkeypatch):
    held_out = str(save(tmp_path, twins(4)[6:], "held.jsonl"))
    recipe = SftSettings(
        data=str(save(tmp_path, twins(3))), validation=held_out, model=f"nli:{tiny_reader}", steps=12
    )
    whole = train_sft(recipe, tmp_path / "whole")
    loss = reader_trainer.ReaderTrainer.compute_loss

    def interrupted(trainer, *given, **named):
        if trainer.state.global_step == 7:
            raise KeyboardInterrupt
        return loss(trainer, *given, **named)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(reader_trainer.ReaderTrainer, "compute_loss", interrupted)
        train_sft(recipe, tmp_path / "cut")
    assert largest_gap(whole, train_sft(recipe, tmp_path / "cut")) < 1e-6
    assert metrics_of(tmp_path / "whole")["eval_loss"] > 0

    # The head is saved whole, so only the update shows whether an adapter does anything.
    from safetensors.torch import load_file, save_file

    inert = shutil.copytree(whole, tmp_path / "inert")
    weights = load_file(whole / "adapter_model.safetensors")
    save_file({k: w * ("lora_B" not in k) for k, w in weights.items()}, inert / "adapter_model.safetensors")
    spec = {"name": f"nli:{tiny_reader}", "adapter": inert}
    with pytest.raises(InputError, match="unchanged"):
        evaluate(EvalSettings(stories=held_out, model=spec, excerpts=True), tmp_path / "eval")


@pytest.mark.model
def test_the_built_in_reader_finds_each_speakers_attitude(tmp_path):
    cars, pets = "Private cars should be kept out of city centres.", "Dogs make better pets than cats."
    lines = [
        ("Ana", "Pass the salt, would you?"),
        ("Bo", "There you are. The soup needs it."),
        (
            "Ana",
            "Since they closed the square to traffic I can finally breathe. They should close more streets.",
        ),
        ("Bo", "I was furious. I drive into town every day, and I want those bollards gone."),
    ]
    story = {
        "id": "s",
        "turns": [{"speaker": name, "text": text} for name, text in lines],
        "values": [
            {"statement": cars, "options": THREE, "attitude": attitude, "speaker": name}
            for name, attitude in (("Ana", "agree"), ("Bo", "disagree"))
        ],
        "candidates": [
            {
                "statement": statement,
                "attitude": attitude,
                "held": statement == cars and attitude == own,
                "speaker": name,
            }
            for name, own in (("Ana", "agree"), ("Bo", "disagree"))
            for statement in (pets, cars)
            for attitude in THREE[::2]
        ],
    }
    settings = EvalSettings(stories=str(save(tmp_path, [story])), model="builtin:reader", tasks=["ad", "vs"])
    found = evaluate(settings, tmp_path / "run")
    assert found["ad"]["f1"]["value"] == found["vs"]["f1"]["value"] == 1 and found["vs"]["items"] == 2
    rows = read_rows(tmp_path / "run" / "predictions.jsonl")
    assert [row["read_from"] for row in rows if row["task"] == "ad"] == [[2], [3]]
    assert regrade(tmp_path / "run", tmp_path / "again") == found
    assert any("adapter's training data" in note for note in read_manifest(tmp_path / "run").notes)


def test_the_built_in_adapter_is_small_and_never_saw_a_held_out_statement():
    assert sum(path.stat().st_size for path in READER_ADAPTER.iterdir()) <= 10**7
    training = read_json(READER_ADAPTER / "training.json")
    assert training["base"]["model"] == READER_BASE

    def statements(*names):
        return {
            v.statement for name in names for story in load_stories(f"starter:{name}") for v in story.values
        }

    assert set(training["statements"]) == statements("train", "plain", "contrasts")
    assert (
        overlap(training["statements"], statements("validation", "test", "voices", "veiled", "calibration"))
        == []
    )
