"""What the fit minimises: the squared error of log KL, plus the constraints' penalty."""

import numpy as np

from unlearnlab.synthesis.attributes import latent_slices
from unlearnlab.synthesis.divergence import Divergences
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.synthesis.truth import Floats

OVERFLOW_LOSS = 1e30  # finite, so that a line search backs off instead of giving up


class Objective:
    """The loss over one flat vector: the means, then each Cholesky factor with its diagonal as logarithms.

    Each column is measured in its own unit. KL does not depend on units, and a height in millimetres is
    then no harder to fit than one in metres.
    """

    def __init__(self, spec: SyntheticData) -> None:
        self.classes = spec.classes
        self.size = len(spec.latent_names)
        self.weight = spec.constraints.weight
        self._factor_count = 1 if spec.covariance == "shared" else spec.classes
        self._lower = np.flatnonzero(np.tri(self.size))
        self._pairs = ~np.eye(self.classes, dtype=bool)
        self._wanted_means, self._wanted_covariances = _wanted(spec)
        self._centers, self._movable = _centers(spec, self._wanted_means)
        self.units = _units(self._wanted_covariances, self._movable * self._centers)
        self._start_means = (self._centers - self._centers[0]) / self.units
        self._wanted_means = (self._wanted_means - self._centers[0]) / self.units
        self._wanted_covariances /= np.outer(self.units, self.units)
        self._mean_entries = np.nonzero(~np.isnan(self._wanted_means))
        self._covariance_entries = np.nonzero(~np.isnan(self._wanted_covariances))
        self._entry_count = len(self._mean_entries[0]) + len(self._covariance_entries[0])

    def start(self, rng: np.random.Generator) -> Floats:
        """Standard normals, slightly disturbed; less so with many columns, whose divergences add up."""
        count = self.classes * self.size + self._factor_count * len(self._lower)
        return 0.1 * min(1, 10 / self.size) * rng.standard_normal(count)

    def gaussians(self, point: Floats) -> tuple[Floats, Floats]:
        """The means and covariances at `point`, in the data's units."""
        means, factors = self._unpack(point)
        scaled = self.units[:, None] * factors
        covariances = scaled @ scaled.mT
        return self._centers + (means - self._start_means) * self.units, (covariances + covariances.mT) / 2

    def __call__(self, point: Floats, target: Floats) -> tuple[float, Floats]:
        """The loss and its gradient, for a [classes, classes] KL target."""
        try:
            with np.errstate(all="raise", under="ignore"):
                return self._evaluate(point, target)
        except (FloatingPointError, np.linalg.LinAlgError):
            return OVERFLOW_LOSS, np.zeros_like(point)

    def _evaluate(self, point: Floats, target: Floats) -> tuple[float, Floats]:
        means, factors = self._unpack(point)
        divergences = Divergences(means, factors)
        kl = divergences.kl[self._pairs]
        misses = np.log(kl / target[self._pairs])
        by_kl = np.zeros_like(target)
        by_kl[self._pairs] = 2 * misses / kl / len(kl)
        by_means, by_covariances = divergences.gradients(by_kl)
        loss = misses @ misses / len(kl)
        if self._entry_count:
            weight = self.weight / self._entry_count
            for values, wanted, entries, gradient in (
                (means, self._wanted_means, self._mean_entries, by_means),
                (divergences.covariances, self._wanted_covariances, self._covariance_entries, by_covariances),
            ):
                misses = values[entries] - wanted[entries]
                loss += weight * (misses @ misses)
                gradient[entries] += 2 * weight * misses
        return float(loss), self._pack_gradient(by_means, by_covariances, factors)

    def _unpack(self, point: Floats) -> tuple[Floats, Floats]:
        split = self.classes * self.size
        means = self._start_means + self._movable * point[:split].reshape(self.classes, self.size)
        factors = np.zeros((self.classes, self.size**2))
        factors[:, self._lower] = point[split:].reshape(self._factor_count, -1)
        factors[:, :: self.size + 1] = np.exp(factors[:, :: self.size + 1])
        return means, factors.reshape(self.classes, self.size, self.size)

    def _pack_gradient(self, by_means: Floats, by_covariances: Floats, factors: Floats) -> Floats:
        by_factors = ((by_covariances + by_covariances.mT) @ factors).reshape(self.classes, -1)
        by_factors[:, :: self.size + 1] *= factors.diagonal(axis1=1, axis2=2)
        if self._factor_count == 1:
            by_factors = by_factors.sum(axis=0, keepdims=True)
        return np.concatenate([(self._movable * by_means).ravel(), by_factors[:, self._lower].ravel()])


def _wanted(spec: SyntheticData) -> tuple[Floats, Floats]:
    """The constraints as arrays of means and of covariances, NaN where there is none."""
    index = {name: position for position, name in enumerate(spec.latent_names)}
    means = np.full((spec.classes, len(index)), np.nan)
    covariances = np.full((spec.classes, len(index), len(index)), np.nan)
    for entry in spec.constraints.entries(spec.classes):
        values = means if len(entry.columns) == 1 else covariances
        values[(entry.label, *(index[name] for name in entry.columns))] = entry.value
    return means, covariances


def _mean_where_given(values: Floats) -> Floats:
    """Each column's mean without its NaNs; 0 if there is nothing else."""
    means: Floats = np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    return means


def _units(wanted_covariances: Floats, centers: Floats) -> Floats:
    """The standard deviation that constraints ask of a column, or else that of its centres, or else 1."""
    log_variances = np.log(wanted_covariances.diagonal(axis1=1, axis2=2))
    asked = np.exp(_mean_where_given(log_variances) / 2)
    return np.where(np.isnan(log_variances).all(axis=0), np.maximum(centers.std(axis=0), 1), asked)


def _centers(spec: SyntheticData, wanted_means: Floats) -> tuple[Floats, Floats]:
    """Where the means start [classes, d], and 1 or 0 for whether a column's means may move [d]."""
    centers = np.tile(_mean_where_given(wanted_means), (spec.classes, 1))
    movable = np.ones(centers.shape[1])
    for column, place in latent_slices(spec.columns):
        if column.center is not None:
            centers[:, place.start] = column.center
        for favored in column.favored:
            centers[favored.label, place.start + column.value_names.index(favored.value)] = favored.strength
            movable[place] = 0
    return np.where(np.isnan(wanted_means), centers, wanted_means), movable
