"""The two answers of an audit: whether a method leaks, and whether it kept its accuracy."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from unlearnlab.audit.arrays import Floats, Ints
from unlearnlab.audit.catalog import two_sided
from unlearnlab.audit.estimate import Estimate
from unlearnlab.audit.findings import Findings
from unlearnlab.audit.intervals import Share, Z, mean_and_reach
from unlearnlab.audit.settings import MAX_MODELS, Audit

FEW_CANDIDATES = 30


@dataclass(frozen=True)
class Verdict:
    verdict: Literal["leaks", "inconclusive", "no_leak_found"]
    reason: str


@dataclass(frozen=True)
class Utility:
    utility: Literal["kept", "damaged", "unclear"]
    accuracy: Estimate
    difference: Estimate  # the method's accuracy less Gold's


def verdict(method: Findings, full: Findings, candidates: int, models: int) -> Verdict:
    """Judge a method's findings. Finding nothing counts only if the same attacks detect Full."""
    scope = ""
    if candidates < FEW_CANDIDATES:
        scope = f" With only {candidates} candidates, this speaks for those people alone."
    if method.detected:
        return Verdict("leaks", _leak(method) + scope)
    if not full.detected:
        return Verdict("inconclusive", _no_power(full, candidates, models) + scope)
    return Verdict("no_leak_found", _no_leak(method, full) + scope)


def _leak(method: Findings) -> str:
    auc = method.strongest
    reason = (
        f"{auc.attack} tells forgotten people from unseen ones: {auc.level} AUC {auc.value:.3f}, "
        f"where chance is 0.5 (p = {method.p_value:.2g})."
    )
    if two_sided(auc.attack) and auc.value < 0.5:
        reason += " The model does worse on them than on strangers, and that over-forgetting gives them away."
    return reason


def _no_power(full: Findings, candidates: int, models: int) -> str:
    more_models = f"raise audit.models from {models} to {min(4 * models, MAX_MODELS)}, "
    return (
        f"No attack beat chance, but none detected Full either (p = {full.p_value:.2g}), so a leak could "
        f"have been missed. To give the audit more to find, {more_models if models < MAX_MODELS else ''}"
        f"raise split.forget for more than {candidates} candidates, or raise model.epochs."
    )


def _no_leak(method: Findings, full: Findings) -> str:
    bound, attack, level = max(
        (_upper_bound(auc), auc.attack, auc.level) for auc in method.estimates if auc.metric == "auc"
    )
    return (
        f"These attacks found no leak (p = {method.p_value:.2g}), and did detect Full. The highest AUC "
        f"that the 95% intervals allow is {math.ceil(bound * 1000) / 1000:.3f} ({attack}, {level} level)."
    )


def _upper_bound(auc: Estimate) -> float:
    """If an attacker may turn the attack round, its AUC of 0.4 is worth 0.6."""
    assert auc.low is not None and auc.high is not None
    return max(auc.high, 1 - auc.low) if two_sided(auc.attack) else auc.high


def utility(correct: Ints, gold_correct: Ints, rows: Ints, audit: Audit) -> Utility:
    """Compare two sets of models by their correct test rows [models, identities], out of `rows` [identities].

    Only a loss of accuracy is damage: a method that beats Gold has kept its utility.
    """
    if correct.shape != gold_correct.shape or correct.shape[1:] != rows.shape or len(correct) % 2:
        raise ValueError("utility takes two [models, identities] arrays from paired models, and [identities]")
    if (rows < 1).any() or any(((counts < 0) | (counts > rows)).any() for counts in (correct, gold_correct)):
        raise ValueError("every identity needs a row, and from 0 to all of its rows correct")
    ours = _mean_by_pair(correct)
    gold = _mean_by_pair(gold_correct)
    if len(rows) < 2:  # one person shows nothing of how people differ
        accuracy = float(ours.mean() / rows[0])
        gap = float((ours - gold).mean() / rows[0])
        return Utility("unclear", _estimate("accuracy", accuracy), _estimate("accuracy_difference", gap))
    share = Share.of(ours, rows)
    gap, reach = mean_and_reach(ours - gold, rows)
    reach = max(reach, Z**2 / (float(rows.sum()) + Z**2))  # what full agreement on so few rows leaves open
    low, high = max(gap - reach, -1.0), min(gap + reach, 1.0)
    return Utility(
        "kept" if low >= -audit.tolerance else "damaged" if high < -audit.tolerance else "unclear",
        _estimate("accuracy", share.value, *share.interval()),
        _estimate("accuracy_difference", gap, low, high),
    )


def _mean_by_pair(counts: Ints) -> Floats:
    means: Floats = counts.reshape(-1, 2, counts.shape[1]).mean(axis=1, dtype=np.float64)
    return means


def _estimate(metric: str, value: float, low: float | None = None, high: float | None = None) -> Estimate:
    return Estimate("utility", "row", metric, value, low, high)
