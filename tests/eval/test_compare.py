import re

import pytest
from eval_support import again, letters, noisy, perfect, rows, run, save, statement_in, twins
from support import cqgen, prompt_of, serve

from cqgen.errors import InputError
from cqgen.eval.results.compare import compare
from cqgen.report.render.export import write_markdown
from cqgen.stats.intervals import holm
from cqgen.store.storage import read_json, write_json, write_rows

TOO_LONG = (400, {"error": {"message": "maximum context length exceeded"}})


def except_on(**replies):
    """A perfect model, but for statements that end in the given words."""
    return lambda body: replies.get(statement_in(prompt_of(body)).split()[-1][:-1]) or perfect(body)


@pytest.fixture
def evaluated(tmp_path):
    def make(name, answer=perfect, stories=None, **settings):
        run(tmp_path / name, save(tmp_path, stories or twins(2)), answer, **settings)
        return tmp_path / name

    return make


def test_a_gain_is_split_into_format_and_answers(evaluated, tmp_path):
    before = evaluated("before", except_on(first="Hmm.", second="very important"), twins(8))
    after = evaluated("after", perfect, twins(8))
    found = compare([before, after], tmp_path / "c")
    assert found == read_json(tmp_path / "c" / "comparison.json")
    ad = found["ad"]
    assert [ad["f1"][key]["value"] for key in ("before", "after", "difference")] == [0.5, 1, 0.5]
    assert ad["f1"]["before"] == read_json(before / "metrics.json")["ad"]["f1"]
    assert ad["f1"]["p"] == pytest.approx(2 / 2**8)
    gain = ad["gain"]
    assert [gain[part]["difference"]["value"] for part in ("format", "answers")] == pytest.approx(
        [1 / 3, 1 / 6]
    )
    assert [gain[key] for key in ("became_readable", "became_unreadable", "fixed", "broken")] == [
        16,
        0,
        24,
        0,
    ]
    assert ad["verdict"].startswith(
        "AD F1 rose from 0.500 to 1.000 (+0.500), which is beyond noise (p = 0.008), but +0.333 of the gain "
        "is format, with the other +0.167 beyond noise; "
    )
    slices = [part for parts in ad["by"].values() for part in parts.values()]
    assert len(slices) == 6 and [part["p_adjusted"] for part in slices] == holm(
        [part["p"] for part in slices]
    )
    assert sum(row["change"] == "fixed" for row in rows(tmp_path / "c", "paired.jsonl")) == 24


def test_a_verdict_says_when_a_gain_is_format_and_no_better_than_chance(evaluated, tmp_path):
    runs = [
        evaluated(name, lambda body, r=reply: r, twins(8)) for name, reply in {"a": "Hmm.", "b": "A"}.items()
    ]
    names = ["before", "after"]
    assert compare(runs, tmp_path / "c", names=names)["ad"]["verdict"].startswith(
        "AD F1 rose from 0.000 to 0.333 (+0.333), which is beyond noise (p = 0.008), but 0.333 is not "
        "clearly better than chance (0.306), and the gain is all format"
    )
    assert "the loss is all format" in compare(runs[::-1], tmp_path / "d", names=names)["ad"]["verdict"]
    assert "the difference is all format" in compare(runs[::-1], tmp_path / "d")["ad"]["verdict"]
    page = write_markdown(tmp_path / "c", tmp_path / "c.md").read_text()
    assert "| p | chance |" in page and re.search(r"\| twin accuracy \|.*\| 0\.087 \|", page)


def test_a_verdict_says_when_a_score_needs_no_story(evaluated, tmp_path):
    stories = twins(8)[::2]
    known = {value["statement"]: value["attitude"] for one in stories for value in one["values"]}

    def from_memory(body):
        return letters(prompt_of(body))[known[statement_in(prompt_of(body))]]

    for number, one in enumerate(stories):
        for value in one["values"]:
            value["attitude"] = known[value["statement"]] = value["options"][number % 3]
    before = evaluated("before", lambda body: "A", stories)
    found = compare([before, evaluated("after", from_memory, stories, controls=True)], tmp_path / "c")
    assert "but 1.000 is no better than its control with no story (1.000);" in found["ad"]["verdict"]


def test_an_item_that_was_asked_again_counts_as_format(evaluated, tmp_path):
    before, after = evaluated("before", except_on(first="neither agree nor disagree")), evaluated("after")
    again = [row | {"asked_again": "A"} if "first" in row["statement"] else row for row in rows(after)]
    write_rows(after / "predictions.jsonl", again)
    write_json(after / "metrics.json", {"ad": read_json(after / "metrics.json")["ad"] | {"asked_again": 4}})
    gain = compare([before, after], tmp_path / "c")["ad"]["gain"]
    assert [gain[part]["difference"]["value"] for part in ("format", "answers")] == pytest.approx([1 / 3, 0])
    assert "12 ok (4 asked again)" in write_markdown(tmp_path / "c", tmp_path / "c.md").read_text()


def test_different_sampling_is_noted(tmp_path):
    with serve(perfect) as server:
        for name, body in {"a": {}, "b": {"temperature": 0.7}}.items():
            model = {"name": server.model(), "extra_body": body}
            again(tmp_path / name, save(tmp_path, twins(2)), server, model=model, ask_again=bool(body))
    notes = "\n".join(compare([tmp_path / "a", tmp_path / "b"], tmp_path / "c")["notes"])
    assert "differ in extra_body.temperature (a: None, b: 0.7)" in notes and "differ in ask_again" in notes


def test_a_run_against_itself_differs_by_exactly_nothing(evaluated, tmp_path):
    folder = evaluated("a", noisy(0.5, 0.2), tasks=["ad", "vs", "ve"])
    names = ["--name", "before", "--name", "after"]
    assert "stayed at" in cqgen("compare", folder, folder, *names, "--out", tmp_path / "c").stdout
    found = read_json(tmp_path / "c" / "comparison.json")
    for task, metric in [
        ("ad", "f1"),
        ("ad", "macro_f1"),
        ("ad", "twin_accuracy"),
        ("vs", "f1"),
        ("ve", "recall"),
    ]:
        assert found[task][metric]["difference"] == {"value": 0, "low": 0, "high": 0}
        assert found[task][metric]["p"] == 1


def test_many_runs_are_each_compared_with_the_first_on_the_items_that_all_could_read(evaluated, tmp_path):
    runs = [
        evaluated("a", except_on(first="Hmm.", second="Hmm.")),
        evaluated("b", except_on(first="Hmm.", third=TOO_LONG)),
        evaluated("c", mode="reason", tasks=["ad", "vs"]),
    ]
    found = compare(runs, tmp_path / "out")
    changes = [(entry["run"], entry["ad"]["f1"]["difference"]["value"]) for entry in found["against_first"]]
    assert changes == [("b", 0.5), ("c", 1)]
    ranked = {key: found["ad"][key] for key in ("ranking", "pairs", "verdict")}
    assert found["ad"] == found["against_first"][-1]["ad"] | ranked
    assert found["ad"]["items"] == 8 and "vs" not in found
    assert [(one["run"], one["score"]["value"]) for one in ranked["ranking"]] == [
        ("c", 1),
        ("b", 0.5),
        ("a", 0),
    ]
    notes = "\n".join(found["notes"])
    assert "4 of 12 items have no score" in notes and "differ in mode" in notes and "Not compared" in notes


def test_runs_with_nothing_scored_compare_as_null(evaluated, tmp_path):
    found = compare([evaluated("a", lambda body: TOO_LONG), evaluated("b")], tmp_path / "c")
    assert found["ad"]["f1"] is None and "cannot be compared" in found["ad"]["verdict"]


def test_runs_on_different_items_are_refused(evaluated, tmp_path):
    relabelled, rewritten = twins(2), twins(2)
    relabelled[0]["values"][0]["attitude"] = "disagree"
    rewritten[1]["turns"][0]["text"] = "Coffee?"
    first = evaluated("first", tasks=["ad", "vs"])
    for cause, other in {
        "6 are in only one": evaluated("a", stories=twins(3)),
        "p0a/ad/0 differs in its gold": evaluated("b", stories=relabelled),
        "text of story p0b": evaluated("c", stories=rewritten),
        "differs in its candidates": evaluated("d", tasks=["vs"], distractors="paper"),
        "same --vs-formula": evaluated("f", tasks=["vs"], vs_formula="paper"),
        "share no task": evaluated("e", tasks=["ve"]),
    }.items():
        with pytest.raises(InputError, match=cause):
            compare([first, other], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_unfinished_and_damaged_runs_are_refused(evaluated, tmp_path):
    folder = evaluated("a")
    with pytest.raises(InputError, match="two runs"):
        compare([folder], tmp_path / "c")
    with pytest.raises(InputError, match="kind 'eval'"):
        compare([folder, folder], folder)
    write_rows(folder / "predictions.jsonl", rows(folder)[1:])
    with pytest.raises(InputError, match="12 items once"):
        compare([folder, folder], tmp_path / "c")
    write_json(folder / "manifest.json", read_json(folder / "manifest.json") | {"status": "incomplete"})
    with pytest.raises(InputError, match="unfinished"):
        compare([folder, folder], tmp_path / "c")


def test_a_different_allowance_for_thinking_is_noted(tmp_path):
    with serve(perfect) as server:
        for name, tokens in {"a": 0, "b": 512}.items():
            model = {"name": server.model(), "thinking_tokens": tokens}
            again(tmp_path / name, save(tmp_path, twins(2)), server, model=model)
    assert compare([tmp_path / "a", tmp_path / "b"], tmp_path / "c")["notes"] == [
        "The runs differ in thinking_tokens (a: 0, b: 512), so a difference is not due to the model alone."
    ]


def test_another_comparisons_folder_is_refused(evaluated, tmp_path):
    first, second, out = evaluated("a"), evaluated("b", except_on(first="Hmm.")), tmp_path / "c"
    found = compare([first, second], out)
    for runs in ([second, first], [first, second, first]):
        with pytest.raises(InputError, match=r"holds a comparison of other runs\. Choose a new --out\.$"):
            compare(runs, out)
    assert read_json(out / "comparison.json") == found == compare([first, second], out)
