"""The membership audit of one set of models: AUCs, their intervals, and the test against chance."""

from collections.abc import Iterator, Sequence

import numpy as np

from unlearnlab._seeds import stream
from unlearnlab.audit.arrays import Bools, Floats
from unlearnlab.audit.attack import MembershipAttack
from unlearnlab.audit.design import halves
from unlearnlab.audit.estimate import Estimate
from unlearnlab.audit.evidence import Evidence, Grouping, Scorer
from unlearnlab.audit.findings import Findings
from unlearnlab.audit.levels import Scores, both_levels
from unlearnlab.audit.settings import Audit

MIN_NON_MEMBERS = 1000  # scores, so that ten false alarms set the threshold


def examine(evidence: Evidence, attacks: Sequence[MembershipAttack], audit: Audit, seed: int) -> Findings:
    """Run `attacks` under the true labels, then refit them under `audit.permutations` redrawn designs."""
    grouping = Grouping.of(evidence.identity)
    by_kind = {attack.kind: attack for attack in sorted(attacks, key=lambda attack: attack.kind)}
    if not attacks or len(by_kind) < len(attacks):
        raise ValueError("examine takes at least one attack, and no kind twice")
    scorers = {kind: attack.scorer(evidence) for kind, attack in by_kind.items()}
    rng = stream(seed, "permutations")
    models, candidates = evidence.member.shape
    redrawn = [
        [scores.auc() for scores in _fit(scorers, halves(candidates, models // 2, rng), grouping)]
        for _ in range(audit.permutations)
    ]
    fitted = list(_fit(scorers, evidence.member[::2], grouping))
    observed = [scores.auc() for scores in fitted]
    aucs = [
        Estimate(scores.attack, scores.level, "auc", auc.value, *auc.calibrated(null))
        for scores, auc, null in zip(fitted, observed, zip(*redrawn, strict=True), strict=True)
    ]
    p_value, strongest = largest_statistic_test(
        np.array([[auc.value for auc in draw] for draw in [observed, *redrawn]]),
        two_sided=np.array([by_kind[scores.attack].two_sided for scores in fitted]),
    )
    tprs = [scores.tpr() for scores in fitted if scores.values[1].size >= MIN_NON_MEMBERS]
    curves = tuple(scores.curve() for scores in fitted)
    exposures = tuple(scores.exposure() for scores in fitted if scores.level == "identity")
    return Findings((*aucs, *tprs), curves, exposures, p_value, aucs[strongest])


def largest_statistic_test(statistics: Floats, two_sided: Bools) -> tuple[float, int]:
    """The p-value of row 0 of `statistics` [draws, statistics], and which of its statistics is largest.

    Row 0 is standardised and ranked together with the rest, which makes the test exact.
    """
    shifted = statistics - statistics[0]  # exactly zero for a statistic that never varies
    spread = shifted.std(axis=0)
    z = (shifted - shifted.mean(axis=0)) / np.where(spread > 0, spread, 1)
    z = np.where(two_sided, np.abs(z), z)
    largest = z.max(axis=1)
    return float(np.mean(largest >= largest[0] - 1e-9)), int(z[0].argmax())


def _fit(scorers: dict[str, Scorer], first_is_member: Bools, grouping: Grouping) -> Iterator[Scores]:
    """Fit every attack to the labels `first_is_member` [pairs, candidates]."""
    by_row = np.repeat(first_is_member, grouping.sizes, axis=1)
    for attack, scorer in scorers.items():
        yield from both_levels(attack, scorer(by_row), grouping)
