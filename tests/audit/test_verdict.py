import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest, ttest_1samp

from unlearnlab.audit.estimate import Estimate
from unlearnlab.audit.findings import Findings
from unlearnlab.audit.intervals import Share, mean_and_reach
from unlearnlab.audit.settings import Audit
from unlearnlab.audit.verdict import utility, verdict


def findings(p_value, attack="lira", auc=0.52):
    estimate = Estimate(attack, "identity", "auc", auc, auc - 0.0625, auc + 0.0625)
    return Findings((estimate,), (), (), p_value, estimate)


@pytest.mark.parametrize(
    ("method", "full", "expected", "words"),
    [
        (findings(0.05, auc=0.9), findings(0.005), "leaks", "lira tells forgotten people from unseen ones"),
        (findings(0.005, "rmia", 0.1), findings(0.6), "leaks", "over-forgetting"),
        (findings(0.3), findings(0.055), "inconclusive", "raise audit.models from 64 to 256"),
        (findings(0.055), findings(0.005), "no_leak_found", "0.583"),
        (findings(0.3, "rmia", 0.45), findings(0.005), "no_leak_found", "0.613"),
    ],
)
def test_verdict_and_its_reason(method, full, expected, words):
    few, many = (verdict(method, full, candidates, 64) for candidates in (10, 1000))
    assert few.verdict == many.verdict == expected
    assert words in few.reason
    assert "only 10 candidates" in few.reason
    assert "alone" not in many.reason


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
