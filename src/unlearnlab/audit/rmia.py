"""The offline relative membership attack (Zarifzadeh et al. 2024)."""

from typing import ClassVar, Literal

import numpy as np
import scipy
from pydantic import Field

from unlearnlab.audit.arrays import Bools, Floats, Ints
from unlearnlab.audit.attack import MembershipAttack
from unlearnlab.audit.evidence import Evidence, Scorer, by_pair, members_first
from unlearnlab.audit.ranks import count_below


class Rmia(MembershipAttack):
    """How much better a model fits a row than other models do, set against the same ratio on unseen rows.

    This is the relative membership attack, in its offline form.
    """

    citation: ClassVar[str] = "Zarifzadeh et al. 2024"
    two_sided: ClassVar[bool] = True

    kind: Literal["rmia"] = "rmia"
    a: float = Field(
        default=0.3,
        ge=0,
        lt=1,
        description="The assumed slope of a row's probability under a model that trained on it, against that under "
        "one that did not.",
    )
    gamma: float = Field(
        default=1.0,
        ge=1,
        le=100,
        description="The factor by which a row's ratio must exceed an unseen row's to count as beating it.",
    )

    def scorer(self, evidence: Evidence) -> Scorer:
        if evidence.population is None or not evidence.population.size:
            raise ValueError("rmia needs the models' margins on population rows")
        return rmia(self, evidence.by_identity(evidence.margins), evidence.population)


def rmia(settings: Rmia, margins: Floats, population: Floats) -> Scorer:
    """Score each row x by the number of `population` rows z with r(x) / r(z) > γ, where r = p / Pr.

    The number ranks rows as the paper's share does. It works on log p and on 1 − p, which keep their
    precision where p itself rounds to 0 or 1.
    """
    x = by_pair(margins.astype(np.float64))
    z = by_pair(population.astype(np.float64))
    log_p = scipy.special.log_expit(x)  # [2, pairs, rows]
    miss = scipy.special.expit(-x)
    log_r_z = scipy.special.log_expit(z) - _log_prior(scipy.special.expit(-z).mean(axis=0), settings.a)
    bars = (log_r_z + np.log(settings.gamma)).astype(np.float32).reshape(population.shape)
    bars.sort()

    def score(first_is_member: Bools) -> Ints:
        log_r = log_p - _log_prior(members_first(miss, first_is_member)[1], settings.a)
        beaten = count_below(log_r.reshape(len(bars), -1), bars)
        return members_first(beaten.reshape(log_r.shape), first_is_member)

    return score


def _log_prior(miss: Floats, a: float) -> Floats:
    """log Pr = log ½[(1 + a)·p + (1 − a)], with 1 − p the mean of `miss` [pairs, rows] over other pairs."""
    others = (miss.sum(axis=0) - miss) / (len(miss) - 1)
    log_prior: Floats = np.log1p(-(1 + a) / 2 * others)
    return log_prior
