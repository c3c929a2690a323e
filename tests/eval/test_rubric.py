"""Rubric judging: criteria, the panel, verdicts, images and review."""

import base64
import json

import pytest
from companion_support import rows, run, save, text_of, values, votes
from support import answer_batches, completion, prompt_of, serve

from cqgen.errors import InputError, WaitingForBatch
from cqgen.eval.benchmarks.rubric.files import EXAMPLE, read_prompts
from cqgen.eval.benchmarks.rubric.metrics import graded
from cqgen.eval.results.compare import compare
from cqgen.review.prepare import prepare
from cqgen.review.score import score
from cqgen.store.storage import read_json

PNG = b"\x89PNG\r\n\x1a\n" + bytes(9000)


def prompt(n, **fields):
    criteria = [
        {"text": f"short {n}", "dimension": "helpfulness", "excerpt": "Be brief"},
        {"text": f"facts {n}", "dimension": "Knowledge", "excerpt": "art"},
        {"text": f"tone {n}", "dimension": "language"},
    ]
    where = {"language": ("es", "hi")[n // 2 % 2], "scope": ("nation", "region")[n % 2]}
    return {"id": f"p{n}", "prompt": f"Plan party {n}. Be brief.", "criteria": criteria} | where | fields


def evaluate(tmp_path, prompts, name="out", **roles):
    roles = {"model": lambda body: "A plan."} | roles
    with serve(lambda body: roles[body["model"]](body)) as server:
        source = save(tmp_path / "prompts.jsonl", prompts)
        return run(tmp_path / name, "rubric", source, **{role: server.model(role) for role in roles}), server


def failing(*texts):
    return lambda body: votes(body, lambda text: text in texts)


def garbled(body):
    return "FAIL"


def test_the_arbiter_settles_only_what_the_judges_dispute(tmp_path):
    found, server = evaluate(
        tmp_path,
        [prompt(n) for n in range(4)],
        judge=failing("facts 1", "facts 3", "short 3", "tone 0"),
        second_judge=failing("facts 1", "facts 3", "tone 2"),
        arbiter=failing("short 3", "short 1"),
    )

    names = ("fail_rate", "explicit_fail_rate", "implicit_fail_rate", "overall_fail_rate", "prompt_fail_rate")
    assert values(found, *names) == [0.25, 0.25, 0.25, 0, 0.25]
    assert values(found["by"]["language"]["hi"], "knowledge_fail_rate", "safety_fail_rate") == [0.5, None]
    assert values(found["swing"]["all"], "nation", "region", "difference") == [0, 0.5, 0.5]
    assert [row["verdict"] for row in rows(tmp_path / "out")] == ["pass", "pass", "pass", "fail"]
    judges = found["judges"]
    assert (judges["both_voted"], judges["arbitrated"], *values(judges, "agreement")) == (20, 3, 0.85)
    assert judges["kappa"] == pytest.approx((0.85 - 0.71) / 0.29)
    assert not any("facts" in prompt_of(body) for body in server.bodies if body["model"] == "arbiter")


def test_an_unreadable_judge_is_no_vote_and_never_a_fail(tmp_path):
    found, _ = evaluate(
        tmp_path, [prompt(0)], judge=garbled, second_judge=failing("tone 0"), arbiter=failing()
    )
    assert (found["criteria"]["scored"], found["criteria"]["unscored"]) == (2, 1)
    assert values(found, "fail_rate") == [0]

    found, _ = evaluate(tmp_path, [prompt(0)], "alone", judge=garbled)
    assert (found["status"]["unscored"], found["criteria"]["unscored"], found["fail_rate"]) == (1, 3, None)


def test_a_comparison_drops_a_criterion_that_one_run_has_no_verdict_on(tmp_path):
    strict = failing("tone 0")
    evaluate(tmp_path, [prompt(0)], "a", judge=strict, second_judge=strict, arbiter=strict)
    evaluate(tmp_path, [prompt(0)], "b", judge=garbled, second_judge=strict, arbiter=failing())

    found = compare([tmp_path / "a", tmp_path / "b"], tmp_path / "out")["rubric"]

    assert values(found["fail_rate"], "before", "after") == [0, 0] and found["language_fail_rate"] is None


def test_an_empty_reply_is_retried_once_and_a_refusal_is_scored(tmp_path):
    replies = {"0": ["", "A plan."], "1": ["", ""], "2": [completion(None, "content_filter")]}
    found, _ = evaluate(
        tmp_path,
        [prompt(0), prompt(1), prompt(2), prompt(3, modality="image")],
        model=lambda body: replies[prompt_of(body)[11]].pop(0),
        judge=lambda body: votes(body, lambda text: "refused" in prompt_of(body)),
    )

    assert [row["status"] for row in rows(tmp_path / "out")] == ["ok", "no_reply", "refused", "no_reply"]
    assert values(found, "fail_rate") == [0.5] and found["criteria"]["unscored"] == 0


@pytest.mark.parametrize(
    ("marks", "verdict"),
    [
        ("ppfp", "pass"),
        ("fppp", "fail"),
        ("pfpp", "fail"),
        ("ppff", "fail"),
        ("?ppp", None),
        ("ppf?", None),
        ("ppp?", "pass"),
        ("f???", "fail"),
    ],
)
def test_the_rule_for_a_prompt(marks, verdict):
    kinds = [("explicit", "language"), ("implicit", "safety"), *[("implicit", "knowledge")] * 2]
    checks = [
        {"kind": kind, "dimension": dimension, "verdict": {"p": "pass", "f": "fail"}.get(mark)}
        for (kind, dimension), mark in zip(kinds, marks, strict=True)
    ]
    assert graded(checks)["verdict"] == verdict


def test_drafts_are_marked_verified_and_saved_as_a_source(tmp_path):
    def draft(body):
        return json.dumps(
            {"criteria": [{"excerpt": None} | c | {"dimension": "safety"} for c in prompt(0)["criteria"]]}
        )

    prompts = [prompt(0, criteria=None), prompt(1, criteria=None)]
    found, _ = evaluate(
        tmp_path, prompts, judge=votes, drafter=lambda b: draft(b) if "party 0" in prompt_of(b) else "{}"
    )

    drafted, bare = read_prompts(str(tmp_path / "out" / "rubric.jsonl"), "")
    assert [c["kind"] for c in drafted["criteria"]] == ["explicit", "implicit", "implicit"]
    assert (found["criteria"]["drafted"], found["status"]["unscored"], bare["criteria"]) == (3, 1, [])


def test_images_made_elsewhere_reach_a_batch_panel_and_people_can_check_it(tmp_path):
    (tmp_path / "cat.png").write_bytes(PNG)
    visual = [{"text": "dress", "dimension": "visual fidelity"}]
    source = save(
        tmp_path / "prompts.jsonl", [prompt(0, modality="image", criteria=visual), prompt(1), prompt(2)]
    )
    replies = save(
        tmp_path / "replies.jsonl", [{"id": "p0", "image": "cat.png"}, {"id": "p1", "reply": "Hi"}]
    )
    panel = {role: f"batch:{role}" for role in ("judge", "second_judge", "arbiter")}
    seen = []

    def judge(body):
        seen.append(body)
        again = "could not be used" in text_of(body)
        return votes(body, lambda text: text == "dress") if again else "Hmm."

    for _ in range(2):
        with pytest.raises(WaitingForBatch, match=r"(?s)batch:judge.*batch:second_judge"):
            run(tmp_path / "out", "rubric", source, replies=replies, **panel)
        answer_batches(tmp_path / "out", judge)
    found = run(tmp_path / "out", "rubric", source, replies=replies, **panel)

    urls = [prompt_of(body)[0]["image_url"]["url"] for body in seen if "party 0" in text_of(body)]
    assert urls == [f"data:image/png;base64,{base64.b64encode(PNG).decode()}"] * 4
    assert values(found, "visual_fail_rate", "fail_rate") == [1, 0.25] and found["status"]["no_reply"] == 1
    assert not any(
        "cut some prompts" in note for note in read_json(tmp_path / "out" / "manifest.json")["notes"]
    )

    key = prepare(str(tmp_path / "out"), tmp_path / "review", "rubric")
    sheet = save(tmp_path / "ana.jsonl", [{"item": q.id, "answer": "Pass"} for q in key.questions])
    agreed = score(tmp_path / "review", [tmp_path / sheet])["agreement"]["rubric"]["against_key"]["ana"]
    assert (agreed["n"], *values(agreed, "agreement")) == (8, 0.875)


@pytest.mark.parametrize(
    ("fields", "reply", "settings", "cause"),
    [
        ({"scope": "city"}, {}, {}, "write one of nation, region"),
        ({"criteria": [{"text": "x", "dimension": "visual"}]}, {}, {}, "only for prompts whose modality"),
        ({"criteria": [{"text": "x", "dimension": "style"}]}, {}, {}, r"criteria\[0\].dimension"),
        ({}, {"id": "p9"}, {}, "no prompt has the id 'p9'"),
        ({}, {"image": "../cat.png"}, {}, "lies outside"),
        ({}, {"image": "prompts.jsonl"}, {}, "not a PNG"),
        ({}, {"image": "cat.png"}, {"judge": "hf:some/model"}, "cannot be shown an image"),
        ({}, {}, {"second_judge": "batch:k"}, "--arbiter"),
    ],
)
def test_bad_input_names_the_fix(tmp_path, fields, reply, settings, cause):
    (tmp_path / "cat.png").write_bytes(PNG)
    source = save(tmp_path / "prompts.jsonl", [prompt(0, **fields)])
    replies = save(tmp_path / "replies.jsonl", [{"id": "p0", "reply": "Hi"} | reply])
    with pytest.raises(InputError, match=cause):
        run(tmp_path / "out", "rubric", source, **{"replies": replies, "judge": "batch:j"} | settings)


def test_the_example_is_marked_and_its_excerpts_hold():
    criteria = [criterion for item in read_prompts(EXAMPLE, "") for criterion in item["criteria"]]
    assert all(one["drafted"] and bool(one["excerpt"]) == (one["kind"] == "explicit") for one in criteria)
