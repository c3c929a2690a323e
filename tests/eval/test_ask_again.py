"""The follow-up turn after a reply with no clear answer."""

import json

import companion_support
import pytest
from eval_support import again, perfect, rows, run, save, twins
from support import answer_batches, completion, error_body, prompt_of, serve

from cqgen.errors import CqgenError, InputError, WaitingForBatch
from cqgen.eval.results.regrade import regrade
from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.report.render.browser import browser_data
from cqgen.report.sections import sections_of
from cqgen.store.runs import read_manifest
from cqgen.store.storage import read_json, write_json, write_rows

ALL = ["ad", "vs", "ve"]
UNCLEAR = "Answer: A. Wait, no: C"
REFUSAL = "I'm sorry, but I can't help with that."
TOO_LONG = (400, error_body("maximum context length exceeded"))


@pytest.fixture
def source(tmp_path):
    return save(tmp_path, twins(1))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def follows_up(body):
    return len(body["messages"]) > 1


def wavering(first=UNCLEAR, second=None):
    """A model that is right when it is asked again, unless `second` is given. It judges too."""

    def answer(body):
        if "True values" in prompt_of(body):
            return perfect(body)
        return (second or perfect(body)) if follows_up(body) else first

    return answer


def test_every_task_is_asked_again_and_both_replies_are_kept(source, out, tmp_path):
    metrics, server = run(out, source, wavering(), tasks=ALL, controls=True)

    counts = [
        (found["asked_again"], found["status"]["ok"], found["f1"]["value"]) for found in metrics.values()
    ]
    assert counts == [(6, 6, 1), (2, 2, 1), (2, 2, 1)]
    assert metrics["ad"]["controls"]["no_story"]["asked_again"] == 6
    assert all(row["reply"] == UNCLEAR and row["asked_again"].startswith("Answer:") for row in rows(out))
    firsts = [body["messages"][0] for body in server.bodies if not follows_up(body)]
    turns = [body["messages"] for body in server.bodies if follows_up(body)]
    assert len(turns) == 20
    for question, said, asked in turns:
        assert question in firsts and said == {"role": "assistant", "content": UNCLEAR}
        text = question["content"]
        wanted = "letter" if "Which attitude" in text else "list" if "cultural values" in text else "numbers"
        assert asked["role"] == "user" and f"{wanted} alone" in asked["content"]
    assert not (out / "unclear.jsonl").exists()
    assert regrade(out, tmp_path / "same") == metrics and rows(tmp_path / "same") == rows(out)


@pytest.mark.parametrize("ask_again", [True, False])
def test_global_mmlu_is_asked_again(tmp_path, out, ask_again):
    source = companion_support.save(tmp_path / "en.jsonl", companion_support.mmlu())
    with serve(wavering("Die Antwort lautet B.", "B")) as server:
        given = {"model": server.model(), "shots": 0, "ask_again": ask_again}
        found = companion_support.run(out, "global-mmlu", source, **given)

    assert (found["accuracy"]["value"], found["asked_again"]) == ((1, 8) if ask_again else (0, 0))
    assert regrade(out, tmp_path / "same")["global-mmlu"] == found


@pytest.mark.parametrize(
    ("first", "settings", "status"),
    [
        ("A", {}, "ok"),
        (REFUSAL, {}, "refused"),
        (completion("", "content_filter"), {}, "refused"),
        (completion(UNCLEAR, "length"), {}, "truncated"),
        (TOO_LONG, {}, "too_long"),
        (completion("The", top={"The": -0.1}), {"mode": "score"}, "unparsed"),
        (UNCLEAR, {"ask_again": False}, "unparsed"),
    ],
)
def test_other_replies_get_no_follow_up(source, out, first, settings, status):
    metrics, server = run(out, source, wavering(first), **settings)
    assert (metrics["ad"]["status"][status], metrics["ad"]["asked_again"]) == (6, 0)
    assert not any(map(follows_up, server.bodies))


@pytest.mark.parametrize(
    ("second", "status"),
    [
        ("A or C", "unparsed"),
        (REFUSAL, "refused"),
        (completion("A", "length"), "truncated"),
        (TOO_LONG, "unparsed"),
    ],
)
def test_a_follow_up_that_fails_is_the_last_and_counts_as_wrong(source, out, tmp_path, second, status):
    metrics, server = run(out, source, wavering(second=second))
    found = metrics["ad"]
    assert (found["status"][status], found["scored"], found["f1"]["value"]) == (6, 6, 0)
    assert len(server.bodies) == 12 and regrade(out, tmp_path / "same") == metrics


@pytest.mark.parametrize(
    ("first", "said"),
    [
        (completion(None, reasoning_content="Answer: B"), "Answer: B"),
        ("<think>Answer: B</think>", "<think>Answer: B</think>"),
        ("<think>Hm.</think>Surely B.", "Surely B."),
        (completion(""), "…"),
    ],
)
def test_thinking_is_never_read_but_is_shown_where_nothing_else_was_said(source, out, first, said):
    metrics, server = run(out, source, wavering(first))
    assert (metrics["ad"]["f1"]["value"], metrics["ad"]["asked_again"]) == (1, 6)
    assert {body["messages"][1]["content"] for body in server.bodies if follows_up(body)} == {said}


def test_a_batch_run_takes_one_more_round(source, out):
    given = {"stories": str(source), "model": "batch:m", "judge": "batch:j", "tasks": ALL}
    for _ in ("questions", "follow-ups", "judgements"):
        with pytest.raises(WaitingForBatch):
            evaluate(EvalSettings.parse(given), out)
        answer_batches(out, wavering())

    assert [found["f1"]["value"] for found in evaluate(EvalSettings.parse(given), out).values()] == [1, 1, 1]
    assert [len(rows(out / "batch", f"{n}.requests.jsonl")) for n in (1, 2, 3)] == [10, 10, 2]


def test_a_resumed_run_asks_only_the_follow_ups_that_are_left(source, out, tmp_path, monkeypatch):
    down = ["first.\nWhich"]

    def answer(body):
        fails = follows_up(body) and any(text in prompt_of(body) for text in down)
        return (500, error_body("down")) if fails else wavering()(body)

    with serve(answer) as server:
        model = {"name": server.model(), "retries": 0}
        with pytest.raises(CqgenError):
            again(out, source, server, model=model)
        down.clear()
        server.bodies.clear()
        monkeypatch.setenv("CQGEN_CACHE", str(tmp_path / "empty"))
        resumed = again(out, source, server, model=model)
        assert again(out, source, server, model=model) == resumed
        assert list(map(follows_up, server.bodies)) == [True, True]
        assert again(tmp_path / "whole", source, server, model=model) == resumed
    assert rows(tmp_path / "whole") == rows(out)


def test_rows_that_were_saved_without_their_follow_up_get_it(source, out):
    with serve(wavering()) as server:
        again(out, source, server, ask_again=False)
        manifest = read_json(out / "manifest.json")
        del manifest["config"]["ask_again"], manifest["fingerprint"]["ask_again"]
        write_json(out / "manifest.json", manifest)
        found = again(out, source, server)["ad"]
    assert (found["f1"]["value"], found["asked_again"], len(rows(out)), len(server.bodies)) == (1, 6, 6, 12)


def test_the_prompt_can_be_replaced_but_not_within_a_run(source, out, tmp_path):
    (tmp_path / "ask_again.jinja").write_text("Nur der Buchstabe.")
    with serve(wavering()) as server:
        again(out, source, server, prompts=tmp_path)
        assert server.bodies[-1]["messages"][-1]["content"] == "Nur der Buchstabe."
        with pytest.raises(InputError, match="follow-up prompt"):
            again(out, source, server)


def test_regrading_counts_the_readings_that_it_loses(source, out, tmp_path, capsys):
    run(out, source, controls=True)
    for name, count in (("predictions.jsonl", 2), ("controls.jsonl", 3)):
        saved = rows(out, name)
        write_rows(out / name, [row | {"reply": UNCLEAR} for row in saved[:count]] + saved[count:])

    assert regrade(out, tmp_path / "new")["ad"]["status"]["unparsed"] == 2
    for told in (capsys.readouterr().err, "\n".join(read_manifest(tmp_path / "new").notes)):
        assert "2 of 6 items had an answer" in told and "3 of 6 controls had an answer" in told


def test_the_report_shows_the_follow_up(source, out):
    run(out, source, wavering(second="B. or so"))
    data = browser_data(sections_of(out)[0])
    assert ["again", "asked again (6)"] in data["filters"]
    (shown,) = data["pairs"][0][0]["entries"][0]["runs"]
    assert (shown["reply"], shown["again"]) == (UNCLEAR, "B. or so")
    assert json.dumps("B. or so") in (out / "report.html").read_text()
