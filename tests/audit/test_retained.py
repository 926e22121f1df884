import numpy as np
import pytest
from scipy.stats import ks_2samp

from unlearnlab.audit.ks_ratio import ks_distance
from unlearnlab.audit.retained import exposure_change


def test_the_change_in_exposure_is_after_less_before(simulate):
    before, after = (simulate(0, 32, (4,) * 20, signal) for signal in (0.5, 3))
    old, new, change = exposure_change(before.margins, after.margins, before.identity, before.member)
    assert change.value == pytest.approx(new.value - old.value)
    assert 0.1 < change.low < change.value < change.high
    same = exposure_change(before.margins, before.margins, before.identity, before.member)[2]
    assert (same.low, same.value, same.high) == (0, 0, 0)


def test_the_ks_distance_equals_scipys_with_ties():
    rng = np.random.default_rng(0)
    left, right = rng.integers(8, size=30), rng.integers(2, 9, size=47)
    assert ks_distance(left, right) == pytest.approx(ks_2samp(left, right).statistic)
