"""`cqgen infer` from files to rows, with a reader and with a language model."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from infer_support import KETTLE, ROOF, STATEMENTS, ZEPPELIN, Nli, chat, infer, script_the_reader
from support import answer_batches, completion, error_body, prompt_of, serve

from cqgen import api
from cqgen.cli import app
from cqgen.infer import by_reader, cautions, runner
from cqgen.store.runs import read_manifest
from cqgen.store.storage import read_json, read_rows, write_rows

ROOT = Path(__file__).parents[2]
FILLER = "And so the afternoon went by. "
TALK = f"""Ana: I paid for the roof, gladly.
Bo: A good roof is worth it.
Cy: {FILLER}
Cy: {FILLER}
Cy: {FILLER}
Ana: I would never buy a kettle.
Bo: A kettle? No, never.
"""
TOO_LONG = (
    400,
    error_body("This model's maximum context length is 512 tokens.", code="context_length_exceeded"),
)


@pytest.fixture(autouse=True)
def judged(request, monkeypatch):
    return None if request.node.get_closest_marker("model") else script_the_reader(monkeypatch)


def readings(rows):
    return [(row["attitude"], row["confidence"], row["evidence"]) for row in rows]


def csv_rows(folder):
    with (folder / "attitudes.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_reader_judges_only_what_the_finder_finds(tmp_path, judged):
    rows = infer(tmp_path, {"t": TALK})
    group = {"conversation": "t", "speaker": None}
    assert rows == [
        group | {"statement": ROOF, "attitude": "agree", "confidence": 0.9, "evidence": [0, 1]},
        group | {"statement": KETTLE, "attitude": "disagree", "confidence": 0.8, "evidence": [5, 6]},
        group | {"statement": ZEPPELIN, "attitude": None, "confidence": None, "evidence": []},
    ]
    assert list(read_rows(tmp_path / "run" / "attitudes.jsonl")) == rows
    assert [hypothesis for _, hypothesis in judged] == [ROOF, KETTLE]


def test_a_speaker_is_not_given_a_neighbours_attitude(tmp_path):
    rows = infer(tmp_path, {"t": TALK, "narrated": "the roof was paid for"}, [ROOF], by_speaker=True)
    assert [(row["speaker"], row["attitude"], row["evidence"]) for row in rows] == [
        ("Ana", "agree", [0]),
        ("Bo", "agree", [1]),
        ("Cy", None, []),
        (None, "agree", [0]),
    ]


@pytest.mark.parametrize("limit", [2000, 150])
def test_the_reader_reads_the_end_of_a_long_turn(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(Nli, "limit", limit)
    rows = infer(
        tmp_path, {"t": f"Bo: Hello.\nAna: {FILLER * 300}I would never mend a roof. {FILLER}"}, [ROOF]
    )
    assert readings(rows) == [("disagree", 0.8, [1])]


def test_what_the_reader_cannot_fit_is_a_failure(tmp_path, monkeypatch):
    monkeypatch.setattr(Nli, "limit", 0)
    assert [row["statement"] for row in infer(tmp_path, {"t": TALK})] == [ZEPPELIN]
    assert read_json(tmp_path / "run" / "metrics.json")["infer"]["failures"] == {"too_long": 2}


@pytest.mark.parametrize(
    ("mode", "confidence"), [("score", pytest.approx(0.7)), ("reason", None), ("direct", None)]
)
def test_a_language_model_has_a_confidence_only_from_log_probabilities(tmp_path, mode, confidence):
    with serve(chat) as server:
        rows = infer(tmp_path, {"t": TALK}, model=server.model(), mode=mode)
    evidence = ([0, 1], [5, 6]) if mode == "score" else ([0], [5])
    assert readings(rows) == [
        ("agree", confidence, evidence[0]),
        ("disagree", confidence, evidence[1]),
        (None, confidence, []),
    ]
    assert all("D. not shown" in prompt_of(body) for body in server.bodies)


def test_an_option_that_the_server_left_out_does_not_raise_the_confidence(tmp_path):
    with serve(lambda body: completion("D", top={"D": -1.0})) as server:
        rows = infer(tmp_path, {"t": TALK}, [ROOF], model=server.model(), mode="score")
    assert readings(rows) == [(None, 0.3679, [])]


def test_a_conversation_over_the_context_is_read_in_parts(tmp_path):
    lines = [f"Ana: Line {n} of the talk." for n in range(60)]
    lines[3], lines[58] = "Bo: Oh, I love a good roof.", f"Cy: {FILLER * 90}I would never buy a kettle."
    with serve(lambda body: TOO_LONG if len(prompt_of(body)) > 1200 else chat(body)) as server:
        rows = infer(tmp_path, {"t": "\n".join(lines)}, model=server.model())
    assert readings(rows) == [("agree", None, [3]), ("disagree", None, [58]), (None, None, [])]
    fitted = "".join(p for p in map(prompt_of, server.bodies) if len(p) <= 1200 and ZEPPELIN in p)
    assert all(line in fitted for line in lines[:58]) and fitted.count(FILLER.strip()) >= 90


@pytest.mark.parametrize(
    ("reply", "mode", "status"),
    [
        ("Hard to tell, really.", "reason", "unparsed"),
        (completion("Answer: D", "length"), "reason", "truncated"),
        ("I cannot help with that.", "reason", "refused"),
        (TOO_LONG, "reason", "too_long"),
        (completion("A", top={"A": -1.0, "D": -1.0}), "score", "tied"),
        (completion("The", top={"The": -1.0}), "score", "unparsed"),
    ],
)
def test_a_failure_is_never_not_shown(tmp_path, reply, mode, status):
    with serve(lambda body: reply if ROOF in prompt_of(body) else chat(body)) as server:
        rows = infer(tmp_path, {"t": TALK}, model=server.model(), mode=mode)
    assert [row["statement"] for row in rows] == [KETTLE, ZEPPELIN]
    assert [(row["attitude"], row["status"]) for row in csv_rows(tmp_path / "run")] == [
        ("", status),
        ("disagree", "ok"),
        ("not shown", "ok"),
    ]


def test_a_run_resumes_and_refuses_other_input(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_AT_ONCE", 2)
    talks, down = {"a": TALK, "b": f"{TALK}Cy: Goodbye."}, [True]
    with serve(lambda body: (500, {}) if down and "Goodbye" in prompt_of(body) else chat(body)) as server:
        model = {"name": server.model(), "retries": 0}
        with pytest.raises(api.CqgenError, match="got no reply"):
            infer(tmp_path, talks, model=model)
        assert "unfinished" in api.report(tmp_path / "run").read_text()
        down.clear()
        server.bodies.clear()
        rows = infer(tmp_path, talks, model=model)
        assert len(server.bodies) == 3
        assert rows == infer(tmp_path, talks, model=model, out="whole")
        with pytest.raises(api.InputError, match="the content of the conversations"):
            infer(tmp_path, {"a": TALK}, model=model)


def test_a_batch_model_is_given_every_request_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_AT_ONCE", 1)
    with pytest.raises(api.WaitingForBatch):
        infer(tmp_path, {"t": TALK}, model="batch:m")
    answer_batches(tmp_path / "run", chat)
    rows = infer(tmp_path, {"t": TALK}, model="batch:m")
    assert [row["attitude"] for row in rows] == ["agree", "disagree", None]


def test_every_format_gives_the_same_rows(tmp_path, shared_data):
    files = sorted((shared_data.parent / "cases" / "transcripts").iterdir())
    with serve(chat) as server:
        for number, model in enumerate(["builtin:reader", server.model()]):
            rows = infer(tmp_path, files[0].parent, model=model, out=f"run{number}")
            by_file = {}
            for row in rows:
                by_file.setdefault(row.pop("conversation"), []).append(row)
            first, *others = by_file.values()
            assert first[0]["attitude"] == "agree" and 0 in first[0]["evidence"]
            assert others == [first] * (len(files) - 1)
    # ShareGPT has no names, so its prompts alone are others.
    assert len({prompt_of(body) for body in server.bodies}) == 2 * len(STATEMENTS)


def test_the_csv_holds_no_formula(tmp_path):
    turns = [{"speaker": "@SUM(A1)", "text": "The roof."}]
    infer(tmp_path, {"=1+1": turns}, ["+ Roof, né"], by_speaker=True)
    (row,) = csv_rows(tmp_path / "run")
    assert list(row.values()) == ["'=1+1", "'@SUM(A1)", "'+ Roof, né", "agree", "0.9", "0", "ok"]


@pytest.mark.parametrize(
    ("settings", "measured"),
    [
        ({}, True),
        ({"model": {"batch_size": 2}}, True),
        ({"model": {"adapter": "mine"}}, False),
        ({"model": "nli:other"}, False),
        ({"finder": "hf:other"}, False),
    ],
)
def test_the_measured_error_is_stated_for_the_default_model_alone(tmp_path, settings, measured):
    infer(tmp_path, {"t": TALK}, **settings)
    page = (tmp_path / "run" / "report.html").read_text()
    assert ("starter:test" in page) == measured and "no finding about a person" in page
    assert (cautions.UNMEASURED in read_manifest(tmp_path / "run").notes) != measured


def test_the_command_and_its_report(tmp_path, capsys):
    rows = infer(tmp_path, {"t": TALK}, by_speaker=True)
    (tmp_path / "u.txt").write_text(TALK)
    line = [
        tmp_path / "talks.jsonl",
        tmp_path / "u.txt",
        "--values",
        tmp_path / "survey.jsonl",
        "--by-speaker",
    ]
    app(["infer", *map(str, line), "--out", str(tmp_path / "cli")], standalone_mode=False)
    assert list(read_rows(tmp_path / "cli" / "attitudes.jsonl")) == rows + [
        r | {"conversation": "u"} for r in rows
    ]
    assert re.search(r"not shown\D+10", capsys.readouterr().out)
    page = (tmp_path / "cli" / "report.html").read_text()
    (tmp_path / "cli" / "report.html").unlink()
    app(["report", str(tmp_path / "cli")], standalone_mode=False)
    assert (tmp_path / "cli" / "report.html").read_text() == page


@pytest.mark.parametrize(("chances", "chosen"), [((0.09, 0.9, 0.01), 0), ((0.005, 0.99, 0.005), 1)])
def test_only_a_sure_reading_is_neutral(chances, chosen):
    options = ("agree", "neither agree nor disagree", "disagree")
    statement = api.Statement(statement=ROOF, options=options)
    assert by_reader._chosen(statement, dict(zip(options, chances, strict=True))) == options[chosen]


def test_a_reader_refuses_the_settings_of_a_prompt():
    with pytest.raises(ValueError, match="leave out mode"):
        api.InferSettings(conversations="c", values="v", mode="reason")


def test_the_measuring_script_counts_rightly(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "eval")
    import inference

    model = api.ModelSpec(name="builtin:reader")
    labels = [{"statement": s, "options": inference.AGREE, "attitude": "agree"} for s in STATEMENTS]
    write_rows(tmp_path / "s.jsonl", [{"id": "t", "turns": TALK, "values": labels}])
    inference.on_stories(str(tmp_path / "s.jsonl"), tmp_path / "stories", model)
    arguments = ["argument,topic,stance", "mend the roof,Roof good,1", "never a kettle,Kettle good,1"]
    (tmp_path / "a.csv").write_text("\n".join(arguments))
    inference.on_argkp(tmp_path / "a.csv", 2, tmp_path / "argkp", model)
    inference.speed([3], str(tmp_path / "s.jsonl"), model)
    printed = re.sub(r" \[.*\]", "", capsys.readouterr().out)
    assert "Three-way attitudes read rightly: 0.333 of 3\n" in printed
    assert "Statements not held, left alone: 1.000 of 20\n" in printed
    assert (
        "Stances read rightly: 0.500 of 2\n" in printed and "Other topics left alone: 1.000 of 2" in printed
    )
    assert re.search(r"3 conversations by 50 statements: \d+ s, 6 model calls", printed)


@pytest.mark.model
def test_real_tokenizers_read_turns_over_their_limits(tmp_path, tiny_reader, tiny_model, monkeypatch):
    # The toy finder has random weights, so it must let everything through.
    monkeypatch.setattr(by_reader, "_GROUP", -2)
    digits = ";".join(str(7**1800))  # A token a character, and no two parts alike.
    talk, finder = {"t": f"Ana: {digits}\nBo: Well."}, f"hf:{tiny_reader}"
    short = shutil.copytree(tiny_model, tmp_path / "short")
    config = read_json(short / "config.json") | {"max_position_embeddings": 1024}
    (short / "config.json").write_text(json.dumps(config))
    for name, model in [("reader", f"nli:{tiny_reader}"), ("language", f"hf:{short}")]:
        (row,) = infer(tmp_path, talk, [ROOF], model=model, finder=finder, out=name)
        assert 0 < row["confidence"] <= 1
    calls = list(read_rows(tmp_path / "language" / "calls.jsonl"))
    assert len(calls) > 3 and sum(call["prompt_characters"] for call in calls) > 3000
