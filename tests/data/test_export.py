import json

import pytest
from eval_support import THREE, save, story, twins
from support import cqgen

from cqgen.data.export.formats import export
from cqgen.data.stories import load_stories
from cqgen.errors import InputError
from cqgen.review.items import items_by_story
from cqgen.store.storage import write_json


def selections(stories):
    return items_by_story("vs", stories, 0)


def write(source, form, out):
    return export([str(source)], form, out, selections)


def labels(values):
    return [(value.speaker, value.statement, value.attitude) for value in values]


@pytest.fixture
def source(tmp_path):
    """Only the test split has speakers, checks and dropped values."""
    own = [
        ("Trust: your street -- all of it", THREE, "agree", "Noor"),
        ("工作是义务", THREE, "disagree", "Ivo"),
    ]
    rich = story("2024-01-02", own, split="test", language="no", origin="by <b>x</b>@http://127.0.0.1:9/v1")
    rich["turns"][0]["text"] = "Two\nlines\u2028here."
    rich["values"][0] |= {"checks": {"incorporated": True, "implicit": False}, "merge": [THREE[:2]]}
    rich["dropped"] = [{"statement": "Gone.", "options": THREE, "attitude": "agree", "reasons": ["missing"]}]
    (tmp_path / "run").mkdir()
    save(tmp_path / "run", [*(one | {"split": "train"} for one in twins(6)), rich])
    return tmp_path / "run"


def test_jsonl_keeps_everything(source, tmp_path):
    assert (
        "13 stories" in cqgen("export", source, "--format", "jsonl", "--out", tmp_path / "a/b.jsonl").stdout
    )
    assert load_stories(str(tmp_path / "a/b.jsonl")) == load_stories(str(source))


def test_the_data_set_opens_by_split_and_reads_back(source, tmp_path):
    import datasets

    stories = write(source, "hf", tmp_path / "hf")
    loaded = datasets.load_dataset(str(tmp_path / "hf"), cache_dir=str(tmp_path / "cache"))
    assert loaded.num_rows == {"train": 12, "test": 1}
    assert loaded["test"][0] == stories[-1].model_dump(mode="json")
    files = [tmp_path / "hf" / "data" / f"{split}.parquet" for split in ("train", "test")]
    assert [one for file in files for one in load_stories(str(file))] == stories


def test_the_card(source, tmp_path):
    write(source, "hf", tmp_path / "first")
    card = (tmp_path / "first" / "README.md").read_text()
    for line in (
        "- 'no'",
        "These data are synthetic",
        "| train | 12 | 6 | 36 | 18 | 0 |\n| test | 1 | 0 | 2 | 2 | 1 |",
        "| incorporated | 1 | 0 | 37 |",
        "| implicit | 0 | 1 | 37 |",
        r"| by \<b\>x\</b\> | 1 |",
        "No calibration came with these stories",
    ):
        assert line in card
    rate = {"value": 0.9, "low": 0.75, "high": 0.96, "n": 30}
    rates = {"catch": {"missing": rate}, "false_alarm": None, "balanced_accuracy": rate}
    write_json(source / "metrics.json", {"check": {"calibration": {"checker": "strict"} | rates}})
    write(source, "hf", tmp_path / "second")
    card = (tmp_path / "second" / "README.md").read_text()
    assert "| caught: missing | 30 | 0.900 | 0.750 to 0.960 |" in card
    assert "No calibration" not in card


def test_cqbench_files_read_back_with_their_labels(source, tmp_path):
    stories = {one.id: one for one in write(source, "cqbench", tmp_path / "cq")}
    items = selections([one for one in stories.values() if one.split == "train"])
    counts = {}
    for file in (tmp_path / "cq").glob("*/*.json"):
        back = load_stories(str(file))
        counts[f"{file.parent.name}/{file.stem.removeprefix('dataset_')}"] = len(back)
        for one in back:
            ours = stories[one.id]
            assert (one.speakers, len(one.turns)) == (ours.speakers, len(ours.turns))
            assert (one.category, one.pair, one.language) == (ours.category, ours.pair, ours.language)
            if "setting1" in file.name:
                assert labels(one.values) == labels(ours.values)
                assert [value.options for value in one.values] == [value.options for value in ours.values]
            else:
                assert set(labels(c for c in one.candidates if c.held)) == set(labels(ours.values))
            if "setting2" in file.name:
                assert selections([one])[one.id][0]["candidates"] == items[one.id][0]["candidates"]
    forms = ("{}_original", "setting1_{}", "setting2_{}")
    expected = {f"train/{form.format(name)}": 6 for form in forms for name in ("social", "political")}
    assert counts == expected | {"test/multiple_original": 1, "test/setting1_multiple": 1}


def test_a_label_that_cqbench_cannot_hold_is_refused(tmp_path):
    source = save(tmp_path, [story("s", [("Tea is owed.", ["yes--always", "no"], "yes--always")])])
    with pytest.raises(InputError, match=r"story 's'.*would be misread"):
        write(source, "cqbench", tmp_path / "cq")
    assert not (tmp_path / "cq").exists()


@pytest.mark.parametrize("form", ["jsonl", "hf", "cqbench"])
def test_a_command_may_be_repeated_but_nothing_is_overwritten(source, tmp_path, form):
    out = tmp_path / "out"
    write(source, form, out)
    write(source, form, out)
    edited = out if form == "jsonl" else min(path for path in out.rglob("*") if path.is_file())
    edited.write_text("mine")
    with pytest.raises(InputError, match="already there"):
        write(source, form, out)
    assert edited.read_text() == "mine"
    with pytest.raises(InputError, match="--out"):
        write(source, form, source)
    assert [path.name for path in source.iterdir()] == ["stories.jsonl"]


def test_stories_without_a_split_and_keys_of_ones_own(tmp_path, capsys):
    plain = save(tmp_path, [story("s", [("Tea is owed.", THREE, "agree")], mood="calm")])
    write(plain, "hf", tmp_path / "alone")
    assert [path.name for path in (tmp_path / "alone" / "data").iterdir()] == ["test.parquet"]
    assert "your own keys mood" in capsys.readouterr().err
    split = save(tmp_path, [one | {"split": "train"} for one in twins(1)], "train.jsonl")
    export([str(plain), str(split)], "hf", tmp_path / "both", selections)
    assert {path.stem for path in (tmp_path / "both" / "data").iterdir()} == {"train", "unassigned"}
    write(plain, "jsonl", tmp_path / "all.jsonl")
    assert json.loads((tmp_path / "all.jsonl").read_text())["mood"] == "calm"
    with pytest.raises(InputError, match="is in both"):
        export([str(plain), str(plain)], "jsonl", tmp_path / "twice", selections)
