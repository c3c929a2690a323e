"""MSQA: its metrics, its judge and its diagnostics."""

import csv
import re
from collections import Counter

import pytest
from companion_support import msqa_judge, questions, rows, run, save, values
from support import completion, prompt_of, serve

from cqgen.errors import InputError
from cqgen.eval.benchmarks.msqa.benchmark import Msqa
from cqgen.eval.benchmarks.msqa.diagnostics import split_confidence
from cqgen.eval.benchmarks.msqa.retrieval import Passages
from cqgen.eval.results.compare import compare
from cqgen.eval.results.ranks import against, ranks
from cqgen.stats.intervals import estimate


def evaluate(tmp_path, name, count, reply, **settings):
    def answer(body):
        prompt = prompt_of(body)
        return (
            msqa_judge(prompt)
            if body["model"] == "judge"
            else reply(int(re.search(r"Q(\d)", prompt)[1]), body)
        )

    source = save(tmp_path / "questions.jsonl", questions(count))
    with serve(answer) as server:
        model = {"name": server.model(name), "concurrency": 1}
        return run(tmp_path / name, "msqa", source, model=model, judge=server.model("judge"), **settings)


def test_verdicts_and_an_unreadable_judge(tmp_path):
    replies = ["gold", "<think>lead</think>gold", completion("gold", "length"), "lead", "pass", "", "garble"]
    found = evaluate(tmp_path, "out", 7, lambda n, body: replies[n])

    assert found["status"] == {"ok": 4, "unparsed": 1, "truncated": 1, "refused": 0, "unscored": 1}
    assert (found["items"], found["scored"]) == (7, 6)
    assert values(found, "co", "na", "in", "cga", "f") == [0.5, 0.3333, 0.1667, 0.75, 0.6]
    assert values(found["by"]["language"]["th-TH"], "co", "cga", "f") == [0.3333, 0.5, 0.4]
    assert found["errors"] == [("near_miss", 1)]
    assert rows(tmp_path / "out")[6]["score"] is None


def test_a_run_that_attempts_nothing_has_no_cga_to_compare(tmp_path):
    evaluate(tmp_path, "shy", 4, lambda n, body: "pass")
    evaluate(tmp_path, "bold", 4, lambda n, body: "gold" if n else "garble")

    found = compare([tmp_path / "shy", tmp_path / "bold"], tmp_path / "out")["msqa"]

    assert found["cga"] is None and found["items"] == 3 and found["f"]["difference"]["value"] == 1


def test_the_three_diagnostics(tmp_path):
    stated = ["gold\nConfidence: 100", "lead\nConfidence: 90%", "gold\n**Confidence:** 30", "gold"]
    drawn = Counter()

    def reply(n, body):
        if "Confidence" in prompt_of(body):
            return stated[n]
        if body["temperature"]:
            drawn[n] += 1
            return "garble" if n == 3 else "gold" if drawn[n] <= 2 * n else "lead"
        return "gold" if "it is gold" in prompt_of(body) or n == 0 else "lead"

    passages = save(tmp_path / "passages.jsonl", [{"text": "Q1: it is gold"}, {"text": "Unrelated."}])
    found = evaluate(tmp_path, "out", 4, reply, calibration=True, samples=4, passages=passages)

    assert found["items"] == 4 and values(found, "co") == [0.25]
    assert found["calibration"]["ece"] == pytest.approx((2 * 0.45 + 0.7) / 3)
    assert [(one["from"], one["items"]) for one in found["calibration"]["bins"]] == [(0.3, 1), (0.9, 2)]
    assert found["calibration"]["no_confidence"] == found["sampling"]["unscored"] == 1
    # Of 4 samples, 0, 2 and 4 are right. Two drawn from the second hold a right one 5 times in 6.
    curve = [[one["n"], *values(one, "best", "worst")] for one in found["sampling"]["curve"]]
    assert curve == [[1, 0.5, 0.5], [2, 0.6111, 0.3889], [4, 0.6667, 0.3333]]
    assert values(found["retrieval"]["co"], "before", "after") == [0.25, 0.5]
    assert found["retrieval"]["no_passage"] == 3
    assert "Reliability (ECE 0.533)" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("line", "share"),
    [
        ("Confidence: 85.", 0.85),
        ("confidence：７０％", 0.7),
        ("Confidence: 1", 0.01),
        ("Confidence: 0.9", None),
        ("Confidence: 8/10", None),
        ("Confidence: 120", None),
        ("Confidence: 60-70", None),
        ("Confidence: 10\nConfidence: 90", None),
    ],
)
def test_an_unclear_confidence_is_none(line, share):
    assert split_confidence(f"In 1868.\n{line}") == ("In 1868.", share)


def test_retrieval_needs_no_spaces(tmp_path):
    texts = ["京都北部有山。", "北京是中国的首都。", "สงกรานต์เป็นเทศกาลปีใหม่ไทย", "ข้าวเหนียวมะม่วงเป็นของหวาน"]
    passages = Passages(save(tmp_path / "passages.jsonl", [{"text": text} for text in texts]))

    assert passages.best("北京在哪", 1) == [texts[1]]
    assert passages.best("สงกรานต์คืออะไร", 1) == [texts[2]]
    assert passages.best("zebra", 3) == passages.best("?", 3) == []


def published(shared_data, name):
    return list(csv.DictReader((shared_data / "published" / name).read_text().splitlines()))


def test_the_published_rows(shared_data):
    table = published(shared_data, "msqa_main_results.csv")
    assert len(table) == 21
    for row in table:
        shares = {"CO": row["co"], "NA": row["na"], "IN": row["inc"]}
        verdicts = [verdict for verdict, share in shares.items() for _ in range(round(10 * float(share)))]
        graded = [{"cluster": str(n), "verdict": verdict} for n, verdict in enumerate(verdicts)]
        for name in ("cga", "f"):
            assert 100 * estimate(Msqa.metrics[name], graded)["value"] == pytest.approx(
                float(row[name]), abs=0.1
            )


def test_the_published_ranks(shared_data):
    table = published(shared_data, "msqa_ranks.csv")
    scores = {name: [float(row[f"{name}_score"]) for row in table] for name in ("sqa", "csqa", "msqa")}
    for name, column in scores.items():
        assert ranks(column) == [int(row[f"{name}_rank"]) for row in table]
    assert against(scores["msqa"], scores["sqa"])["moves"] == [
        int(r["sqa_rank"]) - int(r["msqa_rank"]) for r in table
    ]


def test_finished_samples_and_confidences_outlast_their_flags(tmp_path):
    source = save(tmp_path / "questions.jsonl", questions(2))
    with serve(lambda body: msqa_judge(prompt_of(body)) if body["model"] == "judge" else "gold") as server:
        models = {"model": server.model(), "judge": server.model("judge")}
        plain = run(tmp_path / "out", "msqa", source, **models)
        full = run(tmp_path / "out", "msqa", source, calibration=True, samples=2, **models)
        assert run(tmp_path / "out", "msqa", source, **models) == full != plain


def test_a_question_with_the_id_of_anothers_control_is_refused(tmp_path):
    first, second = questions(2)
    source = save(tmp_path / "questions.jsonl", [first, second | {"id": f"{first['id']}/confidence"}])
    with serve(lambda body: "gold") as server, pytest.raises(InputError, match="also that of a control"):
        run(tmp_path / "out", "msqa", source, model=server.model(), judge=server.model(), calibration=True)
    assert not server.bodies
