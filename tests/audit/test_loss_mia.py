import numpy as np
import pytest
from scipy.stats import entropy, norm
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from unlearnlab._errors import InputError
from unlearnlab.audit.logistic import fit
from unlearnlab.audit.loss_mia import LossMia, Rows, balanced_folds, features, loss_mia


def people(rng, sizes, *, shift=0.0, spread=0.0):
    """Rows whose embedding is N(shift, 1), plus an offset of scale `spread` for each identity."""
    identity = np.repeat(np.arange(len(sizes)), sizes)
    embedding = rng.normal(shift, 1, (len(identity), 1)) + rng.normal(0, spread, (len(sizes), 1))[identity]
    logits = np.column_stack([embedding, rng.normal(size=(len(identity), 2))])
    return Rows(logits, embedding, np.zeros(len(identity), dtype=int), identity)


def reference():
    return make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10, max_iter=5000))


@pytest.mark.parametrize("noise", [0.0, 2.0], ids=["separable", "noisy"])
def test_logistic_regression_equals_scikit_learn(noise):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 4)) * [1, 1e6, 1e-3, 0] + 0.1
    y = x[:, 0] + rng.normal(0, noise, 300) > 0.5
    expected = reference().fit(x[:200], y[:200]).decision_function(x[200:])
    np.testing.assert_allclose(fit(x[:200], y[:200]).log_odds(x[200:]), expected, atol=5e-3)


def test_features_follow_their_definitions():
    p = np.array([[0.7, 0.2, 0.1], [0.5, 0.3, 0.2]])
    rows = Rows(np.log(p) + 3, np.array([[8.0], [9.0]]), np.array([0, 2]), np.arange(2))
    names = ["loss", "confidence", "entropy", "correctness", "probabilities", "logits", "embedding"]
    expected = [-np.log([0.7, 0.2]), [0.7, 0.5], entropy(p, axis=1), [1, 0], p, rows.logits, [8, 9]]
    np.testing.assert_allclose(features(names, rows), np.column_stack(expected))


def test_accuracy_equals_scikit_learn_on_the_same_folds():
    rng = np.random.default_rng(1)
    members, others = people(rng, [50] * 5, shift=1), people(rng, [50] * 3)
    settings = LossMia(features=["loss", "entropy"])
    first, second, fold = balanced_folds(settings, members, others, 0)
    x = np.vstack([features(settings.features, members)[first], features(settings.features, others)[second]])
    y = np.arange(300) < 150
    guess = cross_val_predict(reference(), x, y, cv=PredefinedSplit(np.tile(fold, 2)))
    assert loss_mia(settings, members, others, 0) == pytest.approx((guess == y).mean())


@pytest.mark.parametrize("matched", [False, True])
def test_one_row_identities_reach_the_bayes_accuracy(matched):
    rng = np.random.default_rng(2)
    members, others = people(rng, [1] * 3000, shift=1), people(rng, [1] * 9000)
    accuracy = loss_mia(LossMia(features=["embedding"], matched=matched), members, others, 0)
    assert accuracy == pytest.approx(norm.cdf(0.5), abs=0.02)


def test_matched_folds_keep_identities_whole():
    rng = np.random.default_rng(3)
    members, others = people(rng, [1, 90, 5, 30, 2, 7]), people(rng, [40, 1, 9])
    first, second, fold = balanced_folds(LossMia(matched=True), members, others, 0)
    assert set(fold) == {0, 1, 2}
    for identity in (members.identity[first], others.identity[second]):
        assert len(set(zip(identity, fold, strict=True))) == len(set(identity))


@pytest.mark.parametrize("sizes", [[30, 30], [5, 60, 20]])
def test_only_the_matched_form_is_at_chance_when_people_differ(sizes):
    rng = np.random.default_rng(4)
    draws = [(people(rng, sizes, spread=2), people(rng, sizes, spread=2)) for _ in range(150)]
    plain, matched = (
        np.mean([loss_mia(LossMia(matched=form, folds=3), *draw, seed) for seed, draw in enumerate(draws)])
        for form in (False, True)
    )
    assert plain > 0.6
    assert matched == pytest.approx(0.5, abs=0.05)


def test_a_constant_model_scores_chance():
    rows = Rows(np.full((21, 3), 0.1), np.zeros((21, 0)), np.zeros(21, dtype=int), np.arange(21))
    assert loss_mia(LossMia(features=["loss", "logits"]), rows, rows, 0) == 0.5


def test_one_identity_and_diverged_logits_are_refused():
    rng = np.random.default_rng(5)
    one, several = people(rng, [20]), people(rng, [5] * 4)
    with pytest.raises(InputError, match="1 forgotten and 4 unseen"):
        loss_mia(LossMia(matched=True), one, several, 0)
    one.logits[0, 0] = np.nan
    with pytest.raises(ValueError, match="diverged"):
        loss_mia(LossMia(), one, several, 0)
