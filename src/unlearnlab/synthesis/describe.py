"""Measure fitted Gaussians, as they will be stored, against what was asked of them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unlearnlab._seeds import stream
from unlearnlab.synthesis.attributes import latent_slices
from unlearnlab.synthesis.constraints import Entry
from unlearnlab.synthesis.divergence import Divergences
from unlearnlab.synthesis.mixture import argmax_shares, bayes_accuracy, quantile_edges
from unlearnlab.synthesis.objective import Objective
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.synthesis.truth import ConstraintResult, Floats, Truth

TOLERANCE = 1e-6  # of KL, relative
CONSTRAINT_TOLERANCE = 1e-4  # in the columns' units


def kl_reached(means: Floats, covariances: Floats) -> Floats:
    """The KL matrix; infinite if a covariance is singular."""
    try:
        return Divergences(means, np.asarray(np.linalg.cholesky(covariances), float)).kl
    except np.linalg.LinAlgError:
        return np.where(np.eye(len(means)), 0, np.inf)


def relative_misses(kl: Floats, target: Floats) -> Floats:
    """Each pair's miss over its target; 0 on the diagonal."""
    misses: Floats = np.abs(kl - target) / (target + np.eye(len(target)))
    return misses


def worst_pair(kl: Floats, target: Floats) -> str:
    """The pair that misses its target most, in words."""
    misses = relative_misses(kl, target)
    p, q = divmod(int(misses.argmax()), len(target))
    return (
        f"the worst pair, KL({p}‖{q}), is {kl[p, q]:.7g} for a target of {target[p, q]:.7g} "
        f"({100 * misses[p, q]:.3g}% off)"
    )


def describe(spec: SyntheticData, objective: Objective, point: Floats, target: Floats | None, seed: int) -> Truth:
    """The truth at `point`."""
    means, covariances = objective.gaussians(point)
    priors = np.array(spec.class_priors())
    kl = kl_reached(means, covariances)
    accuracy, error = bayes_accuracy(means, covariances, priors, stream(seed, "fit", "accuracy"))
    edges = {}
    shares = {}
    rng = stream(seed, "fit", "shares")
    for column, place in latent_slices(spec.columns):
        if column.bins:
            at = place.start
            edges[str(column.name)] = quantile_edges(means[:, at], covariances[:, at, at], priors, column.bins)
        if column.values:
            shares[str(column.name)] = argmax_shares(means[:, place], covariances[:, place, place], rng)
    truth = Truth(
        columns=spec.latent_names,
        priors=priors,
        means=means,
        covariances=covariances,
        kl=kl,
        kl_target=target,
        kl_error=None if target is None else float(relative_misses(kl, target).max()),
        bayes_accuracy=accuracy,
        bayes_accuracy_error=error,
        bayes_accuracy_target=spec.bayes_accuracy,
        ordinal_edges=edges,
        category_shares=shares,
        constraints=tuple(_constraint_results(spec, means, covariances, objective.units)),
        notes=(),
    )
    return replace(truth, notes=(*_constraint_notes(truth, objective.units), *_favored_notes(spec, truth)))


def _constraint_results(
    spec: SyntheticData, means: Floats, covariances: Floats, units: Floats
) -> Iterator[ConstraintResult]:
    names = spec.latent_names
    for entry in spec.constraints.entries(spec.classes):
        place = [names.index(name) for name in entry.columns]
        reached = float((means if len(place) == 1 else covariances)[(entry.label, *place)])
        met = abs(reached - entry.value) <= CONSTRAINT_TOLERANCE * units[place].prod()
        yield ConstraintResult(entry.label, entry.columns, entry.value, reached, bool(met))


def _constraint_notes(truth: Truth, units: Floats) -> Iterator[str]:
    """If the target or a constraint was missed, how far each of the two was met."""

    def miss(result: ConstraintResult) -> float:
        unit = units[[truth.columns.index(name) for name in result.columns]].prod()
        return float(abs(result.reached - result.wanted) / unit)

    missed = sum(not result.met for result in truth.constraints)
    kl_missed = (truth.kl_error or 0) > TOLERANCE
    if not (missed or kl_missed):
        return
    if truth.kl_target is not None and kl_missed:
        yield f"The constraints pull against the KL target: {worst_pair(truth.kl, truth.kl_target)}."
    worst = max(truth.constraints, key=miss)
    yield (
        f"{len(truth.constraints) - missed} of {len(truth.constraints)} constrained values were met; the "
        f"furthest, {Entry(worst.label, worst.columns, worst.wanted)}, is {worst.reached:.6g} for a wanted "
        f"{worst.wanted:.6g}. A larger constraints.weight favours the constraints, a smaller one the target."
    )


def _favored_notes(spec: SyntheticData, truth: Truth) -> Iterator[str]:
    """A favoured value must lead in its class, and be rarer in each class that does not favour it."""
    for column in spec.columns:
        for favored in column.favored:
            shares = truth.category_shares[str(column.name)]
            value = column.value_names.index(favored.value)
            share = shares[favored.label, value]
            fans = [other.label for other in column.favored if other.value == favored.value]
            rivals = np.append(np.delete(shares[favored.label], value), np.delete(shares[:, value], fans))
            if share <= rivals.max():
                yield (
                    f"{column.name}={favored.value} is favoured in class {favored.label}, but its share "
                    f"there is {share:.0%}, and another value or class has {rivals.max():.0%}. "
                    "Raise its strength."
                )
