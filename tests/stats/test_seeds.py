"""An arm's intervals, against simulated training runs whose true mean is known."""

import numpy as np
import pytest

from cqgen.stats.intervals import ALPHA, harmonic_mean, interval, paired
from cqgen.stats.seeds import arm_interval, arms_paired

ITEMS = 20
TRIALS = 400


def trained(rng, difficulty, seeds, skill, spread):
    """Sums of shape (seeds, clusters, 1, 2). The mean over all seeds and clusters is `skill`."""
    chance = skill + difficulty + rng.normal(0, spread, (seeds, 1))
    right = rng.binomial(ITEMS, chance.clip(0, 1))
    return np.stack([right, np.full(right.shape, ITEMS)], axis=-1)[:, :, None].astype(float)


def covers(found, truth):
    return found["low"] <= truth <= found["high"]


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize("spread", [0, 0.02, 0.08])
def test_an_arms_interval_covers_the_mean_of_all_seeds(seeds, spread):
    rng = np.random.default_rng(seeds)
    arms = [trained(rng, rng.uniform(-0.1, 0.1, 60), seeds, 0.55, spread) for _ in range(TRIALS)]
    covered = np.mean([covers(arm_interval(arm), 0.55) for arm in arms])
    by_stories_alone = np.mean([covers(interval(arm.sum(axis=0)), 0.55) for arm in arms])
    print(f"{seeds} seeds, spread {spread}: {covered:.1%}, by stories alone {by_stories_alone:.1%}")
    assert covered >= 0.93
    if spread == 0.08:
        assert covered < 0.985 and by_stories_alone < 0.5


@pytest.mark.parametrize(("first", "second"), [(1, 2), (1, 5), (2, 3)])
def test_a_differences_interval_covers_the_seeds_and_agrees_with_p(first, second):
    rng, covered = np.random.default_rng(second), []
    for _ in range(TRIALS // 2):
        difficulty = rng.uniform(-0.1, 0.1, 8)
        base = trained(rng, difficulty, first, 0.4, 0.1 * (first > 1))
        found = arms_paired(base, trained(rng, difficulty, second, 0.6, 0.1))
        assert (found["p"] >= ALPHA) == covers(found["difference"], 0)
        covered.append(covers(found["difference"], 0.2))
    print(f"{first} against {second} seeds: {np.mean(covered):.1%}")
    assert np.mean(covered) >= 0.93


def test_seeds_that_agree_leave_the_stories_interval():
    rng = np.random.default_rng(0)
    base, tuned = (trained(rng, np.zeros(12), 1, skill, 0) for skill in (0.4, 0.6))
    arm, alone = tuned.repeat(3, axis=0), paired(base[0], tuned[0])
    found = arms_paired(base, arm)
    assert found["difference"] == pytest.approx(alone["difference"])
    assert found["p"] == pytest.approx(alone["p"]) and found["p"] < ALPHA
    assert arm_interval(arm) == pytest.approx(alone["after"])


def test_where_the_stories_add_no_noise_it_is_students_test():
    from scipy.stats import ttest_1samp

    scores = np.array([0.5, 0.62, 0.7])
    base, arm = (np.array([np.tile([score, 1.0], (400, 1, 1)) for score in own]) for own in ([0.4], scores))
    found, expected = arms_paired(base, arm), ttest_1samp(scores - 0.4, 0)
    assert found["p"] == pytest.approx(expected.pvalue, abs=1e-3)
    bounds = [found["difference"][end] for end in ("low", "high")]
    assert bounds == pytest.approx(list(expected.confidence_interval()), abs=1e-3)


def test_an_arms_score_is_the_mean_of_its_seeds_scores_not_that_of_their_pooled_items():
    precision_and_recall = [[[0.9, 1], [0.1, 1]], [[0.1, 1], [0.9, 1]]]
    arm = np.array(precision_and_recall)[:, None].repeat(6, axis=1)
    assert arm_interval(arm, harmonic_mean)["value"] == pytest.approx(0.18)
