"""Descend to a KL target, or look for the KL that gives a Bayes accuracy."""

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.special import ndtri

from unlearnlab._seeds import stream
from unlearnlab.synthesis.mixture import bayes_accuracy
from unlearnlab.synthesis.objective import Objective
from unlearnlab.synthesis.settings import MAX_KL, MIN_KL
from unlearnlab.synthesis.truth import Floats

MAX_ITERATIONS = 20_000
STALL_ITERATIONS = 100
STALL_FACTOR = 0.98  # a descent is over once that many iterations leave this much of the loss
ACCURACY_STEPS = 30


def descend(objective: Objective, start: Floats, target: Floats) -> tuple[Floats, float]:
    """Run L-BFGS until every miss is under about 1e-8, or progress stops. Returns the point and its loss."""
    enough = 1e-16 * min(1, objective.weight) / target.size
    losses: list[float] = []

    def stop_early(intermediate_result: OptimizeResult) -> None:
        losses.append(intermediate_result.fun)
        stalled = len(losses) > STALL_ITERATIONS and losses[-1] > STALL_FACTOR * losses[-STALL_ITERATIONS]
        if stalled or losses[-1] < enough:
            raise StopIteration

    options = {"ftol": 0, "gtol": 0, "maxiter": MAX_ITERATIONS, "maxfun": 2 * MAX_ITERATIONS, "maxls": 50}
    result = minimize(objective, start, (target,), "L-BFGS-B", jac=True, callback=stop_early, options=options)
    return result.x, objective(result.x, target)[0]


def reach_accuracy(
    objective: Objective, start: Floats, priors: Floats, wanted: float, seed: int
) -> tuple[Floats | None, float]:
    """Move one KL for all pairs, by secant steps, until the Bayes accuracy is `wanted`.

    Each descent continues from the last and is scored on the same draws, so the accuracy moves smoothly.
    Returns the point, or None if there is none, and the nearest accuracy seen.
    """
    chance = float(priors.max())
    tolerance = 1e-3 * min(1 - wanted, wanted - chance)
    point = start
    log_kl = 0.0
    slope = 0.5
    nearest = chance
    step = last_miss = 0.0
    for _ in range(ACCURACY_STEPS):
        point, _loss = descend(objective, point, np.exp(log_kl) * (1 - np.eye(objective.classes)))
        try:
            accuracy, _error = bayes_accuracy(*objective.gaussians(point), priors, stream(seed, "fit", "aim"))
        except np.linalg.LinAlgError:
            break
        if abs(accuracy - wanted) <= tolerance:
            return point, accuracy
        nearest = min(nearest, accuracy, key=lambda value: abs(value - wanted))
        miss = _log_separation(accuracy, chance) - _log_separation(wanted, chance)
        if step:
            slope = float(np.clip((miss - last_miss) / step, 0.02, 50))
        step = np.clip(log_kl - np.clip(miss / slope, -1.5, 1.5), np.log(MIN_KL), np.log(MAX_KL)) - log_kl
        if not step:
            break
        log_kl = log_kl + step
        last_miss = miss
    return None, nearest


def _log_separation(accuracy: float, chance: float) -> float:
    """A scale on which accuracy is nearly linear in log KL; exactly so for two equally spread classes."""
    gain = np.clip((accuracy - chance) / (1 - chance), 1e-9, 1 - 1e-9)
    return float(np.log(ndtri((1 + gain) / 2)))
