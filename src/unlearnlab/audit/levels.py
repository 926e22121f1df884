"""An attack's scores at the two levels that are reported, and what is measured on them."""

from dataclasses import dataclass

import numpy as np

from unlearnlab.audit import roc
from unlearnlab.audit.arrays import Floats, Ints
from unlearnlab.audit.estimate import Estimate, Level
from unlearnlab.audit.evidence import Grouping
from unlearnlab.audit.findings import Curve
from unlearnlab.audit.intervals import Share
from unlearnlab.audit.ranks import wins

LOW_FPR = 0.01


@dataclass(frozen=True)
class Scores:
    attack: str
    level: Level
    values: Floats | Ints  # [2, pairs, rows or identities], the members' first
    grouping: Grouping

    def auc(self) -> Share:
        return self._share(roc.placements(self.values))

    def tpr(self) -> Estimate:
        tpr = self._share(roc.detections(self.values, LOW_FPR))
        return Estimate(self.attack, self.level, "tpr_at_1pct_fpr", tpr.value, *tpr.interval())

    def curve(self) -> Curve:
        fpr, tpr = roc.thinned_curve(self.values[0], self.values[1])
        return Curve(self.attack, self.level, tuple(fpr.tolist()), tuple(tpr.tolist()))

    def by_person(self) -> Floats:  # [identities]
        """Each identity's part in the AUC, by which two AUCs are paired: zero for one that does not move it."""
        influence = roc.placements(self.values).mean(axis=0)
        influence -= influence.mean()
        return self.grouping.sums(influence) if self.level == "row" else influence

    def own_aucs(self) -> Floats:  # [identities]
        """Each identity's own AUC: its members' scores against its non-members'."""
        pairs = self.values.shape[1]
        won = np.array([wins(own)[0].sum(dtype=np.float64) for own in np.moveaxis(self.values, 2, 0)])
        aucs: Floats = won / pairs**2
        return aucs

    def _share(self, influence: Floats) -> Share:
        if self.level == "row":
            return Share.of(self.grouping.sums(influence), self.grouping.sizes)
        return Share.of(influence, np.ones_like(self.grouping.sizes))


def both_levels(attack: str, by_row: Floats | Ints, grouping: Grouping) -> tuple[Scores, Scores]:
    """An identity's score is the mean over its rows."""
    means = grouping.means(by_row).astype(np.float32)
    return Scores(attack, "row", by_row, grouping), Scores(attack, "identity", means, grouping)
