import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from unlearnlab.audit.evidence import Evidence, Grouping
from unlearnlab.audit.levels import both_levels
from unlearnlab.audit.lira import Lira, lira
from unlearnlab.audit.membership import LargestStatistic, Statistic, examine
from unlearnlab.audit.rmia import Rmia
from unlearnlab.audit.settings import Audit

BOTH = [Lira(), Rmia()]
QUICK = Audit(permutations=39)

pytestmark = pytest.mark.filterwarnings("error")


def aucs(findings):
    return {(e.attack, e.level): e for e in findings.estimates if e.metric == "auc"}


def test_null_audits_reject_and_miss_one_half_about_one_time_in_twenty(simulate):
    shapes = [(8, (5,) * 4), (16, (4,) * 10), (8, (1,) * 26 + (3, 4, 9, 30))]
    found = [examine(simulate(seed, *shapes[seed % 3]), BOTH, QUICK, seed) for seed in range(150)]
    assert 2 <= sum(findings.detected for findings in found) <= 14
    estimates = [auc for findings in found for auc in aucs(findings).values()]
    assert 0.92 <= np.mean([auc.low <= 0.5 <= auc.high for auc in estimates]) <= 0.98
    assert np.mean([auc.value for auc in estimates]) == pytest.approx(0.5, abs=0.015)


def test_intervals_cover_the_true_auc_of_a_leak(simulate):
    found = [aucs(examine(simulate(seed, signal=1.5), [Lira()], QUICK, seed)) for seed in range(100)]
    for level in ("row", "identity"):
        estimates = [auc["lira", level] for auc in found]
        truth = np.mean([auc.value for auc in estimates])
        assert truth > 0.7
        assert np.mean([auc.low <= truth <= auc.high for auc in estimates]) >= 0.89
        needed = 2 * 1.96 * np.std([auc.value for auc in estimates])
        assert np.mean([auc.high - auc.low for auc in estimates]) < 1.6 * needed


def test_aucs_and_exposures_equal_scikit_learn_on_unequal_shuffled_identities(simulate):
    evidence = simulate(0, sizes=(1, 9, 2, 30), signal=1)
    by_row = lira(Lira(), evidence.margins)(evidence.member[::2, evidence.identity])
    by_identity = np.stack([by_row[..., evidence.identity == i].mean(axis=2) for i in range(4)], axis=2)

    def auc(scores):
        return pytest.approx(roc_auc_score(np.arange(scores.size) < scores.size / 2, scores.ravel()))

    findings = examine(evidence, [Lira()], QUICK, 0)
    assert [e.value for e in aucs(findings).values()] == [auc(by_row), auc(by_identity)]
    assert list(findings.exposures[0].auc) == [auc(by_identity[..., i]) for i in range(4)]


def test_copying_rows_does_not_narrow_an_interval():
    scores = np.random.default_rng(0).normal(size=(2, 8, 10))
    once = both_levels("lira", scores, Grouping.of(np.arange(10)))[0]
    often = both_levels("lira", scores.repeat(50, axis=2), Grouping.of(np.arange(10).repeat(50)))[0]
    assert often.auc().interval() == pytest.approx(once.auc().interval())


@pytest.mark.parametrize("scale", [1e-6, 1e3, 1e30])
def test_rescaling_leaves_lira_unchanged_and_still_leaks(simulate, scale):
    evidence = simulate(1, signal=3)
    scaled = replace(evidence, margins=evidence.margins * scale, population=evidence.population * scale)
    plain, rescaled = (examine(e, BOTH, QUICK, 0) for e in (evidence, scaled))
    assert rescaled.detected
    assert aucs(rescaled)["lira", "row"].value == pytest.approx(aucs(plain)["lira", "row"].value, abs=1e-5)


@pytest.mark.parametrize("attack", BOTH, ids=["lira", "rmia"])
@pytest.mark.parametrize("signal", [-3, -1e7])
def test_each_attack_catches_over_forgetting(simulate, attack, signal):
    findings = examine(simulate(2, signal=signal), [attack], QUICK, 0)
    assert findings.detected
    auc = aucs(findings)[attack.kind, "identity"]
    assert auc.low > 0.6 if attack.kind == "lira" else auc.high < 0.4


def test_one_exploded_model_does_not_hide_a_leak(simulate):
    evidence = simulate(3, models=32, signal=4)
    evidence.margins[5] *= 1e8
    assert aucs(examine(evidence, [Lira()], QUICK, 0))["lira", "identity"].value > 0.9


def test_rmia_ranks_probabilities_that_round_to_one(simulate):
    evidence = simulate(4, signal=4)
    saturated = replace(evidence, margins=evidence.margins + 45, population=evidence.population + 45)
    assert aucs(examine(saturated, [Rmia()], QUICK, 0))["rmia", "identity"].value > 0.75


@pytest.mark.parametrize("variance", ["per_row", "pooled"])
def test_identical_models_are_exactly_at_chance(simulate, variance):
    evidence = simulate(5)
    same = replace(evidence, margins=evidence.margins[[0] * 16], population=evidence.population[[0] * 16])
    findings = examine(same, [Lira(variance=variance), Rmia()], QUICK, 0)
    assert findings.p_value == 1
    assert all(auc.low < auc.value == 0.5 < auc.high for auc in aucs(findings).values())


def test_perfect_separation_keeps_an_interval(simulate):
    evidence = simulate(6)
    exact = replace(evidence, margins=evidence.member[:, evidence.identity].astype(np.float32))
    auc = aucs(examine(exact, [Lira()], QUICK, 0))["lira", "identity"]
    assert 0.8 < auc.low < 0.99
    assert auc.value == auc.high == 1


def test_tpr_needs_enough_non_members_and_findings_are_plain_data(simulate):
    findings = examine(simulate(7, sizes=(20,) * 10), BOTH, QUICK, 0)
    reported = {(e.attack, e.level) for e in findings.estimates if e.metric == "tpr_at_1pct_fpr"}
    assert reported == {("lira", "row"), ("rmia", "row")}
    json.dumps(asdict(findings), allow_nan=False)


def test_only_two_sided_statistics_count_a_low_value():
    statistics = np.random.default_rng(0).normal(size=(100, 2)) * [1000, 1]
    statistics[0] = [0, -10]

    def p_value(two_sided):
        other, low = Statistic(statistics[:, 0]), Statistic(statistics[:, 1], two_sided)
        return LargestStatistic([other, low]).p_values(low, low.draws[:1])[0]

    assert p_value(two_sided=True) == 0.01
    assert p_value(two_sided=False) == 1


def test_exactly_one_design_in_twenty_is_rejected_however_the_statistics_are_spread():
    rng = np.random.default_rng(0)
    draws = np.stack([rng.normal(size=40), rng.lognormal(0, 3, 40), rng.standard_cauchy(40), np.ones(40)])
    rejected = 0
    for true in range(40):
        statistics = [Statistic(np.roll(each, -true), two_sided=number == 2) for number, each in enumerate(draws)]
        test = LargestStatistic(statistics)
        rejected += min(test.p_values(each, each.draws[:1])[0] for each in statistics) <= 0.05
    assert rejected == 2


def test_a_statistic_that_is_not_a_number_stops_the_test():
    with pytest.raises(ValueError, match="statistics"):
        LargestStatistic([Statistic(np.arange(40.0)), Statistic(np.full(40, np.nan))])


def test_evidence_that_breaks_the_design_is_refused(simulate):
    good = simulate(8)
    with pytest.raises(ValueError, match="complementary"):
        replace(good, member=np.roll(good.member, 1, axis=0))
    with pytest.raises(ValueError, match="at least one row"):
        replace(good, identity=good.identity // 2)
    with pytest.raises(ValueError, match="diverged"):
        replace(good, margins=good.margins + np.inf)
    with pytest.raises(ValueError, match="at least 8"):
        Evidence(good.member[:4], good.identity, good.margins[:4])
    with pytest.raises(ValueError, match="population"):
        examine(replace(good, population=None), BOTH, QUICK, 0)
