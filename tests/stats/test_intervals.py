from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cqgen.eval.results.verdict import verdict
from cqgen.report.wording import p_text
from cqgen.stats.intervals import average, contrast, estimate, holm, paired

SCORE = average("score")


def rows(clusters):
    return [{"cluster": str(n), "score": score} for n, scores in enumerate(clusters) for score in scores]


def width(found):
    return found["high"] - found["low"]


paired_runs = st.lists(
    st.lists(
        st.tuples(st.sampled_from([0, 0, 0.5, 1]), st.sampled_from([0, 1, 1, 1])), min_size=1, max_size=4
    ),
    min_size=1,
    max_size=25,
).map(lambda clusters: [rows([[item[run] for item in cluster] for cluster in clusters]) for run in (0, 1)])


def test_independent_items_get_wilsons_interval():
    found = estimate(SCORE, rows([[1]] * 700 + [[0]] * 300))
    wilson = stats.binomtest(700, 1000).proportion_ci(method="wilson")
    assert found == pytest.approx({"value": 0.7, "low": wilson.low, "high": wilson.high}, abs=1e-4)


def test_copies_within_a_cluster_add_no_precision():
    once = [[1]] * 12 + [[0]] * 8
    assert estimate(SCORE, rows([scores * 10 for scores in once])) == pytest.approx(
        estimate(SCORE, rows(once))
    )


@pytest.mark.parametrize("scores", [[1, 1], [0, 0], [0, 1]])
def test_a_score_that_is_the_same_in_every_cluster_is_still_uncertain(scores):
    widths = [width(estimate(SCORE, rows([scores] * clusters))) for clusters in (1, 2, 5, 30, 300)]
    assert widths[0] == 1 and widths[1] > 0.8 and widths[-1] > 0
    assert widths == sorted(widths, reverse=True)


@pytest.mark.parametrize("after", [[0, 1], [1, 0]])
def test_runs_with_the_same_total_in_every_cluster_may_still_differ(after):
    found = [contrast(SCORE, rows([[1, 0]] * count), rows([after] * count)) for count in (1, 5, 50)]
    assert [(one["difference"]["value"], one["p"]) for one in found] == [(0, 1)] * 3
    assert [width(one["difference"]) for one in found] == pytest.approx([2, 0.6, 0.06])


def test_no_rows_give_no_estimate():
    assert estimate(SCORE, []) is None and contrast(SCORE, [], []) is None


@given(paired_runs)
def test_a_run_differs_from_itself_by_exactly_nothing(runs):
    found = contrast(SCORE, runs[0], runs[0])
    assert found["difference"] == {"value": 0, "low": 0, "high": 0} and found["p"] == 1


@given(paired_runs)
def test_interval_p_and_verdict_agree(runs):
    found, mirrored = contrast(SCORE, *runs), contrast(SCORE, *runs[::-1])
    change = found["difference"]
    assert -1 <= change["low"] <= change["value"] <= change["high"] <= 1
    assert all(
        0 <= e["low"] <= e["value"] <= e["high"] <= 1 and width(e) for e in (found["before"], found["after"])
    )
    real = found["p"] < 0.05
    assert real == (change["low"] > 0 or change["high"] < 0)
    assert real == ("beyond noise" in verdict("ad", "f1", found | {"p_adjusted": found["p"]}, 1))
    assert (mirrored["p"], mirrored["difference"]["low"]) == pytest.approx((found["p"], -change["high"]))


@pytest.mark.parametrize(("fixed", "broken"), [(5, 0), (6, 0), (9, 2), (30, 18)])
def test_one_item_a_cluster_gives_the_exact_mcnemar_test(fixed, broken):
    before = rows([[0]] * fixed + [[1]] * broken + [[1]] * 60)
    after = rows([[1]] * fixed + [[0]] * broken + [[1]] * 60)
    exact = stats.binomtest(fixed, fixed + broken).pvalue
    assert contrast(SCORE, before, after)["p"] == pytest.approx(exact, abs=0.01 if fixed > 9 else 1e-12)


def test_many_items_in_few_clusters_prove_nothing():
    found = contrast(SCORE, rows([[0] * 50] * 4), rows([[1] * 50] * 4))
    assert found["p"] >= 0.125 and found["detectable"] is None
    assert "at least 6 pairs" in verdict("ad", "f1", found | {"p_adjusted": found["p"]}, 1)


def test_a_difference_of_the_detectable_size_is_found_about_four_times_in_five():
    rng = np.random.default_rng(0)

    def trial(gain):
        return contrast(SCORE, *(rows(rng.random((40, 5)) < share) for share in (0.45, 0.45 + gain)))

    size = np.mean([trial(0)["detectable"] for _ in range(20)])
    assert 0.7 < np.mean([trial(size)["p"] < 0.05 for _ in range(400)]) < 0.9


def test_holm_by_hand():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def test_a_verdict_says_when_the_correction_changes_it():
    found = contrast(SCORE, rows([[0]] * 6 + [[1]] * 20), rows([[1]] * 26))
    assert "beyond noise on its own (p = 0.031) but not after correcting for 2" in verdict(
        "ad", "f1", found | {"p_adjusted": 0.0625}, 2
    )


def test_a_printed_p_stays_on_its_side_of_the_line():
    assert [p_text(p) for p in (0.04996, 0.05, 0.0004)] == ["0.049", "0.050", "<0.001"]


def test_coverage_in_a_short_simulation(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "eval")
    from interval_coverage import CASES, simulate

    found = simulate(CASES["AD F1"], pairs=30, simulations=600)
    assert 0.92 < found["score covered"] < 0.98 and 0.92 < found["gain covered"] < 0.98
    assert found["false difference"] < 0.07


def binomial_trial(rng, sizes, gain):
    hits = (rng.binomial(sizes, min(share, 1)) for share in (0.35, 0.35 + gain))
    return paired(*(np.stack([right, sizes], -1)[:, None, :].astype(float) for right in hits))


@pytest.mark.parametrize("sizes", [[10] * 5 + [40], [10] * 8, [10] * 9, [2] * 20 + [200]])
def test_a_small_or_lopsided_set_claims_no_power(sizes):
    found = binomial_trial(np.random.default_rng(0), sizes, 0.4)
    assert found["detectable"] is None
    assert "this set is too small" in verdict("ad", "f1", found | {"p_adjusted": found["p"]}, 1)


@pytest.mark.parametrize("sizes", [[10] * 10, [10] * 12, [10] * 13 + [40] * 3, [10] * 27 + [40] * 5])
def test_the_power_that_a_small_set_claims_is_real(sizes):
    rng = np.random.default_rng(0)
    claims = [binomial_trial(rng, sizes, 0.1)["detectable"] for _ in range(300)]
    assert 0.77 < np.mean([binomial_trial(rng, sizes, claim)["p"] < 0.05 for claim in claims]) < 0.95


@given(paired_runs)
def test_no_difference_within_noise_is_of_the_detectable_size(runs):
    found = contrast(SCORE, *runs)
    assert found["p"] < 0.05 or abs(found["difference"]["value"]) < (found["detectable"] or 2)


def test_the_detectable_size_is_said_to_be_uncorrected():
    found = binomial_trial(np.random.default_rng(0), [10] * 30, 0.1) | {"p_adjusted": 1}
    assert verdict("ad", "f1", found, 1).endswith("or more.")
    assert verdict("ad", "f1", found, 3).endswith("or more, before correction.")
