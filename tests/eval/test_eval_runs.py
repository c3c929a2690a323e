"""Whole evaluations, against a loopback server, batch files and a tiny real model."""

import json
import math
import subprocess
import sys

import pytest
from eval_support import (
    THREE,
    again,
    held,
    letters,
    noisy,
    perfect,
    rows,
    run,
    save,
    statement_in,
    story,
    twins,
)
from support import completion, cqgen, prompt_of, serve

from cqgen.data.stories import load_stories
from cqgen.domain.records import Story
from cqgen.errors import CqgenError, InputError, WaitingForBatch
from cqgen.eval.cautions import before_asking
from cqgen.eval.results.regrade import regrade
from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.store.runs import read_manifest
from cqgen.store.storage import read_json, write_json, write_rows

ALL = ["ad", "vs", "ve"]


@pytest.fixture
def source(tmp_path):
    return save(tmp_path, twins(3))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_perfect_model_scores_one_and_its_controls_do_not(source, out):
    metrics, server = run(out, source, tasks=ALL, controls=True, mode=None)
    assert metrics == read_json(out / "metrics.json")
    assert [(metrics[task]["items"], metrics[task]["f1"]["value"]) for task in metrics] == [
        (18, 1),
        (6, 1),
        (6, 1),
    ]
    assert metrics["ad"]["twin_accuracy"]["value"] == 1
    for name in ("no_story", "wrong_story"):
        control = metrics["ad"]["controls"][name]
        assert (control["f1"]["value"], control["twin_accuracy"]["value"]) == (1 / 3, 0)
        assert control["lead"]["difference"]["value"] == pytest.approx(2 / 3)
        assert metrics["ve"]["controls"][name]["recall"]["value"] == 0
    ids = [f"{one['id']}/ad/{n}" for one in twins(3) for n in range(3)]
    assert [row["id"] for row in rows(out)][:18] == ids
    assert (len(rows(out)), len(rows(out, "controls.jsonl")), len(rows(out, "stories.jsonl"))) == (30, 60, 6)
    assert read_manifest(out).config["mode"] == "reason"
    asked = [body for body in server.bodies if body["model"] == "out"]
    assert len(asked) == 90 and all(b["temperature"] == 0 and "response_format" not in b for b in asked)
    assert not (out / "unjudged.jsonl").exists() and (out / "report.html").exists()


@pytest.mark.parametrize("shots", [0, 1])
def test_a_model_that_ignores_the_story_gets_no_twin_right(source, out, shots):
    def by_question(body):
        question = prompt_of(body).partition("\n\n")[2]
        return "AC"[sum(question.encode()) % 2]

    metrics, server = run(out, source, by_question, shots=shots)
    assert metrics["ad"]["twin_accuracy"]["value"] == 0 and metrics["ad"]["f1"]["value"] > 0
    assert ("An example" in prompt_of(server.bodies[0])) == bool(shots)


def test_every_order_exposes_a_favourite_letter(source, out):
    metrics, _ = run(out, source, lambda body: "A", every_order=True)
    orders = {name: found["value"] for name, found in metrics["ad"]["orders"].items()}
    assert orders == pytest.approx({"f1": 1 / 3, "both_right": 0, "same_answer": 0})
    assert len(rows(out)) == 18


def test_each_character_is_graded_on_all_three_tasks(tmp_path, out):
    values = [
        ("Work.", THREE, "agree", "Noor"),
        ("Work.", THREE, "disagree", "Ivo"),
        ("Tea.", THREE, "agree"),
    ]
    metrics, server = run(
        out, save(tmp_path, [story("s", values)]), tasks=ALL, hard_distractors=True, hide_count=True
    )
    assert [(found["items"], found["f1"]["value"]) for found in metrics.values()] == [(3, 1), (2, 1), (2, 1)]
    assert list(metrics["vs"]["by"]["regime"]) == ["multiple"] and metrics["ad"]["twin_accuracy"] is None
    asked = next(prompt_of(body) for body in server.bodies if "Which of these does Noor" in prompt_of(body))
    assert asked.count("Work. — ") == asked.count("Tea. — ") == 3


def test_logprobs_follow_the_story_files_order(source, out):
    def answer(body):
        prompt = prompt_of(body)
        if not body.get("logprobs"):
            return perfect(body)
        gold = held(prompt)[statement_in(prompt)]
        top = {
            letter: -5.0 if text == gold else -float(len(text) + 5)
            for text, letter in letters(prompt).items()
        }
        return completion("The", top=top)

    metrics, _ = run(out, source, answer, mode="score", tasks=["ad", "vs"])
    assert metrics["ad"]["f1"]["value"] == metrics["vs"]["f1"]["value"] == 1
    scored = [row for row in rows(out) if row["task"] == "ad"]
    assert {row["shown"] == row["options"] for row in scored} == {True, False}
    for row in scored:
        assert row["logprobs"] == [-5 if text == row["gold"] else -len(text) - 5 for text in row["options"]]
    assert "letters hold only 0.7%" in read_manifest(out).notes[-1]


def test_bad_replies_are_counted_and_never_asked_again(source, out):
    def answer(body):
        return {
            "first.": completion(perfect(body), "length"),
            "second.": completion(None),
            "third.": (400, {"error": {"message": "maximum context length exceeded"}}),
        }[statement_in(prompt_of(body)).split()[-1]]

    metrics, server = run(out, source, answer, ask_again=False)
    assert metrics["ad"]["status"] == {"ok": 0, "unparsed": 6, "truncated": 6, "refused": 0, "too_long": 6}
    assert (metrics["ad"]["f1"]["value"], metrics["ad"]["scored"], len(server.bodies)) == (0, 12, 18)
    assert {row["answer"] for row in rows(out)} == {None}


def test_an_unreadable_judge_leaves_the_denominator(source, out):
    def answer(body):
        return "No idea." if body["model"] == "judge" and "Matter 0" in prompt_of(body) else perfect(body)

    metrics, server = run(out, source, answer, tasks=["ve"])
    assert (
        metrics["ve"]["status"]["unscored"],
        metrics["ve"]["scored"],
        metrics["ve"]["recall"]["value"],
    ) == (2, 4, 1)
    assert sum(body["model"] == "judge" for body in server.bodies) == 4 + 2 * 3


def test_a_failed_run_resumes_without_asking_twice(source, out, tmp_path, monkeypatch):
    down = {"Matter 1 first.\nWhich", "True values"}

    def answer(body):
        return (500, {"error": "down"}) if any(text in prompt_of(body) for text in down) else perfect(body)

    with serve(answer) as server:
        models = {role: {"name": server.model(role), "retries": 0} for role in ("model", "judge")}

        def attempt(folder, **more):
            server.bodies.clear()
            monkeypatch.setenv("CQGEN_CACHE", str(tmp_path / f"cache-{len(list(tmp_path.iterdir()))}"))
            return again(folder, source, server, tasks=ALL, **models, **more)

        for mended in sorted(down):
            with pytest.raises(CqgenError):
                attempt(out)
            assert read_manifest(out).status == "incomplete" and not (out / "metrics.json").exists()
            down.remove(mended)
        with (out / "predictions.jsonl").open("a") as file:
            file.write('{"id": "p0a/ve/0", "tor')
        resumed = attempt(out)
        assert [body["model"] for body in server.bodies] == ["judge"] * 6
        assert attempt(out) == resumed and not server.bodies
        assert attempt(tmp_path / "whole") == resumed and rows(tmp_path / "whole") == rows(out)
        assert "no_story" in attempt(out, controls=True)["ad"]["controls"]
        assert sum(body["model"] == "model" for body in server.bodies) == 60


def test_other_stories_prompts_or_settings_are_refused(source, out, tmp_path):
    with serve(perfect) as server:
        again(out, source, server)
        (tmp_path / "ad_question.jinja").write_text("{{ statement }}?")
        for change, cause in [({"prompts": tmp_path}, "ad prompts"), ({"mode": "reason"}, "mode")]:
            with pytest.raises(InputError, match=cause):
                again(out, source, server, **change)
        with pytest.raises(InputError, match="stories"):
            again(out, save(tmp_path, twins(4)), server)


def test_a_batch_run_takes_one_round_and_one_more_for_the_judge(source, out):
    settings = EvalSettings.parse(
        {
            "stories": str(source),
            "model": "batch:m",
            "judge": "batch:j",
            "tasks": ALL,
            "mode": "score",
            "controls": True,
        }
    )

    def reply(body):
        return (
            completion("A", top={"A": -0.1, "B": -3}) if body.get("logprobs") else completion(perfect(body))
        )

    rounds = []
    for _ in range(2):
        with pytest.raises(WaitingForBatch) as waiting:
            evaluate(settings, out)
        rounds.append(0)
        for path in sorted((out / "batch").glob("*.requests.jsonl")):
            if not (replies := path.with_name(path.name.replace("requests", "replies"))).exists():
                assert path.name in str(waiting.value)
                asked = rows(path.parent, path.name)[::-1]
                write_rows(
                    replies,
                    [{"custom_id": r["custom_id"], "response": {"body": reply(r["body"])}} for r in asked],
                )
                rounds[-1] += len(asked)
    metrics = evaluate(settings, out)
    assert rounds[1] == 18 and metrics["ve"]["recall"]["value"] == 1
    assert metrics["ad"]["controls"]["wrong_story"]["items"] == 18


def test_regrading_reads_the_saved_replies_with_no_model(source, out, tmp_path):
    metrics, _ = run(out, source, noisy(0.5, 0.2), tasks=ALL, controls=True, every_order=True)
    source.unlink()
    assert regrade(out, tmp_path / "same") == metrics and rows(tmp_path / "same") == rows(out)
    write_rows(
        out / "predictions.jsonl", [r | {"reply": r["gold"]} if r["task"] == "ad" else r for r in rows(out)]
    )
    assert "1.000" in cqgen("regrade", out, "--out", tmp_path / "new").stdout
    assert read_json(tmp_path / "new" / "metrics.json")["ad"]["f1"]["value"] == 1
    with pytest.raises(InputError, match="overwrite"):
        regrade(tmp_path / "new", out)


def test_a_limit_keeps_pairs_whole_and_their_candidates_unchanged(tmp_path):
    source = save(tmp_path, twins(6))
    run(tmp_path / "all", source, tasks=["vs"])
    run(tmp_path / "some", source, tasks=["vs"], limit=2, controls=True)
    assert len({row["cluster"] for row in rows(tmp_path / "some")}) == 1
    assert all(row in rows(tmp_path / "all") for row in rows(tmp_path / "some"))
    assert "2 of 2 items have no wrong-story control" in read_manifest(tmp_path / "some").notes[-1]


def test_cautions_count_failed_checks_and_overlap_with_training(tmp_path):
    stories = twins(1)
    stories[0]["values"][0]["checks"] = {"implicit": False, "consistent": False, "recovered": None}
    stories[1]["values"][0]["checks"] = {"implicit": False}
    training = {"format": 1, "statements": ["matter 0 first"], "stories": ["p0a"], "mode": "reason"}
    write_json(tmp_path / "training.json", training)
    settings = EvalSettings.parse({"stories": "-", "model": {"name": "hf:m", "adapter": tmp_path}})
    notes = "\n".join(before_asking(settings, [Story.model_validate(one) for one in stories]))
    assert "2 of 6 labels failed a check (consistent 1, implicit 2)" in notes
    assert "1 of 3 test statements" in notes and "1 of 2 test stories" in notes
    assert "trained for mode reason, but this run uses score" in notes


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--model", "batch:m", "--task", "ve"], "--judge"),
        (["--model", "batch:m", "--task", "xx"], "ad, vs, ve, global-mmlu, msqa, rubric"),
        ([], "--model"),
    ],
)
def test_bad_flags_name_the_fix(source, out, flags, cause):
    assert cause in cqgen("eval", source, *flags, "--out", out, status=2).stderr
    assert not out.exists()


def test_stories_without_labels_are_refused(tmp_path, out):
    with pytest.raises(InputError, match="no labelled value"):
        run(out, save(tmp_path, [story("s", [])]))


def test_the_command_runs_over_http_without_torch(source, out):
    with serve(perfect) as server:
        arguments = ["eval", source, "--model", server.model(), "--task", "vs", "--task", "ad", "--out", out]
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "cqgen", *arguments],
            capture_output=True,
            text=True,
            check=True,
        )
    assert " torch" not in done.stderr and "matplotlib" not in done.stderr
    assert "mode reason" in done.stdout and "Value selection" in done.stdout
    assert list(json.loads((out / "metrics.json").read_text())) == ["ad", "vs"]


@pytest.mark.model
def test_a_real_model_is_scored_and_a_finished_run_loads_nothing(
    tiny_model, source, out, tmp_path, monkeypatch
):
    given = {"stories": str(source), "model": f"hf:{tiny_model}", "tasks": ["ad", "vs"], "max_tokens": 2}
    settings = EvalSettings.parse(given | {"controls": True})
    metrics = evaluate(settings, out)
    assert metrics["ad"]["status"]["ok"] == 18 and metrics["vs"]["status"]["truncated"] == 6
    assert metrics["ad"]["controls"]["no_story"]["twin_accuracy"]["value"] == 0
    row = rows(out)[0]
    assert all(map(math.isfinite, row["logprobs"]))
    assert row["answer"] == row["options"][row["logprobs"].index(max(row["logprobs"]))]
    monkeypatch.setenv("CQGEN_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(
        "cqgen.models.local.runtime.load_weights", lambda *_: pytest.fail("weights were loaded")
    )
    assert evaluate(settings, out) == metrics


def test_finished_controls_outlast_their_flags(source, out):
    with serve(perfect) as server:
        first = again(out, source, server, controls=True, every_order=True)
        asked = len(server.bodies)
        assert again(out, source, server) == first == read_json(out / "metrics.json")
        assert (
            first["ad"]["controls"]["no_story"]["items"] == 18 and first["ad"]["orders"]["f1"]["value"] == 1
        )
        assert regrade(out, out.with_name("regraded")) == first

        write_rows(
            out / "controls.jsonl", [r for r in rows(out, "controls.jsonl") if r["id"] != "p0a/ad/0/no_story"]
        )
        partial = again(out, source, server)["ad"]
        assert "no_story" not in partial["controls"] and partial["orders"] == first["ad"]["orders"]
        assert len(server.bodies) == asked


def test_stories_that_vs_and_ve_cannot_ask_fairly_are_counted(tmp_path, out):
    stories = [
        story(f"s{size}", [(f"Matter {size} {n}.", THREE, "agree") for n in range(size)])
        for size in (0, 3, 10, 11, 15)
    ]
    run(out, save(tmp_path, stories), tasks=["vs", "ve"], distractors="paper")
    notes = "\n".join(read_manifest(out).notes)
    assert [row["story"] for row in rows(out) if row["task"] == "vs"] == ["s3", "s10", "s11"]
    assert "VS: 2 of 5 stories get no item" in notes
    assert "VS: 1 of 5 stories have an item with fewer than 5 distractors" in notes
    assert "VE: 2 of 4 items have more than 10 true values" in notes


@pytest.mark.parametrize("hard", [False, True])
def test_hard_distractors_are_said_to_leave_given_candidates_alone(tmp_path, out, hard):
    stories = twins(2)
    stories[0]["candidates"] = [{"statement": f"S{n}.", "attitude": "agree", "held": not n} for n in range(8)]
    run(out, save(tmp_path, stories), tasks=["vs"], hard_distractors=hard)
    assert hard == any("no effect on 1 of 4 stories" in note for note in read_manifest(out).notes)


def test_cqbench_files_get_the_right_next_step(source, tmp_path, out):
    folder = tmp_path / "exported"
    cqgen("export", source, "--format", "cqbench", "--out", folder)
    with pytest.raises(InputError, match=r"name a file, such as .*dataset_setting1_political\.json"):
        run(out, folder)
    with pytest.raises(InputError, match="use --task vs or --task ve"):
        run(out, folder / "dataset_setting2_social.json")
    assert run(out, folder / "dataset_setting2_social.json", tasks=["vs"])[0]["vs"]["f1"]["value"] == 1


def test_an_id_may_be_one_twins_pair_but_not_another_pairs(tmp_path):
    first, second = twins(1)
    lone = first | {"id": "p0", "pair": None}
    assert [one.cluster for one in load_stories(str(save(tmp_path, [lone, second])))] == ["p0", "p0"]
    with pytest.raises(InputError, match="line 3: the id 'p0' is also the pair of 2 other stories"):
        load_stories(str(save(tmp_path, [first, second, lone])))
