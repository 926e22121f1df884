import math

import numpy as np
import pytest
from scipy.optimize import brentq

from unlearnlab.audit.lira import Lira
from unlearnlab.audit.membership import examine
from unlearnlab.audit.remaining import remaining, upper_ratio
from unlearnlab.audit.rmia import Rmia
from unlearnlab.audit.settings import Audit
from unlearnlab.audit.verdict import verdict

QUICK = Audit(permutations=39)


@pytest.mark.parametrize("seed", range(20))
def test_the_bound_is_where_the_difference_becomes_surely_negative(seed):
    rng = np.random.default_rng(seed)
    top, bottom, correlation = rng.uniform(-0.02, 0.3), rng.uniform(0.15, 0.5), rng.uniform(-0.9, 0.9)
    above, below = rng.uniform(0.03, 0.12, 2)
    covariance = np.outer([above, below], [above, below]) * [[1, correlation], [correlation, 1]]

    def upper_end(ratio):
        weights = np.array([1, -ratio])
        return top - ratio * bottom + math.sqrt(weights @ covariance @ weights)

    assert upper_ratio(top, bottom, above, below, correlation) == pytest.approx(brentq(upper_end, 0, 1000))


def test_the_bound_is_never_negative_and_needs_a_sure_leak_in_full():
    assert upper_ratio(-0.2, 0.4, 0.05, 0.05, 0) == 0
    assert upper_ratio(0, 0.05, 0.05, 0.05, 0) == math.inf


def test_a_method_that_keeps_a_faint_leak_whole_is_not_cleared(simulate):
    """Full is detected about half of the time, so a test against chance alone would clear the method often."""

    def found(seed):
        return examine(simulate(seed, sizes=(3,) * 10, signal=0.4), [Lira(), Rmia()], QUICK, seed)

    audits = [(found(seed), found(1000 + seed)) for seed in range(40)]
    assert sum(full.detected and not method.detected for method, full in audits) >= 5
    assert sum(remaining(method, full) >= 1 for method, full in audits) >= 38
    assert all(verdict(method, full, QUICK).verdict != "no_leak_found" for method, full in audits)


def test_a_method_without_a_leak_is_cleared_when_fulls_is_plain(simulate):
    def found(seed, signal):
        return examine(simulate(seed, 32, (2,) * 20, signal), [Lira(), Rmia()], QUICK, seed)

    verdicts = [verdict(found(seed, 0), found(100 + seed, 5), QUICK).verdict for seed in range(10)]
    assert verdicts.count("no_leak_found") >= 8
