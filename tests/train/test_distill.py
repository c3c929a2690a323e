import subprocess
import sys
from collections import Counter

import pytest
from support import completion, cqgen, prompt_of, serve
from training_support import metrics_of, questions, story, story_file, trace_text, with_failed_check

from cqgen.errors import InputError, WaitingForBatch
from cqgen.prompts import Prompts
from cqgen.store.runs import read_manifest
from cqgen.store.storage import read_rows, write_rows
from cqgen.train.data import corpus
from cqgen.train.distill import distill
from cqgen.train.settings import DistillSettings

STORIES = [story(n) for n in range(6)]


def by_prompt(stories, seed=0):
    return {question.prompt("reason"): question for question in questions(stories, seed=seed)}


def gathered(*sources, limit=None, prompts=None):
    return corpus.gather(list(map(str, sources)), corpus.traces(["ad", "vs"], Prompts(prompts)), limit, 0)


def distilled(folder, stories, **settings):
    known = by_prompt(stories, settings.get("seed", 0))
    source = story_file(folder.with_suffix(".jsonl"), stories)
    with serve(lambda body: trace_text(known[prompt_of(body)].answer)) as server:
        distill(DistillSettings(stories=source, teacher=server.model(), **settings), folder)
    return server


def test_only_right_and_truly_quoted_replies_are_kept(tmp_path):
    stories = [*STORIES[:2], with_failed_check(STORIES[2])]
    known, asked = by_prompt(stories), Counter()

    def answer(body):
        question = known[prompt_of(body)]
        asked[question.id] += 1
        right = trace_text(question.answer)
        return {
            "s0/ad/0": [f"<think>Hm.</think>{right}"],
            "s0/ad/1": [trace_text("A"), trace_text("C"), "It is hard to say."],
            "s1/ad/0": [trace_text(question.answer, "Work is a sacred duty.")] * 3,
            "s1/ad/1": [completion(right, "length"), right],
            "s2/ad/1": [right],
        }[question.id][asked[question.id] - 1]

    out = tmp_path / "run"
    with serve(answer) as server:
        settings = DistillSettings(stories=story_file(tmp_path / "s.jsonl", stories), teacher=server.model())
        summary = distill(settings, out)["distill"]
        assert distill(settings, out)["distill"] == summary == metrics_of(out)
    assert len(server.bodies) == 10
    assert (summary["items"], summary["kept"], summary["failed_checks"]) == (5, 3, 1)
    assert summary["by_attitude"] == {
        "agree": {"items": 2, "kept": 2},
        "neither": {"items": 2, "kept": 0},
        "disagree": {"items": 1, "kept": 1},
    }
    assert summary["rejected"] == {"misquoted": 3, "wrong": 2, "unparsed": 1, "truncated": 1}
    traces = list(read_rows(out / "traces.jsonl"))
    assert [trace["id"] for trace in traces] == ["s0/ad/0", "s1/ad/1", "s2/ad/1"]
    assert traces[0]["reply"].startswith("Related speech")
    assert any("'neither'" in note for note in read_manifest(out).notes)


def test_a_subset_rebuilds_the_prompts_that_the_teacher_saw(tmp_path):
    server = distilled(tmp_path / "run", STORIES, tasks=["ad", "vs"], seed=7)
    (examples,) = gathered(tmp_path / "run", limit=1).stories
    assert [example.question.task.name for example in examples] == ["ad", "ad", "vs"]
    assert {example.prompt for example in examples} <= set(map(prompt_of, server.bodies))


def test_traces_of_other_prompts_are_not_trained_on(tmp_path):
    distilled(tmp_path / "run", STORIES[:2])
    (tmp_path / "story.jinja").write_text("{% for turn in turns %}{{ turn.text }}{% endfor %}")
    with pytest.raises(InputError, match="4 traces answer a prompt"):
        gathered(tmp_path / "run", prompts=tmp_path)


def test_sources_are_joined_though_ids_collide_and_one_is_empty(tmp_path):
    distilled(tmp_path / "many", STORIES)
    distilled(tmp_path / "one", [story(9, id="s0")])
    story_file(tmp_path / "empty" / "stories.jsonl", [])
    story_file(tmp_path / "untraced" / "stories.jsonl", STORIES)
    sources = [tmp_path / name for name in ("many", "empty", "untraced", "one")]
    assert len(gathered(*sources).stories) == 7
    some = gathered(*sources, limit=4)
    assert len(some.stories) == 4 and "all 9 lanes" in some.stories[-1][0].prompt
    assert len(some.notes) == 2
    with pytest.raises(InputError, match="--answers-only"):
        gathered(tmp_path / "untraced")
    with pytest.raises(InputError, match="no such file"):
        gathered(tmp_path / "many", tmp_path / "typo")


def test_a_batch_teacher_gets_one_round_an_attempt(tmp_path):
    known, out = by_prompt(STORIES), tmp_path / "run"
    settings = DistillSettings(stories=story_file(tmp_path / "s.jsonl", STORIES), teacher="batch:teacher")
    for number, (expected, spoiled) in enumerate([(12, 5), (5, 0)], 1):
        with pytest.raises(WaitingForBatch):
            distill(settings, out)
        rows = list(read_rows(out / "batch" / f"{number}.requests.jsonl"))
        assert len(rows) == expected
        texts = ["Pass."] * spoiled + [trace_text(known[prompt_of(r["body"])].answer) for r in rows[spoiled:]]
        replies = [
            {"custom_id": row["custom_id"], "response": {"body": completion(text)}}
            for row, text in zip(rows, texts, strict=True)
        ]
        write_rows(out / "batch" / f"{number}.replies.jsonl", replies)
    assert distill(settings, out)["distill"]["kept"] == 12


def test_the_command_prints_the_yield_and_never_imports_torch(tmp_path):
    known = by_prompt(STORIES)
    with serve(lambda body: trace_text(known[prompt_of(body)].answer)) as server:
        arguments = ["distill", story_file(tmp_path / "s.jsonl", STORIES), "--teacher", server.model()]
        command = [sys.executable, "-X", "importtime", "-m", "cqgen", *arguments, "--out", tmp_path / "run"]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ["all", "AD", "12", "12", "100%"] in [line.split() for line in done.stdout.splitlines()]
    assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_a_served_model_cannot_be_trained(tmp_path):
    done = cqgen("train", "sft", "starter:train", "--model", "openai:m", "--out", tmp_path, status=2)
    assert "cannot be trained" in done.stderr
