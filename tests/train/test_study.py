"""eval/study.py, run as a user runs it, on a toy model."""

import json
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import pytest
from training_support import story, story_file

from cqgen.store.storage import read_json

EVAL = Path(__file__).parents[2] / "eval"


@pytest.fixture
def study(monkeypatch):
    monkeypatch.syspath_prepend(EVAL)
    import study

    return study


@pytest.mark.parametrize(
    ("name", "arms"), [("cpu", ("plain", "answers", "grpo")), ("gpu", ("answers", "traces", "grpo"))]
)
def test_the_shipped_studies_have_sound_settings(study, name, arms):
    settings = study.Study.parse(study.read_mapping(EVAL / "studies" / f"{name}.yaml"))
    assert [len(settings.trainings(arm)) > 0 for arm in arms] == [True] * 3


@pytest.mark.model
def test_only_the_best_candidate_on_validation_meets_the_test_set(study, tmp_path, tiny_model, monkeypatch):
    sets = {
        name: str(story_file(tmp_path / f"{name}.jsonl", [story(3 * n + k) for k in range(3)]))
        for n, name in enumerate(["train", "validation", "test"])
    }
    candidates = [{"learning_rate": rate} for rate in (0.01, 0.02, 0.03)]
    arm = {"mode": "score", "sft": {"answers_only": True, "steps": 1}, "candidates": candidates}
    later = {"mode": "score", "after": "answers", "tests": [], "sft": arm["sft"]}
    settings = study.Study.parse(
        sets | {"model": f"hf:{tiny_model}", "arms": {"answers": arm, "later": later}}
    )
    evaluate, steered = study.api.evaluate, cycle([0.2, 0.6, 0.6])

    def steer(given, out):
        found = evaluate(given, out)
        return {"ad": {"f1": {"value": next(steered)}}} if given.stories == sets["validation"] else found

    monkeypatch.setattr(study.api, "evaluate", steer)
    table = study.results(settings, tmp_path / "out")

    tested = tmp_path / "out" / "answers" / "test"
    assert Path(read_json(tested / "manifest.json")["config"]["model"]["adapter"]).parent.name == "train-2"
    start = read_json(tmp_path / "out" / "later" / "train-1" / "manifest.json")["config"]["model"]["adapter"]
    assert Path(start).parent.name == "train-2" and "| later |" not in table
    assert "learning_rate 0.02: 0.600 (chosen)" in table
    assert f"| answers | `score` | {read_json(tested / 'metrics.json')['ad']['f1']['value']:.3f} [" in table


def test_a_study_that_would_choose_on_its_test_set_is_refused(tmp_path):
    sets = {"train": "starter:train", "validation": "starter:test", "test": "starter:test"}
    config = tmp_path / "study.yaml"
    config.write_text(json.dumps(sets | {"model": "m", "arms": {"a": {"mode": "score", "sft": {}}}}))
    command = [sys.executable, EVAL / "study.py", config, "--out", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 2 and "three different sets" in done.stderr
