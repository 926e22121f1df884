import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest, ttest_1samp

from unlearnlab.audit.intervals import Share, mean_and_reach
from unlearnlab.audit.settings import Audit
from unlearnlab.audit.utility import utility


@pytest.mark.parametrize("shape", [(1, 5), (6, 1)], ids=["identities vary", "pairs vary"])
def test_the_interval_is_students_when_one_thing_varies(shape):
    values = np.random.default_rng(0).normal(size=shape)
    mean, reach = mean_and_reach(3 * np.broadcast_to(values, (6, 5)), np.full(5, 3))
    assert (mean - reach, mean + reach) == pytest.approx(ttest_1samp(values.ravel(), 0).confidence_interval())


def test_a_share_of_one_has_wilsons_interval():
    expected = binomtest(40, 40).proportion_ci(method="wilson")
    assert Share.of(np.ones((4, 10)), np.ones(10, dtype=int)).interval() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "identities", "expected"),
    [
        (0, 400, "kept"),
        (0.2, 400, "kept"),
        (-0.2, 400, "damaged"),
        (-0.03, 400, "unclear"),
        (0, 1, "unclear"),
    ],
)
def test_only_a_loss_beyond_the_tolerance_is_damage(change, identities, expected):
    rng = np.random.default_rng(1)
    rows, skill = rng.integers(1, 40, identities), rng.uniform(0.4, 0.8, identities)
    correct, gold = (rng.binomial(rows, skill + gain, (16, identities)) for gain in (change, 0))
    result = utility(correct, gold, rows, Audit())
    assert result.utility == expected
    assert result.accuracy.value == pytest.approx(correct.sum() / (16 * rows.sum()))
    assert result.difference.value == pytest.approx((correct - gold).sum() / (16 * rows.sum()))


def test_agreement_on_a_few_rows_is_unclear():
    correct = np.ones((8, 12), dtype=int)
    assert utility(correct, correct, np.ones(12, dtype=int), Audit()).utility == "unclear"


@pytest.mark.parametrize("identities", [2, 4, 40])
def test_the_difference_is_covered_with_few_identities(identities):
    rng = np.random.default_rng(2)
    rows, covered = np.full(identities, 200), []
    for _ in range(500):
        skill = rng.normal(0.5, 1, identities)
        correct, gold = (
            rng.binomial(rows, expit(skill + rng.normal(0, 0.4, identities) + rng.normal(0, 0.2, (16, 1))))
            for _ in range(2)
        )
        gap = utility(correct, gold, rows, Audit()).difference
        covered.append(gap.low <= 0 <= gap.high)
    assert 0.92 <= np.mean(covered) <= 0.99
