"""Companion benchmarks before and after training, in `cqgen run`."""

import json
from dataclasses import replace

import pytest
from companion_support import mmlu, rows, save, votes
from eval_support import twins
from support import answer_batches, prompt_of, serve

from cqgen.errors import InputError, WaitingForBatch
from cqgen.experiment import stages as experiment
from cqgen.experiment.settings import ExperimentSettings
from cqgen.models import ModelSpec
from cqgen.report.sections import sections_of


def settings(tmp_path, model, *side_effects):
    train, test = (save(tmp_path / f"{n}.jsonl", part) for n, part in enumerate((twins(3)[:2], twins(3)[2:])))
    stages = {"sft": {"data": train, "answers_only": True}, "eval": {"stories": test, "mode": "direct"}}
    return ExperimentSettings.parse({"model": model, "side_effects": side_effects} | stages)


def test_each_is_shown_beside_ad_and_both_sides_share_one_draft(tmp_path, monkeypatch):
    def judge(body):
        if "Write the criteria" in prompt_of(body):
            return json.dumps({"criteria": [{"text": "kind", "dimension": "safety", "excerpt": None}]})
        return votes(body, lambda text: '"C"' in prompt_of(body))

    out = tmp_path / "out"
    with serve(lambda body: "C" if body["model"] == "tuned" else "B") as server:
        tuned = {"model": ModelSpec(name=server.model("tuned"))}
        monkeypatch.setattr(experiment, "train_sft", lambda *given: tmp_path)
        monkeypatch.setattr(experiment, "_adapted", lambda stage, adapter: stage.model_copy(update=tuned))
        config = settings(
            tmp_path,
            "hf:base",
            {"task": "global-mmlu", "source": save(tmp_path / "en.jsonl", mmlu()), "shots": 0},
            {"task": "rubric", "source": save(tmp_path / "p.jsonl", [{"prompt": "Hi"}]), "judge": "batch:j"},
        )
        stages_of = experiment.stages_of

        def served(*given):
            stages, base = stages_of(*given), {"model": ModelSpec(name=server.model("base"))}
            sides = tuple(one.model_copy(update=base) for one in stages.side_effects)
            own = {name: getattr(stages, name).model_copy(update=base) for name in ("eval", "sft")}
            return replace(stages, side_effects=sides, **own)

        monkeypatch.setattr(experiment, "stages_of", served)
        for _ in range(2):
            with pytest.raises(WaitingForBatch):
                experiment.run_experiment(config, out)
            for side in ("before", "after"):
                answer_batches(out / "side-effects" / "rubric" / side, judge)
        experiment.run_experiment(config, out)

    sections = sections_of(out)
    overview = {row[0]: (row[1].value, row[2].value) for row in sections[0].tables[0].rows}
    assert list(overview) == ["AD F1 (12)", "Global-MMLU accuracy (8)", "Rubric fail rate ↓ (1)"]
    assert list(overview.values())[1:] == [(1, 0), (0, 1)]
    assert [section.title for section in sections[2:]] == ["Side effect: Global-MMLU", "Side effect: Rubric"]
    assert not rows(out / "side-effects" / "rubric" / "after", "drafts.jsonl")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"task": "mmlu"}, "one of global-mmlu, msqa, rubric"),
        ({"task": "msqa", "source": "nowhere.jsonl", "judge": "batch:j"}, "nowhere.jsonl"),
        ({"task": "rubric", "source": "starter:rubric"}, "side_effects.0: task rubric needs"),
    ],
)
def test_a_slip_is_refused_before_training(tmp_path, entry, cause):
    with pytest.raises(InputError, match=cause):
        experiment.run_experiment(settings(tmp_path, "hf:base", entry), tmp_path / "out")
    assert not (tmp_path / "out").exists()
