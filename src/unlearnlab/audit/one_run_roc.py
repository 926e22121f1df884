"""What is measured on one ranking of a one-run audit, where members and non-members differ in number."""

from dataclasses import dataclass

import numpy as np

from unlearnlab.audit import roc
from unlearnlab.audit.arrays import Bools, Floats
from unlearnlab.audit.estimate import Estimate
from unlearnlab.audit.findings import Auc, Curve
from unlearnlab.audit.intervals import Share, Z
from unlearnlab.audit.levels import LOW_FPR


@dataclass(frozen=True)
class CoinScores:
    """The intervals are over people, each with all their models' scores, and hold the models fixed."""

    attack: str
    values: Floats  # [models, candidates]
    member: Bools  # [models, candidates]

    @property
    def members(self) -> Floats:
        return self.values[self.member]

    @property
    def others(self) -> Floats:
        return self.values[~self.member]

    @property
    def has_both_sides(self) -> bool:
        return bool(self.member.any() and not self.member.all())

    def auc(self, p_value: float, luck: float) -> Auc:
        """The ranking was the best of several, and by chance the best lies up to `luck` standard errors from ½.

        So the interval reaches that far towards ½. Its other end needs no allowance for the choice.
        """
        if not self.has_both_sides:
            unknown = Estimate(self.attack, "identity", "auc", 0.5, 0.0, 1.0)
            return Auc(unknown, p_value, (0.0,) * self.member.shape[1])
        won = _beaten(self.members, self.others)
        lost = _beaten(self.others, self.members)
        by_person = self._influence(won, lost)
        auc = self._share(float(won.mean()), by_person)
        low, high = auc.interval()
        wide_low, wide_high = auc.interval(max(luck / Z, 1) ** 2)
        ends = (wide_low, high) if auc.value >= 0.5 else (low, wide_high)
        estimate = Estimate(self.attack, "identity", "auc", auc.value, *ends)
        return Auc(estimate, p_value, tuple(by_person.round(5).tolist()))

    def tpr(self) -> Estimate:
        hits, costs = roc.hits_and_costs(self.members, self.others, LOW_FPR)
        tpr = self._share(float(hits.mean()), self._influence(hits, costs))
        return Estimate(self.attack, "identity", "tpr_at_1pct_fpr", tpr.value, *tpr.interval())

    def curve(self) -> Curve:
        fpr, tpr = roc.thinned_curve(self.members, self.others)
        return Curve(self.attack, "identity", tuple(fpr.tolist()), tuple(tpr.tolist()))

    def _influence(self, gains: Floats, costs: Floats) -> Floats:  # [candidates]
        """Each person's part in the members' mean of `gains` less the others' mean of `costs` (DeLong et al. 1988)."""
        parts = np.empty(self.member.shape)
        parts[self.member] = (gains - gains.mean()) / len(gains)
        parts[~self.member] = (costs.mean() - costs) / len(costs)
        influence: Floats = parts.sum(axis=0) * self.member.shape[1]
        return influence

    @staticmethod
    def _share(value: float, influence: Floats) -> Share:
        return Share.of((value + influence)[None], np.ones(len(influence), np.int64))


def _beaten(scores: Floats, rivals: Floats) -> Floats:
    """The share of `rivals` that each score beats. Ties count half."""
    ordered = np.sort(rivals)
    shares: Floats = (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / (2 * len(rivals))
    return shares
