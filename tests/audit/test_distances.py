import math

import numpy as np
import pytest
from scipy.stats import entropy, norm

from unlearnlab._errors import InputError
from unlearnlab.audit import forgetting_quality
from unlearnlab.audit.distance import PARTS, distances, klom
from unlearnlab.audit.zhao import entanglement, tow

pytestmark = pytest.mark.filterwarnings("error")

Q = norm.ppf((np.arange(64) + 0.5) / 64)


def brute_force_epsilon(unlearned, gold):
    """Apply every rule of the definition to every model."""
    narrow, wide = sorted([gold, unlearned], key=np.ptp)
    if np.ptp(narrow) < 0.01 * np.ptp(wide):
        return 50
    high, low = sorted([gold, unlearned], key=np.median, reverse=True)
    both = np.append(gold, unlearned)
    cuts = np.linspace(both.min(), both.max(), math.ceil(np.ptp(both) * 100))[:, None]
    errors = set(zip((high < cuts).mean(axis=1), (low >= cuts).mean(axis=1), strict=True))
    for right in np.linspace(narrow.max() - 2, narrow.max() + 2, 400):
        lefts = np.linspace(right - np.ptp(narrow) - 2, right - np.ptp(narrow) + 2, 400)[:, None]
        inside = [(lefts <= values) & (values <= right) for values in (narrow, wide)]
        errors |= set(zip((~inside[0]).mean(axis=1), inside[1].mean(axis=1), strict=True))
    if (0, 0) in errors:
        return 50
    ratios = [(1 - 1e-5 - a) / b for pair in errors if min(pair) > 0 for a, b in (pair, pair[::-1])]
    return math.log(max([1, *ratios]))


def test_forgetting_quality_gives_the_organisers_values():
    unlearned = np.column_stack([Q, Q + 0.5, Q + 1, Q + 2, Q + 10, Q / 2])
    quality = forgetting_quality(unlearned, np.column_stack([Q] * 6))
    np.testing.assert_allclose(quality.epsilons, [0, 1.386134, 2.302521, 3.465716, 50, 2.833176], atol=1e-6)
    assert quality.score == 0.2265625


def test_forgetting_quality_equals_brute_force():
    rng = np.random.default_rng(0)
    scale = np.tile([0.003, 0.05, 1, 8], 8)
    gold = rng.normal(size=(20, 32)) * scale
    unlearned = (rng.standard_t(4, (20, 32)) * rng.lognormal(0, 1, 32) + rng.normal(size=32)) * scale
    expected = [brute_force_epsilon(*row) for row in zip(unlearned.T, gold.T, strict=True)]
    np.testing.assert_allclose(forgetting_quality(unlearned, gold).epsilons, expected, atol=1e-12)


def test_forgetting_quality_on_constant_and_huge_margins():
    unlearned = np.column_stack([0 * Q, 0 * Q, 0 * Q + 1, 1e12 * (Q + 1), Q - 1e30])
    gold = np.column_stack([0 * Q, Q, 0 * Q, 1e12 * Q, Q])
    np.testing.assert_allclose(forgetting_quality(unlearned, gold).epsilons, [0, 50, 50, 2.3, 50], atol=0.01)
    with pytest.raises(InputError, match="one shape"):
        forgetting_quality(unlearned[:10], gold)


def test_klom_is_the_divergence_from_gold_between_numpy_histograms():
    rng = np.random.default_rng(1)
    unlearned, gold = rng.normal(1, 2, (50, 4)) * [1, 1, 80, 0], rng.normal(size=(40, 4)) * [1, 9, 80, 0]
    for row, divergence in enumerate(klom(unlearned, gold)):
        sides = gold[:, row].clip(-100, 100), unlearned[:, row].clip(-100, 100)
        bins = np.histogram_bin_edges(np.concatenate(sides), 20)
        p, q = (np.maximum(np.histogram(side, bins)[0] / len(side), 1e-5) for side in sides)
        assert divergence == pytest.approx(entropy(p, q))


def test_distances_give_intervals_only_with_enough_identities():
    rng = np.random.default_rng(2)
    identity = {"forget": np.arange(40) % 5, "retain": np.arange(300) // 2, "test": np.arange(300) % 4}
    unlearned, gold = ({part: rng.normal(size=(32, len(identity[part]))) for part in PARTS} for _ in range(2))
    unlearned["forget"] += identity["forget"]
    quality, forget, retain, test = distances(unlearned, gold, identity, 200, 0)
    assert quality.low < quality.value < quality.high
    assert quality.value == pytest.approx(forgetting_quality(unlearned["forget"], gold["forget"]).score)
    assert retain.low < retain.value < retain.high < forget.value
    assert retain.value == pytest.approx(np.percentile(klom(unlearned["retain"], gold["retain"]), 95))
    assert (test.metric, test.low, forget.high) == ("klom_test", None, None)


def test_tow_multiplies_the_three_agreements():
    gold = {"forget": 0.6, "retain": 0.9, "test": 0.7}
    assert tow({"forget": 0.8, "retain": 0.8, "test": 0.2}, gold) == pytest.approx(0.8 * 0.9 * 0.5)


def test_entanglement_of_a_worked_example():
    retain, forget = np.array([[-1.0, 0], [1, 0]] * 3), np.array([[4.0, 2], [4, -2]])
    # Spreads of 1 and 4, about means that lie 1 and 3 from the training mean (1, 0).
    assert entanglement(retain, forget) == pytest.approx((1 + 4) / ((1 + 9) / 2))
    assert entanglement(retain, retain) == math.inf
