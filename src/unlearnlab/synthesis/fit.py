"""Fit one Gaussian per class to a KL or accuracy target (Gianusso 2025, section 3.2), or refuse it."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from threadpoolctl import threadpool_limits

from unlearnlab._errors import InputError
from unlearnlab._seeds import stream
from unlearnlab.synthesis.constraints import Constraints
from unlearnlab.synthesis.describe import TOLERANCE, describe, kl_reached, relative_misses, worst_pair
from unlearnlab.synthesis.objective import Objective
from unlearnlab.synthesis.search import descend, reach_accuracy
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.synthesis.truth import Floats, Truth

STARTS = 6
ACCURACY_STARTS = 2


@dataclass(frozen=True)
class _Attempt:
    point: Floats
    loss: float
    kl: Floats


def fit(spec: SyntheticData, seed: int) -> Truth:
    """The Gaussians for `spec`. Raises InputError if the target is missed and constraints are not why."""
    spec = SyntheticData.model_validate(spec.fit_settings())  # so that nothing outside the key can matter
    with threadpool_limits(1):  # the last bits of a sum depend on how it is split, and a descent grows them
        objective = Objective(spec)
        if spec.bayes_accuracy is not None:
            return describe(spec, objective, _fit_accuracy(spec, objective, seed), None, seed)
        target = np.array(spec.kl) * (1 - np.eye(spec.classes))
        return describe(spec, objective, _fit_kl(spec, objective, target, seed), target, seed)


def _fit_kl(spec: SyntheticData, objective: Objective, target: Floats, seed: int) -> Floats:
    best = _best_attempt(objective, target, seed)
    if relative_misses(best.kl, target).max() <= TOLERANCE:
        return best.point
    if not spec.constraints.entries(spec.classes):
        raise InputError(
            f"the kl target was not reached from {STARTS} starts: at best, {worst_pair(best.kl, target)}. "
            f"{_advice(spec, target)}"
        )
    unconstrained = spec.model_copy(update={"constraints": Constraints()})
    _fit_kl(unconstrained, Objective(unconstrained), target, seed)  # raises unless the constraints are why
    if not np.isfinite(best.kl).all():
        raise InputError("the constraints ask for a singular covariance; loosen them or lower their weight")
    return best.point


def _best_attempt(objective: Objective, target: Floats, seed: int) -> _Attempt:
    """The first start that meets the target and the constraints, or else the one with the least loss."""
    attempts = []
    for index in range(STARTS):
        point, loss = descend(objective, objective.start(stream(seed, "fit", index)), target)
        attempt = _Attempt(point, loss, kl_reached(*objective.gaussians(point)))
        if loss < TOLERANCE**2 * min(1, objective.weight) and (relative_misses(attempt.kl, target).max() <= TOLERANCE):
            return attempt
        attempts.append(attempt)
    return min(attempts, key=lambda attempt: (not np.isfinite(attempt.kl).all(), attempt.loss))


def _advice(spec: SyntheticData, target: Floats) -> str:
    for p, q in np.argwhere(target < target.T):
        if target[p, q] < (least := _least_reverse_kl(target[q, p])):
            return (
                f"With KL({q}‖{p}) at {target[q, p]:g}, Gaussians of any dimension have KL({p}‖{q}) of at "
                f"least {least:.4g}, not {target[p, q]:g}. Bring these two entries closer."
            )
    remedies = ["entries of kl that are closer to each other"] if len(np.unique(target)) > 2 else []
    remedies.append(f"more attributes (now {len(spec.latent_names)} latent columns)")
    if spec.classes > 2:
        remedies.append(f"fewer classes (now {spec.classes})")
    if spec.covariance == "shared":
        remedies.append("covariance: free")
    if any(column.favored for column in spec.columns):
        remedies.append("no favored values, which pin their means")
    return f"Try {', or '.join(remedies)}."


def _least_reverse_kl(kl: float) -> float:
    """The least KL(p‖q) given KL(q‖p): that of two Gaussians which differ only in one variance."""
    ratio = brentq(lambda ratio: (ratio - 1 - np.log(ratio)) / 2 - kl, 1, 4 * kl + 4)
    return float(1 / ratio - 1 + np.log(ratio)) / 2


def _fit_accuracy(spec: SyntheticData, objective: Objective, seed: int) -> Floats:
    assert spec.bayes_accuracy is not None
    wanted = spec.bayes_accuracy
    priors = np.array(spec.class_priors())
    seen = []
    for index in range(ACCURACY_STARTS):
        start = objective.start(stream(seed, "fit", index))
        point, accuracy = reach_accuracy(objective, start, priors, wanted, seed)
        if point is not None:
            return point
        seen.append(accuracy)
    nearest = min(seen, key=lambda accuracy: abs(accuracy - wanted))
    remedy = "looser constraints" if spec.constraints.entries(spec.classes) else "covariance: shared"
    raise InputError(
        f"bayes_accuracy {wanted:g} was not reached; the nearest was {nearest:.4f}. "
        f"Try a target nearer to that, more attributes, fewer classes, or {remedy}."
    )
