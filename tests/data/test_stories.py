import csv
import json
import sys
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cqgen.data import stories as module
from cqgen.data.stories import STARTER, load_stories, load_together, load_traces, take
from cqgen.domain.records import Story, Trace
from cqgen.errors import InputError

TURNS = [{"speaker": "Noor", "text": " Gran sweeps\u2028the lane. "}, {"speaker": "Ivo", "text": "Right."}]
VALUE = {"statement": "Work is owed.", "options": ["agree", "disagree"], "attitude": "agree"}


def story(name="a", value=(), **fields):
    return {"id": name, "turns": TURNS, "values": [VALUE | dict(value)], **fields}


def save(path, *records):
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))
    return str(path)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    sets = {}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "datasets", SimpleNamespace(load_dataset=sets.__getitem__))
    return sets


def test_a_stored_story_comes_back_as_it_was(tmp_path):
    dropped = [VALUE | {"statement": "Rest is owed.", "reasons": ["missing"]}]
    written = Story(**story(value={"merge": [], "evidence": [1], "mine": None}, dropped=dropped, mine=[1]))
    save(tmp_path / "stories.jsonl", written.model_dump(mode="json"))
    assert load_stories(str(tmp_path)) == [written]


def test_case_and_padding_are_forgiven(tmp_path):
    value = {"options": [" Agree ", "disagree"], "attitude": "AGREE ", "speaker": "noor "}
    (read,) = load_stories(save(tmp_path / "s", story(7, value, Category="Social", language=None)))
    assert (read.id, read.category, read.language) == ("7", "social", "en")
    assert (read.values[0].attitude, read.values[0].speaker) == ("Agree", "Noor")


def test_turns_may_be_prose(tmp_path):
    (read,) = load_stories(save(tmp_path / "s", story(turns="Noor: Hello.\nIvo: Hi.")))
    assert (read.id, read.speakers, read.values[0].attitude) == ("a", ("Noor", "Ivo"), "agree")


def test_a_table_of_stories(tmp_path):
    with (tmp_path / "s").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["ID", "pair", "turns", "values"], ["a", "", json.dumps(TURNS), json.dumps([VALUE])]]
        )
    assert load_stories(str(tmp_path / "s")) == [Story(**story())]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (story("a "), "the id 'a' is also on line 1"),
        (story("b", {"attitude": "agre"}), r"values\[0\]: attitude 'agre' is not among"),
        (story("b", {"options": "a | b"}), "as a list"),
        (story("b", {"evidence": [2]}), "outside turns 0 to 1"),
        (story("b", {"speaker": "Nora"}), "'Nora' is not in the story"),
        (story("b", turns=[{"speaker": "Ivo"}]), r"turns\[0\]: no 'text' key"),
        (story("b", format=2), "upgrade cqgen"),
        (story("b", pairs="p"), "'pairs' is unknown; write 'pair'"),
        (story("b", {"evidense": [0]}), "'evidense' is unknown; write 'evidence'"),
        (story(None), "id is missing"),
        ({"id": "b", "turns": TURNS}, "no 'values' key"),
    ],
)
def test_faults_name_file_line_and_cause(tmp_path, second, message):
    with pytest.raises(InputError, match=f"mine.jsonl, line 2.*{message}"):
        load_stories(save(tmp_path / "mine.jsonl", story(), second))


@given(
    st.sampled_from([*Story.model_fields, "speaker", "options", "attitude", "neutral", "merge", "checks"]),
    st.recursive(st.sampled_from([None, "", "x", 1, 0.5, True, {}]), st.lists, max_leaves=3),
)
def test_any_field_is_read_or_refused(tmp_path_factory, key, junk):
    record = story() | {key: junk} if key in Story.model_fields else story(value={key: junk})
    try:
        load_stories(save(tmp_path_factory.getbasetemp() / "junk", record))
    except InputError as error:
        assert "line 1" in str(error)


@pytest.mark.parametrize("source", ["mine.jsonl", "sets/mine.josnl", "runs/one", "./a/b", "a/b/c", "here/b"])
def test_a_mistyped_path_is_no_hub_name(hub, tmp_path, source):
    (tmp_path / "here").mkdir()
    hub[source] = {"train": [story()]}
    with pytest.raises(InputError, match="no such file or folder"):
        load_stories(source)


def test_hub_splits(hub):
    hub["me/probe"] = {"train": [story("a")], "test": [story("b", {"evidence": None})]}
    assert [s.id for s in load_stories("me/probe:test")] == ["b"]
    with pytest.raises(InputError, match="me/probe:train, me/probe:test"):
        load_stories("me/probe")
    with pytest.raises(InputError, match="no such file, and no data set"):
        load_stories("me/other")


def test_a_folder_points_to_the_stories_within(tmp_path):
    (tmp_path / "generate").mkdir()
    save(tmp_path / "generate" / "stories.jsonl", story())
    with pytest.raises(InputError, match=r"generate/stories\.jsonl"):
        load_stories(str(tmp_path))


@pytest.mark.parametrize("status", ["waiting", "complete"])
def test_an_unfinished_run_gets_a_warning(tmp_path, capsys, status):
    save(tmp_path / "stories.jsonl", story())
    save(tmp_path / "manifest.json", {"kind": "generate", "status": status, "config": {}, "fingerprint": {}})
    load_stories(str(tmp_path))
    assert ("unfinished" in capsys.readouterr().err) == (status != "complete")


def test_starter_splits_and_traces(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "STARTER", tmp_path)
    trace = Trace(id="a/ad/0", story="a", task="ad", seed=0, reply="Answer: agree\n", teacher="t")
    save(tmp_path / "train.jsonl", story())
    save(tmp_path / "train.traces.jsonl", trace.model_dump())
    assert [s.id for s in load_stories("starter:train")] == ["a"]
    assert load_traces("starter:train") == [trace]
    for source in ("starter:test", str(tmp_path), str(tmp_path / "train.jsonl")):
        with pytest.raises(InputError, match=r"has no traces.*--answers-only"):
            load_traces(source)
    save(tmp_path / "traces.jsonl", trace.model_dump())
    assert load_traces(str(tmp_path)) == [trace]
    with pytest.raises(InputError, match="starter:validation"):
        load_stories("starter:dev")


PAIRS = [Story(**story(f"{n}{twin}", pair=f"p{n}")) for twin in "ab" for n in range(10)]


@given(st.integers(1, 25), st.integers(0, 99))
def test_take_keeps_pairs_whole_and_in_order(limit, seed):
    taken = take(PAIRS, limit, seed)
    assert len(taken) == min(max(limit // 2, 1) * 2, 20)
    assert set(Counter(s.pair for s in taken).values()) == {2}
    assert taken == [s for s in PAIRS if s in taken]
    assert all(s in take(PAIRS, limit + 2, seed) for s in taken)


def test_take_edges():
    assert take(PAIRS, None, 0) == PAIRS
    assert take(PAIRS, 6, 0) != take(PAIRS, 6, 1)
    assert take([], 3, 0) == []
    with pytest.raises(InputError, match="1 or more"):
        take(PAIRS, 0, 0)


def test_keys_that_are_not_used_are_named(tmp_path, capsys):
    load_stories(save(tmp_path / "s", story(pair_id="p", value={"who": "Ivo"})))
    assert "not used: 'pair_id', 'who'" in capsys.readouterr().err


def test_copies_under_new_ids_are_no_new_clusters(tmp_path, capsys):
    said = {"p": ["One.", "Two."], "q": ["Three.", "Four."], "r": ["Five.", "Six."], "s": ["TWO. ", "Three."]}
    records = [
        story(f"{pair}{n}", pair=pair, turns=f"Ivo: {line}")
        for pair in said
        for n, line in enumerate(said[pair])
    ]
    read = load_stories(save(tmp_path / "s", *records))
    assert "".join(one.cluster for one in read) == "pppprrpp"
    assert "2 stories repeat the turns of another" in capsys.readouterr().err
    again = load_stories(save(tmp_path / "again", *(one.model_dump(mode="json") for one in read)))
    assert again == read and "".join(one.pair for one in read) == "ppqqrrss"


def test_a_copy_in_another_source_joins_its_original(tmp_path):
    both = load_together([save(tmp_path / "one", story("a")), save(tmp_path / "two", story("b"))])
    assert [one.cluster for one in both] == ["a", "a"]


@pytest.mark.parametrize(
    "third", [{"attitude": "agree"}, {"attitude": "neither", "statement": "Rest is owed."}]
)
def test_a_pair_holds_a_third_story_only_for_a_third_attitude(tmp_path, capsys, third):
    options = ["agree", "disagree", "neither"]

    def pair(last):
        values = [{"attitude": "agree"}, {"attitude": "disagree"}, last]
        stories = [
            story(n, v | {"options": options}, pair="p", turns=f"Ivo: {n}") for n, v in enumerate(values)
        ]
        return load_stories(save(tmp_path / "s", *stories))

    with pytest.raises(InputError, match="line 3: the pair 'p' has 3 stories"):
        pair(third)
    assert len(pair({"attitude": "neither"})) == 3
    assert "1 pairs hold more than two stories" in capsys.readouterr().err


@pytest.mark.parametrize("joint", [b"\n\n", b"\r", b"", b"\n\xef\xbb\xbf", b",\n "])
def test_a_file_that_turns_untidy_late_is_read_whole_and_once(tmp_path, joint):
    lines = (STARTER / "validation.jsonl").read_bytes().splitlines()[:4]
    path = tmp_path / "stories.jsonl"
    path.write_bytes(b"\n".join(lines[:3]) + joint + lines[3])
    assert load_stories(str(path)) == load_stories("starter:validation")[:4]
