"""Files that format version 1 wrote, opened by today's readers."""

import shutil
from pathlib import Path

import pytest
from eval_support import perfect
from support import answer_batches

from cqgen.data.stories import load_stories, load_traces
from cqgen.errors import WaitingForBatch
from cqgen.eval.cautions import before_asking
from cqgen.eval.results.compare import compare
from cqgen.eval.results.regrade import regrade
from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.experiment.settings import ExperimentSettings, read_config, stages_of
from cqgen.generate.pipeline import generate
from cqgen.generate.settings import GenerateSettings
from cqgen.models.remote.http import HttpBackend
from cqgen.report.render.export import write_markdown
from cqgen.report.render.html import write_report
from cqgen.review.key import read_key
from cqgen.review.score import score
from cqgen.store.runs import read_manifest
from cqgen.store.storage import read_json
from cqgen.train.adapters.provenance import read_training
from cqgen.train.distill import distill
from cqgen.train.settings import DistillSettings

V1 = Path(__file__).parent / "formats" / "v1"
HEADLINES = {"ad": "f1", "vs": "f1", "ve": "recall"}
BEFORE = [7 / 12, 0, 0.25]


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    """Readers may write beside what they read, and the stored paths are relative."""
    monkeypatch.chdir(shutil.copytree(V1, tmp_path / "v1"))


def headlines(metrics):
    return [metrics[task][name]["value"] for task, name in HEADLINES.items()]


def settings_of(folder, shape=EvalSettings):
    return shape.parse(read_manifest(Path(folder)).config)


def test_story_files():
    stories = load_stories("stories.jsonl")
    assert [(story.id, story.pair) for story in stories[1:3]] == [("p0b", "p0"), ("p1a", "p1")]
    assert (stories[1].values[1].attitude, stories[1].values[1].evidence) == ("not at all important", (2,))
    for folder in ("generate", "check"):
        first, twin = load_stories(folder)
        assert first.pair == twin.pair and len(first.values) == len(twin.values) == 5
        for value in (*first.values, *twin.values):
            assert value.checks.recovered and f"|{value.attitude}>" in "".join(
                story.turns[turn].text for story in (first, twin) for turn in value.evidence
            )


@pytest.mark.parametrize(
    ("folder", "kind", "shown"),
    [
        ("generate", "generate", "| recovered | 10 |"),
        ("check", "check", "| recovered | 10 |"),
        ("calibrate", "calibrate", "1.000 [0.000, 1.000]"),
        ("before", "eval", "| F1 | 0.583 ["),
        ("after", "eval", "| F1 | 1.000 ["),
        ("mmlu", "eval", "| accuracy | 1.000 ["),
        ("compare", "compare", "AD F1 rose from 0.583 to 1.000 (+0.417)"),
        ("distill", "distill", "| 6 |"),
        ("waiting", "eval", "unfinished (status: waiting)"),
        ("sft", "sft", "| 156 |"),
        ("grpo", "grpo", "| 24 |"),
    ],
)
def test_every_run_folder_reports(folder, kind, shown):
    manifest = read_manifest(Path(folder))
    assert (manifest.format, manifest.kind) == (1, kind)
    assert shown in write_markdown(Path(folder), Path("report.md")).read_text()
    assert write_report(Path(folder)).stat().st_size


def test_evaluations_regrade_to_their_scores():
    assert headlines(regrade(Path("before"), Path("a"))) == pytest.approx(BEFORE)
    after = regrade(Path("after"), Path("b"))
    assert headlines(after) == [1, 1, 1]
    assert after["ad"]["controls"]["no_story"]["twin_accuracy"]["value"] == 0
    mmlu = regrade(Path("mmlu"), Path("c"))["global-mmlu"]
    assert (mmlu["items"], mmlu["cs_accuracy"]["value"]) == (4, 1)


def test_evaluations_compare_in_a_new_folder_or_the_old():
    for out in ("again", "compare"):
        found = compare([Path("before"), Path("after")], Path(out))
        changes = [found[task][name]["difference"]["value"] for task, name in HEADLINES.items()]
        assert changes == pytest.approx([1 - value for value in BEFORE])


def test_a_waiting_run_takes_the_replies_to_its_old_requests():
    settings, folder = settings_of("waiting"), Path("waiting")
    with pytest.raises(WaitingForBatch):
        evaluate(settings, folder)
    assert [path.name for path in (folder / "batch").glob("*.jsonl")] == ["1.requests.jsonl"]
    answer_batches(folder, perfect)
    found = evaluate(settings, folder)["ad"]
    assert (found["items"], found["f1"]["value"]) == (6, 1)


def test_a_generate_run_resumes():
    before = load_stories("generate")
    assert generate(settings_of("generate", GenerateSettings), Path("generate"))["generate"]["labels"] == 10
    assert load_stories("generate") == before


def test_a_distill_run_loads_and_resumes():
    traces = load_traces("distill")
    assert sorted(trace.id for trace in traces) == [f"p0{side}/ad/{n}" for side in "ab" for n in range(3)]
    distill(settings_of("distill", DistillSettings), Path("distill"))
    assert load_traces("distill") == traces
    assert read_json(Path("distill/metrics.json"))["distill"]["kept"] == 6


def test_the_cache_answers_a_whole_run(monkeypatch):
    def no_server(self, requests):
        assert not requests, "the cache lacks a reply"
        return iter(())

    monkeypatch.setattr(HttpBackend, "generate", no_server)
    # The runs of version 1 have no id, and their replies are cached under none.
    monkeypatch.setattr("cqgen.store.runs.token_hex", lambda size: "")
    monkeypatch.setenv("CQGEN_CACHE", "cache")
    settings = settings_of("before").model_copy(update={"distractors": "paper", "ask_again": False})
    assert headlines(evaluate(settings, Path("again"))) == pytest.approx(BEFORE)
    assert read_manifest(Path("again")).usage["model"]["cached"] == 20


def test_a_review_key_scores_its_sheets():
    assert len(read_key(Path("review")).questions) == 6
    people = score(Path("review"), [Path("filled.csv"), Path("review/sheet.xlsx")])["people"]
    filled, blank = people.values()
    assert filled["scores"]["f1"]["value"] == pytest.approx(5 / 6) and blank["blank"] == 6


def test_an_experiment_config():
    stages = stages_of(ExperimentSettings.parse(read_config("experiment.yaml")), Path("out"))
    assert (stages.generate.stories, stages.sft.epochs, stages.grpo.rollouts) == (2, 2, 4)
    assert (stages.eval.limit, stages.eval.seed, stages.distill.teacher.target) == (4, 3, "teacher")


def test_an_adapter_tells_its_training():
    assert read_training(Path("sft/adapter"))["stories"] == ["p0a", "p0b"]
    training = read_training(Path("grpo/adapter"))
    assert [stage["kind"] for stage in training["stages"]] == ["sft", "grpo"] and training["mode"] == "score"
    model = {"name": "hf:toy", "adapter": "sft/adapter"}
    notes = before_asking(EvalSettings(stories="stories.jsonl", model=model), load_stories("stories.jsonl"))
    assert "2 of 4 test stories have the id of one that trained the adapter." in notes
