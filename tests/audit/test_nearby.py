"""`nearby` also reads what a user is served, if a method's module answers the audit differently."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from unlearnlab.audit.nearby import NearbyMargins
from unlearnlab.audit.questions import Context
from unlearnlab.data.encode import Encoded
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.mlp import StackedMlp
from unlearnlab.models.rows import Examples, Rows

X = np.random.default_rng(0).standard_normal((24, 3), np.float32)
Y = X[:, 1]
REGRESSION = Encoded(X, np.zeros((len(X), 0), np.int64), Y, np.arange(len(X)).astype(object), 3, 1)
CLASSIFICATION = replace(REGRESSION, label=(Y > 0).astype(np.int64), classes=2)


class TwoFaced(nn.Module):
    """It gives `single` to a call on one row, and its own outputs to a batch."""

    def __init__(self, classes, single):
        super().__init__()
        self.layer = nn.Linear(3, classes)
        self.single = single

    def forward(self, x):
        return self.single(x) if self.single and len(x) == 1 else self.layer(x)


def signals_of(data, single):
    models = Ensemble.fresh(StackedMlp([3, data.classes]), [0])
    context = Context(
        rows=lambda part: Rows.whole(Examples([data]), 1),
        encoded=lambda part: data,
        as_rows=lambda rows: Rows.whole(Examples([rows]), 1),
        unseen_rows=lambda: data,
        parts=[],
        network=models.network,
        batch_size=8,
        seed=0,
    )
    models.become(TwoFaced(data.classes, single), data.classes)
    return NearbyMargins(sizes=[0.1], copies=1).ask(models, context)[0]["candidates"]


@pytest.mark.parametrize("data", [CLASSIFICATION, REGRESSION], ids=["classifier", "regression"])
def test_a_module_that_answers_everyone_alike_has_no_further_signal(data):
    assert signals_of(data, None).shape == (len(X), 2)


def test_a_classifier_that_answers_single_rows_differently_is_read_on_single_rows():
    expected = np.where(Y > 0, 1, -1) * (X[:, 1] - X[:, 0])
    assert signals_of(CLASSIFICATION, lambda x: x[:, :2])[:, 2] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("single", "predicted"), [(lambda x: x[:, :1], X[:, 0]), (lambda x: torch.ones(1, 1), 1)])
def test_a_regression_that_answers_single_rows_differently_is_read_on_single_rows(single, predicted):
    """One output has a softmax of 1 whatever it is, and a prediction of 1 is no probability."""
    expected = -np.log(np.abs(predicted - Y) + 1e-3)
    assert signals_of(REGRESSION, single)[:, 2] == pytest.approx(expected, abs=1e-4)
