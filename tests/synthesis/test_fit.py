"""The fit, against torch's distributions, scipy's densities and closed forms."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from threadpoolctl import threadpool_limits
from torch.distributions import MultivariateNormal, kl_divergence

from unlearnlab._errors import InputError
from unlearnlab.synthesis import Truth
from unlearnlab.synthesis.fit import fit
from unlearnlab.synthesis.objective import Objective
from unlearnlab.synthesis.settings import SyntheticData

ASYMMETRIC = [[0, 4, 6], [150, 0, 5], [300, 60, 0]]


def fitted(seed=0, **keys):
    return fit(SyntheticData(**keys), seed)


def torch_kl(means, covariances):
    means, covariances = torch.as_tensor(means), torch.as_tensor(covariances)
    p, q = MultivariateNormal(means[:, None], covariances[:, None]), MultivariateNormal(means, covariances)
    return kl_divergence(p, q)


def assert_kl(truth, target):
    reached = torch_kl(truth.means, truth.covariances).numpy()
    np.testing.assert_allclose(reached, np.array(target) * (1 - np.eye(len(reached))), rtol=1e-6, atol=1e-11)
    np.testing.assert_allclose(truth.kl, reached, rtol=1e-8, atol=1e-11)


def gaussians(truth):
    return [stats.multivariate_normal(*each) for each in zip(truth.means, truth.covariances, strict=True)]


def counted_accuracy(truth, rows=200_000):
    """The share of mixture draws that the Bayes rule gets right, and its standard error."""
    rng, laws = np.random.default_rng(1), gaussians(truth)
    counts = rng.multinomial(rows, truth.priors)
    x = np.vstack([law.rvs(count, rng) for law, count in zip(laws, counts, strict=True)])
    scores = [np.log(prior) + law.logpdf(x) for prior, law in zip(truth.priors, laws, strict=True)]
    right = np.mean(np.argmax(scores, axis=0) == np.repeat(np.arange(len(laws)), counts))
    return right, np.sqrt(right * (1 - right) / rows)


@pytest.mark.parametrize("kl", [1e-4, 1, 20.8, 150, 1e5, ASYMMETRIC])
def test_kl_agrees_with_torch(kl):
    truth = fitted(kl=kl)
    assert_kl(truth, kl)
    assert truth.notes == ()


def test_kl_agrees_with_monte_carlo_in_the_stated_direction():
    laws = gaussians(fitted(kl=ASYMMETRIC))
    for p, law in enumerate(laws):
        x = law.rvs(50_000, np.random.default_rng(p))
        for q, other in enumerate(laws):
            ratios = law.logpdf(x) - other.logpdf(x)
            assert abs(ratios.mean() - ASYMMETRIC[p][q]) <= 4 * stats.sem(ratios)


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.integers(3, 5), st.integers(3, 40), st.floats(1, 150), st.integers(0, 2**32))
def test_ordinary_targets_are_reached(classes, size, kl, seed):
    assert_kl(fitted(seed, classes=classes, kl=kl, attributes=[{"count": size}]), kl)


@settings(derandomize=True, deadline=None, database=None, max_examples=20)
@given(st.integers(2, 5), st.integers(4, 8), st.integers(0, 2**32))
def test_the_matrix_of_any_gaussians_is_reached(classes, size, seed):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(classes, size, size + 2)) * rng.lognormal(0, 0.5, (classes, 1, 1))
    target = torch_kl(rng.normal(size=(classes, size)), roots @ roots.mT).fill_diagonal_(0).tolist()
    assert_kl(fitted(seed, classes=classes, kl=target, attributes=[{"count": size}]), target)


@pytest.mark.parametrize("covariance", ["free", "shared"])
def test_the_gradient_agrees_with_autograd(covariance):
    constraints = {
        "weight": 3,
        "means": [{"column": "x1", "label": 2, "value": 0}],
        "covariances": [{"columns": ["x0", "x2"], "value": 0.3}],
    }
    spec = SyntheticData(attributes=[{"count": 4}], covariance=covariance, constraints=constraints)
    objective, target = Objective(spec), np.array(ASYMMETRIC, dtype=float)
    point = torch.tensor(5 * objective.start(np.random.default_rng(0)), requires_grad=True)

    means, raw = point[:12].reshape(3, 4), torch.zeros(3, 4, 4, dtype=torch.float64)
    raw[:, *torch.tril_indices(4, 4)] = point[12:].reshape(-1, 10)
    factors = raw.tril(-1) + raw.diagonal(dim1=1, dim2=2).exp().diag_embed()
    covariances, pairs = factors @ factors.mT, ~torch.eye(3, dtype=torch.bool)
    misses = torch_kl(means, covariances)[pairs].log() - torch.tensor(target)[pairs].log()
    penalty = torch.cat([means[2:, 1], covariances[:, 0, 2] - 0.3]).square().mean()
    expected = misses.square().mean() + 3 * penalty
    expected.backward()

    loss, gradient = objective(point.detach().numpy(), target)
    assert loss == pytest.approx(expected.item(), rel=1e-12)
    np.testing.assert_allclose(gradient, point.grad, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("kl", "prior"), [(0.1, 0.5), (2, 0.5), (2, 0.85), (8, 0.3)])
def test_bayes_accuracy_of_two_classes_with_one_covariance(kl, prior):
    truth = fitted(classes=2, kl=kl, covariance="shared", priors=[prior, 1 - prior])
    gap = np.sqrt(2 * kl)
    shift = np.log(prior / (1 - prior)) / gap
    exact = prior * stats.norm.cdf(gap / 2 + shift) + (1 - prior) * stats.norm.cdf(gap / 2 - shift)
    np.testing.assert_array_equal(*truth.covariances)
    assert abs(truth.bayes_accuracy - exact) < 4 * truth.bayes_accuracy_error < 0.003


def test_the_stated_error_is_the_scatter_around_the_closed_form():
    keys = {"classes": 2, "kl": 2, "covariance": "shared", "attributes": [{}]}
    truths = [fitted(seed, **keys) for seed in range(40)]
    scores = [(truth.bayes_accuracy - stats.norm.cdf(1)) / truth.bayes_accuracy_error for truth in truths]
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.35


@pytest.mark.parametrize(
    "keys",
    [
        {"bayes_accuracy": 0.5},
        {"bayes_accuracy": 0.98},
        {"bayes_accuracy": 0.9, "priors": [7, 2, 1]},
        {"bayes_accuracy": 0.8, "covariance": "shared", "classes": 5},
        {"bayes_accuracy": 0.7, "classes": 10, "attributes": [{"count": 2}]},
    ],
)
def test_an_accuracy_target_holds_under_an_independent_count(keys):
    truth = fitted(**keys)
    right, error = counted_accuracy(truth)
    bound = 4 * np.hypot(error, truth.bayes_accuracy_error)
    assert abs(right - truth.bayes_accuracy) < bound < 0.006
    assert abs(right - keys["bayes_accuracy"]) < bound


def test_a_center_moves_the_means_and_nothing_else():
    plain = fitted(attributes=[{}, {"count": 3}])
    moved = fitted(attributes=[{"center": 170}, {"count": 3}])
    np.testing.assert_allclose(moved.means - plain.means, [[170, 0, 0, 0]] * 3, atol=1e-12)
    np.testing.assert_array_equal(moved.covariances, plain.covariances)


def test_centers_per_class_count_towards_the_kl():
    truth = fitted(attributes=[{"center": [1700, 1000, 2400]}, {"count": 3}])
    assert_kl(truth, 20.8)
    assert truth.means[:, 0].argsort().tolist() == [1, 0, 2]


def test_compatible_constraints_are_met_in_any_unit():
    means = [{"column": "x0", "label": 0, "value": 1700}, {"column": "x0", "label": 1, "value": 1600}]
    means += [{"column": "x2", "label": 0, "value": 5000}, {"column": "x2", "label": 2, "value": 0}]
    covariances = [
        {"columns": ["x0", "x0"], "value": 1e4},
        {"columns": ["x1", "x0"], "label": 1, "value": 50},
    ]
    truth = fitted(constraints={"means": means, "covariances": covariances})
    assert_kl(truth, 20.8)
    np.testing.assert_allclose(truth.means[[0, 1, 0, 2], [0, 0, 2, 2]], [1700, 1600, 5000, 0], atol=1e-3)
    np.testing.assert_allclose(truth.covariances[[0, 1, 2, 1], 0, [0, 0, 0, 1]], [1e4] * 3 + [50], rtol=1e-6)
    assert [result.met for result in truth.constraints] == [True] * 8
    assert truth.notes == ()


def test_the_weight_trades_contradicting_constraints_against_kl():
    """Means 0 and 1 at variance 1 give a KL of 0.5, not 8."""
    wanted = {
        "means": [{"column": "x0", "label": label, "value": label} for label in (0, 1)],
        "covariances": [{"columns": ["x0", "x0"], "value": 1}],
    }
    kl_misses, constraint_misses = [], []
    for weight in (0.01, 10, 1e4):
        truth = fitted(classes=2, kl=8, attributes=[{}], constraints={**wanted, "weight": weight})
        reached = torch_kl(truth.means, truth.covariances)[[0, 1], [1, 0]].numpy()
        values = np.concatenate([truth.means.ravel(), truth.covariances.ravel()])
        assert truth.kl_error == pytest.approx(abs(reached / 8 - 1).max())
        assert [result.reached for result in truth.constraints] == values.tolist()
        assert "for a target of 8" in truth.notes[0]
        assert "of 4 constrained values" in truth.notes[1]
        assert Truth.from_json(truth.to_json()).constraints == truth.constraints
        kl_misses.append(truth.kl_error)
        constraint_misses.append(abs(values - [0, 1, 1, 1]).max())
    assert kl_misses[0] < 0.01 < kl_misses[1] < kl_misses[2]
    assert constraint_misses[2] < 0.01 < constraint_misses[1] < constraint_misses[0]


def test_means_far_apart_at_unit_variance_end_in_a_sane_compromise():
    means = [{"column": "x0", "label": 0, "value": 1000}, {"column": "x0", "label": 1, "value": 0}]
    truth = fitted(constraints={"means": means, "covariances": [{"columns": ["x0", "x0"], "value": 1}]})
    np.testing.assert_allclose(truth.kl, torch_kl(truth.means, truth.covariances), rtol=1e-6, atol=1e-9)
    assert truth.kl.max() < 1e6
    assert len(truth.notes) == 2


def test_a_favour_too_weak_to_show_is_noted():
    favored = [{"label": label, "value": f"v{label}", "strength": 0.001} for label in range(3)]
    truth = fitted(attributes=[{"kind": "categorical", "values": 6, "favored": favored}])
    assert "Raise its strength" in truth.notes[0]


CROWDED = {"classes": 10, "attributes": [{"count": 2}]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (CROWDED, r"worst pair, KL\(\d‖\d\).*more attributes.*fewer classes"),
        ({**CROWDED, "constraints": {"means": [{"column": "x0", "label": 0, "value": 1}]}}, "worst pair"),
        ({"classes": 5, "attributes": [{"count": 3}], "covariance": "shared"}, "covariance: free"),
        ({"kl": [[0, 1, 100], [1, 0, 1], [100, 1, 0]], "covariance": "shared"}, "closer to each other"),
        ({"classes": 2, "kl": [[0, 1], [50, 0]]}, r"any dimension have KL\(0‖1\) of at least 1\.83"),
    ],
)
def test_an_unreachable_kl_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        fitted(**keys)


def test_the_stated_limit_of_asymmetry_is_tight():
    assert_kl(fitted(classes=2, kl=[[0, 1.85], [50, 0]]), [[0, 1.85], [50, 0]])
    with pytest.raises(InputError):
        fitted(classes=2, kl=[[0, 1.82], [50, 0]])


def test_an_unreachable_accuracy_is_refused():
    alike = {"means": [{"column": "x0", "value": 0}], "covariances": [{"columns": ["x0", "x0"], "value": 1}]}
    with pytest.raises(InputError, match=r"nearest was .* looser constraints"):
        fitted(bayes_accuracy=0.95, attributes=[{}], constraints={**alike, "weight": 1e6})


def test_the_fit_depends_on_the_seed_and_not_on_threads():
    keys = {"classes": 5, "attributes": [{"count": 70}]}
    with threadpool_limits(1):
        one = fitted(**keys)
    with threadpool_limits(2):
        assert fitted(**keys) == one
    assert fitted(seed=1) != fitted(seed=0)


@pytest.mark.parametrize("keys", [{}, {"kl": ASYMMETRIC}, {"bayes_accuracy": 0.8}])
def test_the_truth_survives_json_exactly(keys):
    attributes = [{"count": 2}, {"kind": "ordinal", "bins": 4}, {"kind": "categorical", "values": 3}]
    truth = fitted(attributes=attributes, **keys)
    np.testing.assert_equal(vars(Truth.from_json(truth.to_json())), vars(truth))
    with pytest.raises(InputError, match="format is 2"):
        Truth.from_json(truth.to_json().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(InputError, match="cannot be read"):
        Truth.from_json(truth.to_json()[:100])
