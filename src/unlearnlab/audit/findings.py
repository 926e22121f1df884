"""What a membership audit returns: plain numbers, which `dataclasses.asdict` makes ready to store.

Every p-value here allows for all the statistics of the audit's one test.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

from unlearnlab.audit.estimate import Estimate, Level

ALPHA = 0.05


@dataclass(frozen=True)
class Curve:
    """Some points of a ROC curve, spaced for log axes. Rates of zero are among them."""

    attack: str
    level: Level
    fpr: tuple[float, ...]
    tpr: tuple[float, ...]


@dataclass(frozen=True)
class Auc:
    estimate: Estimate
    p_value: float
    by_person: tuple[float, ...]  # each candidate's part in it


@dataclass(frozen=True)
class Exposure:
    """What one attack finds of each candidate. A one-run audit finds nothing: its AUCs are NaN, and its p-values 1."""

    attack: str
    auc: tuple[float, ...]  # their own, over the models. These are noisy: read them beside Gold's.
    p_values: tuple[float, ...]  # of their own statistic, as in `most_exposed.py`


@dataclass(frozen=True)
class Unanswered:
    """An attack that some or all of the models gave no answers to."""

    attack: str
    why: str
    by_nature: bool  # whether it cannot apply to such a model; if not, a model may have dodged it

    @property
    def sentence(self) -> str:
        return f"{self.attack} {'could not apply' if self.by_nature else 'was not answered'}: {self.why.rstrip('.')}."


@dataclass(frozen=True)
class Findings:
    aucs: tuple[Auc, ...]
    rates: tuple[Estimate, ...]  # of true positives, at a low rate of false ones; and a one-run audit's bound on ε
    curves: tuple[Curve, ...]
    exposures: tuple[Exposure, ...]
    finds_one_person: bool  # whether the models are enough to find one fully exposed person among the candidates
    unanswered: tuple[Unanswered, ...] = ()

    @property
    def estimates(self) -> tuple[Estimate, ...]:
        return (*(auc.estimate for auc in self.aucs), *self.rates)

    @property
    def p_values(self) -> dict[str, float]:
        """For each attack that ran, the least among its statistics."""
        return {
            each.attack: min(*each.p_values, *(auc.p_value for auc in self.aucs if auc.estimate.attack == each.attack))
            for each in self.exposures
        }

    @property
    def p_value(self) -> float:
        """Of "no attack beats chance, on people at large or on any one of them"."""
        return min(self.p_values.values(), default=1.0)

    @property
    def detected(self) -> bool:
        return self.p_value <= ALPHA

    def of(self, attacks: Collection[str]) -> "Findings":
        """Those that a verdict reads, of these attacks alone."""
        return replace(
            self,
            aucs=tuple(auc for auc in self.aucs if auc.estimate.attack in attacks),
            exposures=tuple(each for each in self.exposures if each.attack in attacks),
            unanswered=tuple(each for each in self.unanswered if each.attack in attacks),
        )
