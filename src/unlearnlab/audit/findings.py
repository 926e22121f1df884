"""What a membership audit returns: plain numbers, which `dataclasses.asdict` makes ready to store."""

from dataclasses import dataclass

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
class Exposure:
    """Each candidate's own AUC, over the models. These are noisy: read them beside Gold's."""

    attack: str
    auc: tuple[float, ...]


@dataclass(frozen=True)
class Findings:
    estimates: tuple[Estimate, ...]
    curves: tuple[Curve, ...]
    exposures: tuple[Exposure, ...]
    p_value: float  # of "no attack beats chance at either level"
    strongest: Estimate  # the AUC that stands furthest from its own null distribution

    @property
    def detected(self) -> bool:
        return self.p_value <= ALPHA
