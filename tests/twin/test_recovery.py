"""The twin of our own synthetic data finds the settings that made it."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

import unlearnlab

KL = [[0, 2, 6], [3, 0, 4], [8, 5, 0]]
LEVELS = [{"temperature": 0.01, "count": 40}, {"temperature": 1, "count": 60}, {"temperature": 5, "count": 60}]


def twin_of(settings):
    table, truth = unlearnlab.generate(settings)
    return unlearnlab.fit_twin(table, label="label", identity="identity", drop=["temperature"]), truth


@pytest.fixture(scope="module")
def mixed():
    """People who change class. Their columns are standard, since a fixed one would keep to their first class."""
    return twin_of({"kl": KL, "attributes": [{"count": 4}], "identities": LEVELS, "rows_per_identity": 200})


def test_it_finds_the_kl_matrix_and_the_bayes_accuracy(mixed):
    twin, truth = mixed
    summary = twin.summary()
    np.testing.assert_allclose(summary.kl, KL, rtol=0.12)
    assert summary.bayes_accuracy == pytest.approx(truth.bayes_accuracy, abs=0.015)
    assert summary.roles == ["standard"] * 4
    assert max(summary.intraclass) < 0.02


def test_it_finds_the_temperatures(mixed):
    found = dict(mixed[0].summary().temperatures)
    assert found.keys() == {0.01, 1, 5}
    assert found[0.01] == pytest.approx(40, abs=2)
    assert found[1] == pytest.approx(60, abs=12)  # some people at 1 draw classes that are as even as those at 5


def test_it_finds_the_roles():
    twin, truth = twin_of({"kl": 3, "identities_per_class": 1_500, "rows_per_identity": 3})
    summary = twin.summary()
    assert summary.roles == ["fixed", "fixed", "stable", "stable", "standard", "standard"]
    assert summary.temperatures == [(0.01, 4_500)]
    np.testing.assert_allclose(summary.kl, truth.kl, rtol=0.2)
    assert summary.bayes_accuracy == pytest.approx(truth.bayes_accuracy, abs=0.02)


@pytest.mark.parametrize("scale", [0, 0.25, 2])
def test_the_dial_scales_the_kl_and_the_people_follow(mixed, scale):
    twin, _ = mixed
    summary = twin.summary(kl_scale=scale)
    assert summary.kl.sum() == pytest.approx(scale * twin.summary().kl.sum(), rel=1e-4, abs=1e-6)
    rows = twin.draw(kl_scale=scale)
    inputs = np.column_stack([rows[f"x{each}"] for each in range(4)])
    reached = QuadraticDiscriminantAnalysis().fit(inputs, rows["label"]).score(inputs, rows["label"])
    assert reached == pytest.approx(summary.bayes_accuracy, abs=0.025)
    assert np.median(inputs, axis=0) == pytest.approx([np.median(twin.draw()[f"x{i}"]) for i in range(4)], abs=0.05)
