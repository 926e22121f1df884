"""The fairness gaps of a twin's page, where a group has no rate."""

from types import SimpleNamespace

import numpy as np

from unlearnlab.report import twin_models

GROUP = np.repeat([0, 1], 40)


def gaps_of(label):
    """Of a classifier that answers 1 for the first group, and 0 for the second."""
    test = twin_models.Test(SimpleNamespace(label=label, person=np.arange(80)), 1 - GROUP)
    return test.fairness(GROUP, 1, np.random.default_rng(0))


def test_a_rate_that_one_group_alone_has_gives_no_gap():
    label = (np.arange(80) < 20).astype(np.int64)
    assert gaps_of(label) is None
    label[79] = 1  # about a third of the resamples lack this person, and so the second group's true-positive rate
    assert gaps_of(label) == [twin_models.Interval(1, 1, 1)] * 3
