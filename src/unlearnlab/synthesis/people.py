"""The law of identities and of their rows, in latent columns (Gianusso 2025, section 3.2)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unlearnlab._errors import InputError
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.synthesis.truth import Floats, Truth

Integers = NDArray[np.int64]
Labels = NDArray[np.int8]  # synthetic data has at most 100 classes, and numpy is fastest on bytes


@dataclass(frozen=True)
class People:
    """What an identity keeps from row to row."""

    temperatures: Floats  # [identities]
    label_cuts: Floats  # [classes - 1, identities], cumulative class probabilities
    first_labels: Labels  # [identities]
    first_rows: Floats  # [latent columns, identities]
    deviations: Floats  # [stable columns, identities]: how far a later row strays from the first


class Law:
    """Draws identities, and rows of identities."""

    def __init__(self, spec: SyntheticData, truth: Truth) -> None:
        if truth.columns != spec.latent_names or len(truth.means) != spec.classes:
            raise InputError("this truth was fitted for other attributes or classes; fit these settings")
        groups = spec.groups()
        self._temperatures = np.array([group.temperature for group in groups])
        self._labels = np.array([group.label for group in groups])
        self._variance_ratio = spec.variance_ratio
        self._log_priors = np.log(truth.priors)
        self._means = truth.means
        self._factors = np.linalg.cholesky(truth.covariances)
        roles = np.array([column.role for column in spec.columns for _ in column.latent_names])
        self._stable = np.flatnonzero(roles == "stable")
        self._given = np.flatnonzero(roles != "standard")
        self._standard = np.flatnonzero(roles == "standard")
        self._gains, self._residual_factors = _conditionals(truth.covariances, self._given, self._standard)

    def people(self, groups: Integers, rng: np.random.Generator) -> People:
        """One new identity from each of `groups`."""
        temperatures = self._temperatures[groups]
        cuts = self._label_cuts(groups, rng).T.copy()
        labels = _draw_labels(cuts, rng)
        rows = rng.standard_normal((len(groups), self._means.shape[1]))
        for label, (mean, factor) in enumerate(zip(self._means, self._factors, strict=True)):
            members = np.flatnonzero(labels == label)
            rows[members] = mean + rows[members] @ factor.T
        columns = rows.T.copy()
        deviations = np.sqrt(np.abs(columns[self._stable]) / self._variance_ratio)
        return People(temperatures, cuts, labels, columns, deviations)

    def rows(
        self, people: People, owners: Integers, first: NDArray[np.bool_], rng: np.random.Generator
    ) -> tuple[Floats, Integers]:
        """A row and a label for each of `owners`: that identity's first row where `first`, else a new one.

        The rows come as [latent columns, rows], since numpy is fast along a long axis and Arrow stores columns.
        """
        later = ~first
        drawn = np.full(len(owners), -1, np.int8)  # a first row has its label already
        drawn[later] = _draw_labels(people.label_cuts.take(owners[later], axis=1), rng)
        places = [np.flatnonzero(drawn == label) for label in range(-1, len(self._means))]
        labels = drawn.astype(np.int64)
        labels[places[0]] = people.first_labels.take(owners.take(places[0]))

        # Rows are drawn class by class, side by side in `grouped`, and then put in their places all at once.
        grouped = np.empty((len(people.first_rows), len(owners)))
        blocks = np.split(grouped, np.cumsum([len(each) for each in places[:-1]]), axis=1)
        blocks[0][:] = people.first_rows.take(owners.take(places[0]), axis=1)
        for label, members in enumerate(places[1:]):
            self._vary(people, owners.take(members), label, rng, out=blocks[label + 1])
        sources = np.empty(len(owners), np.int64)
        sources[np.concatenate(places)] = np.arange(len(owners))
        return grouped.take(sources, axis=1, mode="clip"), labels

    def _label_cuts(self, groups: Integers, rng: np.random.Generator) -> Floats:
        """Class probabilities ∝ prior · exp(u / T), or certainty for identities that keep their class."""
        classes = len(self._means)
        if self._labels[0] >= 0:
            return (np.arange(classes - 1) >= self._labels[groups, None]).astype(float)
        logits = self._log_priors + rng.random((len(groups), classes)) / self._temperatures[groups, None]
        totals = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
        cuts: Floats = totals[:, :-1] / totals[:, -1:]
        return cuts

    def _vary(self, people: People, owners: Integers, label: int, rng: np.random.Generator, out: Floats) -> None:
        """Write a later row of class `label` for each of `owners` into `out`, which is [latent columns, rows]."""
        mean = self._means[label]
        steps = rng.standard_normal((len(owners), len(self._stable)))
        for column in self._given:
            people.first_rows[column].take(owners, out=out[column], mode="clip")
        for column, deviations, step in zip(self._stable, people.deviations, steps.T, strict=True):
            strays = deviations.take(owners, mode="clip")
            strays *= step
            out[column] += strays
        centred = np.empty((len(self._given), len(owners)))
        for column, own in zip(self._given, centred, strict=True):
            np.subtract(out[column], mean[column], out=own)
        shifts = centred.T @ self._gains[label].T
        noises = rng.standard_normal(shifts.shape) @ self._residual_factors[label].T
        for column, shift, noise in zip(self._standard, shifts.T, noises.T, strict=True):
            np.add(shift, mean[column], out=out[column])
            out[column] += noise


def _draw_labels(cuts: Floats, rng: np.random.Generator) -> Labels:
    """A label for each column of `cuts`, which is [classes - 1, rows]."""
    labels: Labels = (rng.random(cuts.shape[1]) >= cuts).view(np.int8).sum(axis=0, dtype=np.int8)
    return labels


def _conditionals(covariances: Floats, given: Integers, drawn: Integers) -> tuple[Floats, Floats]:
    """Per class, the regression of `drawn` on `given` columns, and a Cholesky factor of what it leaves.

    With the given columns first, the factor is [[A, 0], [B, D]]: the regression is B A⁻¹, and D remains.
    """
    order = np.concatenate([given, drawn])
    count = len(given)
    factors = np.asarray(np.linalg.cholesky(covariances[:, order][:, :, order]), float)
    return factors[:, count:, :count] @ np.linalg.inv(factors[:, :count, :count]), factors[:, count:, count:]
