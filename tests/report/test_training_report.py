"""A training run's report, from curves.jsonl and metrics.json alone."""

import re

import pytest

from cqgen.report.render.curves import curves
from cqgen.report.render.html import write_report
from cqgen.report.sections import sections_of
from cqgen.store.hashing import rng_for
from cqgen.store.runs import Manifest
from cqgen.store.storage import write_json, write_rows


def trained(folder, kind, rows, metrics=None):
    status = "complete" if metrics else "incomplete"
    write_json(folder / "manifest.json", Manifest(kind=kind, status=status, config={}, fingerprint={}))
    write_rows(folder / "curves.jsonl", rows)
    if metrics:
        write_json(folder / "metrics.json", {kind: metrics})
    return sections_of(folder)[0]


def noisy(name, levels, noise):
    """Twenty steps at each level."""
    rng = rng_for(name, levels)
    values = [level + rng.uniform(-noise, noise) for level in levels for _ in range(20)]
    return [{"step": step, name: value} for step, value in enumerate(values, 1)]


def test_grpo_shows_reward_validation_flat_groups_and_reply_length_first(tmp_path):
    rows = [{"step": n, "loss": 0.0, "reply_tokens": 9.0, "flat_groups": 0.5, "reward": 0.4} for n in (1, 2)]
    rows += [{"step": 1, "eval_reward": 0.7}, {"step": 2, "eval_reward": 0.6}]
    section = trained(tmp_path, "grpo", rows, {"steps": 2, "best_step": 1})
    titles = ["reward", "validation reward", "share of flat groups", "reply length, in tokens", "loss"]
    assert re.findall(r'<img alt="(.*?) by step"', write_report(tmp_path).read_text()) == titles
    assert section.verdicts == [
        "Step 1 is kept, for the best validation reward: 0.700. At step 2 it was 0.600."
    ]
    assert ">kept<" in curves(tmp_path)["validation reward"]


def test_a_diverged_run_names_the_step_and_is_not_called_resumable(tmp_path):
    section = trained(tmp_path, "sft", [*noisy("loss", [2], 0.1), {"step": 21, "diverged": "grad_norm"}])
    assert section.verdicts[0].startswith("Training diverged at step 21: the gradient norm was not finite")
    assert not section.notes and ">diverged<" in curves(tmp_path)["loss"]


@pytest.mark.parametrize(
    ("kind", "name", "levels", "diverges"),
    [
        ("sft", "loss", [2.0, 0.5, 2.2], True),
        ("sft", "loss", [1.0, 1.0, 3.0], True),
        ("sft", "loss", [2.0, 0.2, 0.5], False),
        ("sft", "loss", [1.0, 1.0, 1.0], False),
        ("grpo", "reward", [0.4, 0.8, 0.2], True),
        ("grpo", "reward", [0.4, 0.6, 0.6], False),
        ("grpo", "loss", [0.0, 0.0, 0.5], False),
    ],
)
def test_a_curve_that_turns_back_is_named_and_noise_is_not(tmp_path, kind, name, levels, diverges):
    section = trained(tmp_path, kind, noisy(name, levels, 0.15), {"steps": 60})
    assert any("seems to diverge" in verdict for verdict in section.verdicts) == diverges


def test_steps_that_swing_widely_are_not_taken_for_divergence(tmp_path):
    for level in range(40, 60):
        assert not trained(tmp_path, "grpo", noisy("reward", [level / 100] * 3, 0.4), {"steps": 60}).verdicts
