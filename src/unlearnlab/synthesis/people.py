"""The law of identities and of their rows, in latent columns (Gianusso 2025, section 3.2)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unlearnlab._errors import InputError
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.synthesis.truth import Floats, Truth

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class People:
    """What an identity keeps from row to row."""

    temperatures: Floats  # [identities]
    label_cuts: Floats  # [identities, classes - 1], cumulative class probabilities
    first_labels: Integers  # [identities]
    first_rows: Floats  # [identities, latent columns]


class Law:
    """Draws identities, and rows of identities."""

    def __init__(self, spec: SyntheticData, truth: Truth) -> None:
        if truth.columns != spec.latent_names or len(truth.means) != spec.classes:
            raise InputError("this truth was fitted for other attributes or classes; fit these settings")
        groups = spec.groups()
        self._temperatures = np.array([group.temperature for group in groups])
        self._labels = np.array([group.label for group in groups])
        self._variance_ratio = spec.variance_ratio
        self._log_priors, self._means = np.log(truth.priors), truth.means
        self._factors = np.linalg.cholesky(truth.covariances)
        roles = np.array([column.role for column in spec.columns for _ in column.latent_names])
        self._stable = np.flatnonzero(roles == "stable")
        self._given, self._standard = np.flatnonzero(roles != "standard"), np.flatnonzero(roles == "standard")
        self._gains, self._residual_factors = _conditionals(truth.covariances, self._given, self._standard)

    def people(self, groups: Integers, rng: np.random.Generator) -> People:
        """One new identity from each of `groups`."""
        temperatures = self._temperatures[groups]
        cuts = self._label_cuts(groups, rng)
        labels = _draw_labels(cuts, rng)
        rows = rng.standard_normal((len(groups), self._means.shape[1]))
        for label, (mean, factor) in enumerate(zip(self._means, self._factors, strict=True)):
            members = np.flatnonzero(labels == label)
            rows[members] = mean + rows[members] @ factor.T
        return People(temperatures, cuts, labels, rows)

    def rows(
        self, people: People, owners: Integers, first: NDArray[np.bool_], rng: np.random.Generator
    ) -> tuple[Floats, Integers]:
        """A row and a label for each of `owners`: that identity's first row where `first`, else a new one."""
        rows, labels = people.first_rows[owners], people.first_labels[owners]
        later = np.flatnonzero(~first)
        labels[later] = _draw_labels(people.label_cuts[owners[later]], rng)
        for label in range(len(self._means)):
            members = later[labels[later] == label]
            rows[members] = self._vary(rows[members], label, rng)
        return rows, labels

    def _label_cuts(self, groups: Integers, rng: np.random.Generator) -> Floats:
        """Class probabilities ∝ prior · exp(u / T), or certainty for identities that keep their class."""
        classes = len(self._means)
        if self._labels[0] >= 0:
            return (np.arange(classes - 1) >= self._labels[groups, None]).astype(float)
        logits = self._log_priors + rng.random((len(groups), classes)) / self._temperatures[groups, None]
        totals = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
        cuts: Floats = totals[:, :-1] / totals[:, -1:]
        return cuts

    def _vary(self, rows: Floats, label: int, rng: np.random.Generator) -> Floats:
        """Turn copies of first rows, in place, into later rows of class `label`."""
        stable = rows[:, self._stable]
        deviations = np.sqrt(np.abs(stable) / self._variance_ratio)
        rows[:, self._stable] = stable + deviations * rng.standard_normal(stable.shape)
        mean = self._means[label]
        shift = (rows[:, self._given] - mean[self._given]) @ self._gains[label].T
        noise = rng.standard_normal(shift.shape) @ self._residual_factors[label].T
        rows[:, self._standard] = mean[self._standard] + shift + noise
        return rows


def _draw_labels(cuts: Floats, rng: np.random.Generator) -> Integers:
    labels: Integers = (rng.random((len(cuts), 1)) >= cuts).sum(axis=1)
    return labels


def _conditionals(covariances: Floats, given: Integers, drawn: Integers) -> tuple[Floats, Floats]:
    """Per class, the regression of `drawn` on `given` columns, and a Cholesky factor of what it leaves.

    With the given columns first, the factor is [[A, 0], [B, D]]: the regression is B A⁻¹, and D remains.
    """
    order, count = np.concatenate([given, drawn]), len(given)
    factors = np.asarray(np.linalg.cholesky(covariances[:, order][:, :, order]), float)
    return factors[:, count:, :count] @ np.linalg.inv(factors[:, :count, :count]), factors[:, count:, count:]
