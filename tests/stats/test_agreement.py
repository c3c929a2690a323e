import json
import random

import pytest
from sklearn.metrics import cohen_kappa_score

from cqgen.stats.agreement import alpha, kappa


@pytest.mark.parametrize("seed", range(10))
def test_kappa_equals_scikit_learn(seed):
    rng = random.Random(seed)
    first = rng.choices(range(4), weights=[5, 3, 1, 1], k=40)
    second = [answer if rng.random() < seed / 10 else rng.randrange(3) for answer in first]
    assert kappa(list(zip(first, second, strict=True))) == pytest.approx(cohen_kappa_score(first, second))


def test_alpha_equals_the_published_examples(shared_data):
    compared = 0
    for example in json.loads((shared_data / "published" / "krippendorff_examples.json").read_text()):
        units = [[a for a in unit if a is not None] for unit in zip(*example["data"], strict=True)]
        for level in example["published"].keys() & {"nominal", "ordinal"}:
            found = alpha(units, ordinal=level == "ordinal")
            assert found == pytest.approx(example["published"][level], abs=5e-4)
            compared += 1
    assert compared == 3


def test_a_worked_example():
    units = [(0, 0), (0, 0), (1, 1), (0, 1)]
    assert kappa(units) == pytest.approx((0.75 - 0.5) / (1 - 0.5))
    assert alpha([*units, (1,)]) == pytest.approx(1 - 7 * 1 / (5 * 3))


@pytest.mark.parametrize("units", [[], [(1, 1), (1, 1)]])
def test_without_variation_nothing_is_defined(units):
    assert (kappa(units), alpha(units), alpha(units, ordinal=True)) == (None, None, None)


def test_guessing_on_mixed_scales_is_no_agreement():
    short, long = ([(a, b) for a in range(size) for b in range(size)] for size in (2, 10))
    assert kappa(short * 25 + long) == pytest.approx(0.125)
    assert kappa(short * 25, long) == pytest.approx(0)
    assert alpha(short * 25, long) == pytest.approx(0, abs=0.01)
    assert alpha(short * 25, long, ordinal=True) == pytest.approx(0, abs=0.01)
