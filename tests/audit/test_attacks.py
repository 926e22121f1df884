"""Each attack's scores, and the statistics of scores, against slow and obvious calculations."""

import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from sklearn.metrics import roc_auc_score, roc_curve

from unlearnlab.audit import roc
from unlearnlab.audit.margins import margins
from unlearnlab.audit.ranks import wins
from unlearnlab.audit.rmia import Rmia, rmia


def in_model_order(scorer, member):
    """Scores [models, rows] under the labels `member` [models, rows]."""
    inside, outside = np.repeat(scorer(member[::2]), 2, axis=1)
    return np.where(member, inside, outside)


def test_margin_is_the_logit_of_the_true_probability():
    logits, labels = np.random.default_rng(0).normal(size=(2, 5, 3)), np.array([0, 1, 2, 2, 0])
    np.testing.assert_allclose(margins(logits, labels), logit(softmax(logits, axis=2)[:, range(5), labels]))
    assert margins(np.float32([[1e9, 0, -1e9]] * 2), np.array([0, 2])).tolist() == [1e9, -2e9]


@pytest.mark.parametrize(("a", "gamma"), [(0.3, 1), (0, 2), (0.9, 1.1)])
def test_rmia_counts_the_population_rows_beaten(simulate, a, gamma):
    evidence = simulate(1, models=8, sizes=(3, 1, 2, 4), signal=1)
    member = evidence.member[:, evidence.identity]
    p_x, p_z = expit(evidence.margins), expit(evidence.population)
    scores = in_model_order(rmia(Rmia(a=a, gamma=gamma), evidence.margins, evidence.population), member)
    for model in range(8):
        rest = np.arange(8) // 2 != model // 2
        r_x = p_x[model] / (((1 + a) * p_x[rest].mean(axis=0, where=~member[rest]) + 1 - a) / 2)
        r_z = p_z[model] / (((1 + a) * p_z[rest].mean(axis=0) + 1 - a) / 2)
        assert scores[model].tolist() == (r_x[:, None] / r_z > gamma).sum(axis=1).tolist()


@pytest.fixture(params=["distinct", "tied", "whole", "constant"])
def scores(request):
    values = np.random.default_rng(2).normal(size=(2, 6, 70)) + np.array([1, 0])[:, None, None]
    return {
        "distinct": values.astype(np.float32),
        "tied": values.round(),  # holds both 0 and −0
        "whole": (3 * values + 20).astype(np.int32),
        "constant": np.zeros_like(values),
    }[request.param]


def test_wins_count_every_comparison(scores):
    outcome = (np.sign(scores[0].reshape(-1, 1) - scores[1].ravel()) + 1) / 2
    np.testing.assert_array_equal(wins(scores).reshape(2, -1), [outcome.sum(axis=1), (1 - outcome).sum(axis=0)])


def test_auc_curve_and_tpr_equal_scikit_learn(scores):
    truth = np.arange(scores.size) < scores.size / 2
    fpr, tpr, _ = roc_curve(truth, scores.ravel(), drop_intermediate=False)
    assert roc.placements(scores).mean() == pytest.approx(roc_auc_score(truth, scores.ravel()))
    np.testing.assert_allclose(roc.curve(*scores)[:2], [fpr, tpr])
    assert roc.detections(scores, 0.01).mean() == pytest.approx(np.interp(0.01, fpr, tpr))
    thinned = list(zip(*roc.thinned_curve(*scores), strict=True))
    assert set(thinned) <= set(zip(fpr, tpr, strict=True))
    assert (thinned[0], thinned[-1]) == ((0, 0), (1, 1))
    assert len(thinned) <= 160
