import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from unlearnlab.audit.shadow import ShadowAttack, shadow_members


def test_each_class_has_its_own_balanced_logistic_regression():
    rng = np.random.default_rng(0)
    labels, member = rng.integers(3, size=900), rng.random(900) < 0.3
    member[labels == 2] = True
    logits = rng.normal(size=(900, 3)) + np.eye(3)[labels] * member[:, None] * np.array([3, 1, 0])
    confidence = ShadowAttack.fit(logits, labels, member)(logits, labels)
    for label in (0, 1):
        x, y = softmax(logits[labels == label], axis=1), member[labels == label]
        weight = np.where(y, 0.5 / y.mean(), 0.5 / (1 - y.mean()))

        def objective(w, x=x, y=y, weight=weight):
            return weight @ np.logaddexp(0, (1 - 2 * y) * (x @ w[:3] + w[3])) + w[:3] @ w[:3] / 2

        w = minimize(objective, np.zeros(4)).x
        np.testing.assert_allclose(confidence[labels == label], x @ w[:3] + w[3], atol=0.02)
    # It saw no outsider of class 2, and goes by what the true class's probability shows in all classes.
    assert np.corrcoef(confidence[labels == 2], softmax(logits[labels == 2], axis=1)[:, 2])[0, 1] > 0.999


def test_a_shadow_model_takes_half_of_the_identities_whole():
    member = shadow_members(np.repeat(np.arange(10), 3), np.random.default_rng(0)).reshape(10, 3)
    assert member.all(1).sum() == member.any(1).sum() == 5
