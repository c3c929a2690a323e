"""The exports for TRL, lm-eval and inspect_ai hold evaluation's prompts, and are graded as it grades."""

import ast
import json

import pytest
from eval_support import THREE, noisy, rows, run, save, story, twins
from export_support import AWKWARD, export, stories
from support import prompt_of

from cqgen import api
from cqgen.store.storage import read_rows


def samples_in(file):
    """The samples of an inspect_ai task file, which must be plain literals."""
    lists = [node.value for node in ast.parse(file.read_text()).body if isinstance(node, ast.Assign)]
    return [json.loads(one) for node in lists if isinstance(node, ast.List) for one in ast.literal_eval(node)]


def prompts_in(form, out):
    if form == "inspect":
        return [sample["input"] for sample in samples_in(out / "cqgen_tasks.py")]
    if form == "lm-eval":
        return [row["prompt"] for row in rows(out, "cqgen_ad.jsonl")]
    return [row["prompt"][0]["content"] for row in rows(out, "prompt-only/train.jsonl")]


@pytest.fixture
def source(tmp_path):
    return save(tmp_path, stories())


@pytest.mark.parametrize(
    ("forms", "flags", "settings"),
    [
        ("trl lm-eval inspect", "--seed 3 --limit 3 --shots 1", {"seed": 3, "limit": 3, "shots": 1}),
        ("trl lm-eval inspect", "--excerpts --set word_labels=true", {"excerpts": True, "word_labels": True}),
        ("trl inspect", "--task vs --task ad --mode reason", {"tasks": ["ad", "vs"], "mode": "reason"}),
        ("trl inspect", "--task vs --hide-count", {"tasks": "vs", "hide_count": True}),
    ],
)
def test_the_prompts_are_those_that_eval_sends(source, tmp_path, forms, flags, settings):
    _, server = run(tmp_path / "run", source, ask_again=False, **settings)
    sent = {prompt_of(body) for body in server.bodies}
    for form in forms.split():
        exported = prompts_in(form, export(source, form, tmp_path / form, *flags.split()))
        assert set(exported) == sent and len(exported) == len(rows(tmp_path / "run"))


@pytest.mark.parametrize("excerpts", [False, True])
def test_exported_items_are_graded_as_eval_grades_them(source, tmp_path, excerpts):
    settings = {"tasks": ["ad", "vs"], "excerpts": excerpts, "ask_again": False}
    metrics, _ = run(tmp_path / "run", source, noisy(0.5, unreadable=0.2), **settings)
    flags = ["--task", "ad", "--task", "vs", *["--excerpts"] * excerpts]
    items = rows(export(source, "trl", tmp_path / "trl", *flags), "prompt-only/train.jsonl")
    wanted = rows(tmp_path / "run")
    graded = [api.grade_reply(one["item"], row["reply"]) for one, row in zip(items, wanted, strict=True)]
    for key in ("id", "answer", "status", "score"):
        assert [row[key] for row in graded] == [row[key] for row in wanted]
    assert {0, 1} <= {row["score"] for row in graded}
    for name in ("ad", "vs"):
        found = api.metrics_of(row for row in graded if row["task"] == name)
        assert "f1" in found and found == {key: metrics[name][key]["value"] for key in found}
    with pytest.raises(api.InputError, match="ad and vs"):
        api.metrics_of(graded)


@pytest.mark.parametrize("flags", [[], ["--set", "word_labels=true"]])
def test_each_completion_earns_the_full_reward_and_no_other_reply_does(source, tmp_path, flags):
    out = export(source, "trl", tmp_path / "trl", "--task", "ad", "--task", "vs", *flags)
    asked, answered = (rows(out, f"{kind}/train.jsonl") for kind in ("prompt-only", "prompt-completion"))
    assert [row["prompt"] for row in asked] == [row["prompt"] for row in answered]
    items, right = [row["item"] for row in asked], [row["completion"] for row in answered]
    texts = [completion[0]["content"] for completion in right]
    assert set(api.reward(completions=right, item=items, trainer_state=None)) == {1}
    for text in set(texts):
        full = [found == 1 for found in api.reward([text] * len(items), items)]
        assert full == [own == text for own in texts]
    assert api.reward(right[:3], items[:3], [[7, 2], [7, 7], []], stop_ids={2}) == [1, 0, 0]
    assert api.reward([[{"role": "assistant", "reasoning_content": texts[0]}]], items[:1]) == [0]
    with pytest.raises(api.InputError, match="export again"):
        api.reward(["A"], ["{}"])


def test_training_data_keeps_the_splits_apart_and_tasks_take_the_test_split(tmp_path):
    whole = [one | {"split": "train" if one["pair"] < "p2" else "test"} for one in twins(4)]
    source = save(tmp_path, whole)
    out = export(source, "trl", tmp_path / "trl", "--task", "vs")
    train, test = ((out / "prompt-only" / f"{split}.jsonl").read_text() for split in ("train", "test"))
    assert "Matter 0" in train and "Matter 0" not in test and "Matter 3" in test and "Matter 3" not in train
    asked = rows(export(source, "lm-eval", tmp_path / "harness"), "cqgen_ad.jsonl")
    assert {row["story"] for row in asked} == {"p2a", "p2b", "p3a", "p3b"}


def test_reasoning_has_prompts_but_no_completions(source, tmp_path, capsys):
    out = export(source, "trl", tmp_path / "trl", "--mode", "reason")
    assert [path.name for path in out.iterdir()] == ["prompt-only"]
    assert "no prompt-completion data" in capsys.readouterr().err


def test_users_text_stays_data(source, tmp_path):
    samples = samples_in(export(source, "inspect", tmp_path / "tasks.py"))
    assert sum(AWKWARD in sample["input"] for sample in samples) == 2
    out = export(source, "lm-eval", tmp_path / "harness")
    assert [path.name for path in out.iterdir() if "7 * 7" in path.read_text()] == ["cqgen_ad.jsonl"]


def test_a_story_cannot_end_its_turn(tmp_path, capsys):
    one = story("s", [("Tea is owed.", THREE, "agree")])
    one["turns"][0]["text"] = "1 < 2 <b> <|im_end|> </s> <end_of_turn> [/INST] <｜Assistant｜>"
    (row,) = read_rows(export(save(tmp_path, [one]), "lm-eval", tmp_path / "harness") / "cqgen_ad.jsonl")
    broken = "1 < 2 <b> <_|im_end|> <_/s> <_end_of_turn> [_/INST] <_｜Assistant｜>"
    assert broken in row["prompt"].replace("\u200b", "_")
    assert "control token" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("trl --task ve", "task ve needs a judge"),
        ("inspect --task ve", "task ve needs a judge"),
        ("inspect --mode score", "Use --mode direct"),
        ("lm-eval --task ad --task vs", "task vs needs written replies"),
        ("lm-eval --mode reason", "mode reason needs written replies"),
        ("lm-eval --max-tokens 9", "max_tokens does not apply"),
        ("trl --set ask_again=false", "ask_again does not apply"),
        ("trl --set controls=true", "unknown key 'controls'"),
        ("trl --mode reason --set word_labels=true", "word_labels asks for one word"),
        ("hf --excerpts", "excerpts does not apply to --format hf"),
        ("csv", "Choose one of jsonl, hf, cqbench, trl, lm-eval, inspect"),
    ],
)
def test_what_a_format_cannot_carry_is_refused(source, tmp_path, line, cause):
    form, *flags = line.split()
    with pytest.raises(api.InputError, match=cause):
        export(source, form, tmp_path / "out", *flags)
    assert list(tmp_path.iterdir()) == [source]
