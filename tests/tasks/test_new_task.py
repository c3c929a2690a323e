"""A task that is one file and one line of registration works in every stage."""

import pytest
from eval_support import rows, run
from support import prompt_of, serve
from training_support import largest_gap, metrics_of, story, story_file, trace_text

from cqgen.errors import InputError
from cqgen.eval.results.compare import compare
from cqgen.eval.results.regrade import regrade
from cqgen.eval.settings import EvalSettings
from cqgen.store.storage import write_rows
from cqgen.tasks import TASKS
from cqgen.train.distill import distill
from cqgen.train.grpo import train_grpo
from cqgen.train.settings import DistillSettings, GrpoSettings, SftSettings
from cqgen.train.sft import train_sft


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(TASKS, "turns", "toy_task:TurnCounting")


@pytest.fixture
def source(tmp_path):
    return story_file(tmp_path / "stories.jsonl", [story(number) for number in range(4)])


@pytest.fixture
def traces(source, tmp_path):
    with serve(lambda body: trace_text("A" if "all 0 lanes" in prompt_of(body) else "B")) as server:
        distill(DistillSettings(stories=source, teacher=server.model(), tasks="turns"), tmp_path / "traces")
    return tmp_path / "traces"


def counter(body):
    """Right wherever there is a story, but on the first one only when it is asked again."""
    if body["messages"][-1]["content"] == "Say A, B or C.":
        return "B"
    if "all 0 lanes" in prompt_of(body):
        return "A few."
    return "B" if "Noor" in prompt_of(body) else "A"


def test_it_is_evaluated_compared_and_reported(source, tmp_path):
    before, after = tmp_path / "before", tmp_path / "after"
    run(before, source, lambda body: "Answer: C", tasks="turns")
    metrics, _ = run(after, source, counter, tasks="turns", controls=True)
    found = metrics["turns"]
    assert (found["items"], found["accuracy"]["value"], found["asked_again"]) == (4, 1, 1)
    assert found["controls"]["no_story"]["accuracy"]["value"] == 0
    assert found["controls"]["wrong_story"]["items"] == 4
    assert regrade(after, tmp_path / "regraded") == metrics
    verdict = compare([before, after], tmp_path / "compared")["turns"]["verdict"]
    assert verdict.startswith("TURNS accuracy rose from 0.000 to 1.000")
    assert "TURNS controls" in (after / "report.html").read_text()
    assert "TURNS accuracy rose" in (tmp_path / "compared" / "report.html").read_text()


def test_it_is_distilled(traces):
    assert [row["id"] for row in rows(traces, "traces.jsonl")] == ["s1/turns/0", "s2/turns/0", "s3/turns/0"]
    assert metrics_of(traces)["by_task"] == {"turns": {"items": 4, "kept": 3}}
    assert metrics_of(traces)["rejected"] == {"wrong": 3}


@pytest.mark.model
def test_it_is_trained_on(traces, source, guesser, tmp_path):
    sft = train_sft(SftSettings(data=str(traces), model=f"hf:{guesser}", steps=2), tmp_path / "sft")
    assert metrics_of(tmp_path / "sft")["rows"] == 3
    given = {
        "model": {"name": f"hf:{guesser}", "adapter": sft},
        "steps": 1,
        "rollouts": 16,
        "max_tokens": 4,
    }
    grpo = train_grpo(GrpoSettings.parse(given | {"stories": source, "tasks": "turns"}), tmp_path / "grpo")
    assert metrics_of(tmp_path / "grpo")["steps"] == 1 and largest_gap(sft, grpo) > 0


def test_settings_and_traces_may_name_only_a_registered_task(traces):
    with pytest.raises(InputError, match="'words' is not one of the tasks ad, vs, ve, turns"):
        EvalSettings.parse({"stories": "-", "model": "batch:m", "tasks": "words"})
    with pytest.raises(InputError, match="'ve' is not one of the tasks ad, vs, turns"):
        DistillSettings.parse({"stories": "-", "teacher": "batch:m", "tasks": "ve"})
    write_rows(traces / "traces.jsonl", [row | {"task": "words"} for row in rows(traces, "traces.jsonl")])
    with pytest.raises(InputError, match="trace 's1/turns/0' has the task 'words'"):
        train_sft(SftSettings(data=str(traces), model="hf:m"), traces.parent / "sft")
