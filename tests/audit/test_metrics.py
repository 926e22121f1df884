from dataclasses import astuple

import numpy as np
import pytest
import torch
from scipy import stats

from unlearnlab.audit import metrics
from unlearnlab.audit.closeness import energy_distance, gap_to_mean
from unlearnlab.audit.evaluated import Evaluated, Predictions, Relearnt
from unlearnlab.audit.fairness import gaps, usual_positive
from unlearnlab.audit.relearning import Relearning
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.rows import Examples, Rows
from unlearnlab.models.settings import Mlp


def judged(labels, predicted, groups, positive):
    rows = Predictions(np.eye(3)[predicted], labels, groups, labels == predicted, {"g": groups})
    model = Evaluated({}, lambda _: rows, positive=positive)
    return [
        each(model)["g"] for each in (metrics.statistical_parity, metrics.equal_opportunity, metrics.equalised_odds)
    ]


@pytest.mark.parametrize(
    ("classes", "positive", "expected"),
    [  # Fairlearn 0.15.0's demographic_parity_difference, equal_opportunity_difference and equalized_odds_difference
        (2, 0, [0.1375, 0.1138211382, 0.1767881242]),
        (2, 1, [0.1375, 0.1767881242, 0.1767881242]),
        (3, 0, [0.075, 0.1481481481, 0.1481481481]),  # each class against the rest
        (3, 1, [0.1625, 0.122962963, 0.156432247]),
        (3, None, [0.1875, 0.206043956, 0.206043956]),  # the largest, which are those of class 2
    ],
)
def test_the_fairness_gaps_are_fairlearns(classes, positive, expected):
    i = np.arange(240)
    groups = i % 3
    labels = (i * i // 7 + i // 11) % classes
    wrong = (i * 5 + groups * i // 9) % (4 + groups) == 0
    predicted = np.where(wrong, (labels + 1 + i // 13 % (classes - 1)) % classes, labels)
    predicted[(groups == 2) & (i % 5 == 0)] = 1
    assert judged(labels, predicted, groups, positive) == pytest.approx(expected)


def test_a_group_without_a_rate_is_left_out_and_one_group_shows_no_parity():
    labels = np.array([1, 1, 0, 0, 1, 0])
    assert astuple(gaps(labels, labels, np.array([0, 0, 1, 1, 2, 2]), 1)) == (1, 0, 0)
    one_has_positives = judged(labels, labels, np.array([0, 0, 0, 1, 0, 1]), 1)
    assert one_has_positives == pytest.approx([0.75, np.nan, np.nan], nan_ok=True)
    assert np.isnan(judged(labels, labels, np.zeros(6), 1)).all()


@pytest.mark.parametrize("classes", [["0", "1"], [">50K", "<=50K"], ["no", "Yes"], ["2", "10"], ["true", "false"]])
def test_the_positive_class_of_two(classes):
    assert classes[usual_positive(classes)] in ("1", ">50K", "Yes", "10", "true")
    assert usual_positive([*classes, "other"]) is None


def confident(accuracy, **confidences):
    def read(part):
        own = np.array(confidences[part])
        return Predictions(np.log(np.c_[own, 1 - own]), np.zeros(len(own), int), own, own)

    return Evaluated(dict(zip(("forget", "retain", "test"), accuracy, strict=True)), read)


def test_mia_efficacy_the_average_gap_and_aus_by_hand():
    # With all 400 retained rows against 40 test rows, the attack would call the rows at 0.4 seen.
    parts = {"retain": [0.99] * 340 + [0.4] * 60, "test": [0.4] * 40}
    model = confident([0.9, 0.98, 0.7], forget=[0.99] * 3 + [0.4], **parts)
    gold = confident([0.6, 1.0, 0.75], forget=[0.4] * 4, **parts)
    assert (metrics.mia_efficacy(model), metrics.mia_efficacy(gold)) == (0.25, 1)
    assert metrics.average_gap(model, gold) == pytest.approx((0.3 + 0.02 + 0.05 + 0.75) / 4)
    full = Evaluated({"test": 0.8})
    assert metrics.aus(model, full) == pytest.approx(0.9 / 1.2)
    assert metrics.aus(Evaluated({**model.accuracy, "forgotten_test": 0.5}), full) == pytest.approx(0.9 / 1.5)


@pytest.mark.parametrize(("steps", "golds", "expected"), [(5, 20, 0.25), (0, 20, 0), (0, 0, 1), (7, 0, 7)])
def test_ain(steps, golds, expected):
    assert metrics.ain(*(Evaluated({}, relearnt=Relearnt(each, False)) for each in (steps, golds))) == expected


def test_relearning_counts_the_steps_of_a_plain_loop_and_censors_the_rest(blobs):
    data = blobs(60)
    training = Mlp(hidden=[8], batch_size=64)  # one batch holds all rows, so their order does not count
    models = Ensemble.fresh(training.network(5, 3), [0, 1, 2, 3])
    retain, forget = (Rows.of(Examples([data]), [rows] * 4) for rows in np.split(np.arange(60), [40]))
    full_accuracy = np.array([0.6, 0.7, 0.0, 2.0])
    x, y = torch.from_numpy(data.numeric), torch.from_numpy(data.label)

    def plain(model, first):
        module = models.module(model)
        optimizer = torch.optim.Adam(module.parameters(), 0.01)
        for step in range(61):
            if (module(x[40:]).argmax(1) == y[40:]).double().mean() >= 0.95 * full_accuracy[model]:
                return Relearnt(step, False)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(module(x[first:]), y[first:]).backward()
            optimizer.step()
        return Relearnt(60, True)

    def counted(**settings):
        return Relearning(steps=60, lr=0.01, **settings).counted(
            models, retain, forget, forget, full_accuracy, training
        )

    found = counted()
    assert found == [plain(model, 0) for model in range(4)]
    assert 0 < found[0].steps < 60 and found[2:] == [Relearnt(0, False), Relearnt(60, True)]
    assert found != counted(rows="forget") == [plain(model, 40) for model in range(4)]
    assert [each.steps % 20 for each in counted(every=20)] == [0] * 4


def test_every_metric_is_described_under_each_of_its_names():
    assert all(each.description.definition and each.description.ideal for each in metrics.METRICS.values())
    assert metrics.describe("accuracy_group:a:b=c").title == "Group accuracy (a:b=c)"
    assert metrics.describe("cost") is None


def test_the_energy_distance_is_scipys_without_its_bias():
    rng = np.random.default_rng(0)
    ours, gold = rng.uniform(size=(2, 6)), rng.uniform(size=(4, 6)) ** 2  # [models, rows]: one class's probability

    def outputs(models):
        return [[np.c_[each, 1 - each]] for each in models]

    def expected(x, y):
        """SciPy also counts each model's gap to itself, which is 0."""
        own = sum(np.abs(each[:, None] - each).mean() / (len(each) - 1) for each in (x, y))
        return (stats.energy_distance(x, y) ** 2 - own) / 2

    found = energy_distance(outputs(ours), outputs(gold))
    assert found == pytest.approx(np.mean([expected(x, y) for x, y in zip(ours.T, gold.T, strict=True)]))


def test_only_the_energy_distance_prefers_golds_own_noise_to_a_steady_bias():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=4000)
    gold, exact = ([[truth + rng.normal(size=4000)] for _ in range(count)] for count in (4, 2))
    biased = [[truth + 0.3]] * 2
    assert gap_to_mean(biased, gold) < gap_to_mean(exact, gold)
    assert abs(energy_distance(exact, gold)) < 0.01 < 0.1 < energy_distance(biased, gold)
