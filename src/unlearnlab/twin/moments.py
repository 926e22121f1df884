"""What a twin is made to match: how the columns' normal scores vary between classes, between people and within them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unlearnlab.twin._stored import Floats, Ints
from unlearnlab.twin.layout import Layout, means_by, traits_of

FLOOR = 1e-6  # of a variance, where the column's own is 1


@dataclass(frozen=True)
class Spread:
    """A covariance, or a stack of them, as logarithms of variances and as correlations, so that they can be added."""

    logs: Floats  # [..., latents]
    correlations: Floats  # [..., latents, latents]

    @classmethod
    def of(cls, covariance: Floats) -> Self:
        variances = covariance.diagonal(axis1=-2, axis2=-1).clip(min=0) + FLOOR
        correlations = covariance / np.sqrt(variances[..., None] * variances[..., None, :])
        return cls(np.log(variances), correlations.clip(-1, 1) * (1 - np.eye(variances.shape[-1])))

    def __add__(self, other: "Spread") -> "Spread":
        return Spread(self.logs + other.logs, self.correlations + other.correlations)

    def __sub__(self, other: "Spread") -> "Spread":
        return Spread(self.logs - other.logs, self.correlations - other.correlations)

    def __getitem__(self, place: int) -> "Spread":
        return Spread(self.logs[place], self.correlations[place])


@dataclass(frozen=True)
class Moments:
    """A row's mean is `by_class[its class] + its person's traits @ by_trait`. The rest is its residual."""

    by_class: Floats  # [classes, latents]
    by_trait: Floats  # [classes + 1, latents]
    total: Spread  # of the residuals
    in_person: Spread  # of those of one person, less `total`
    in_cell: Spread  # of those of one person and one class, less that of one person
    in_class: Spread  # [classes]: of those of each class, less `total`


@dataclass(frozen=True)
class Freedom:
    """The degrees of freedom of the rows about their cells' and their people's means, and of those means."""

    in_cell: int
    in_person: int
    people: int


class Analysis:
    """An analysis of variance for one layout, within people and then between them.

    A class's effect is found from the people who change class. What it leaves of people's means is regressed on their
    traits, as in Mundlak's model: so a column that never changes can still go with the classes that a person has.
    """

    def __init__(self, layout: Layout, directions: Floats | None = None) -> None:
        """`directions` [traits, some] are those in which traits count. By default, at most half as many as people."""
        self.layout = layout
        sizes = layout.sizes
        traits = traits_of(layout.counts)
        self.shares = traits[:, :-1]
        self.traits = traits - np.average(traits, axis=0, weights=sizes)
        self.class_gram = np.diag(layout.counts.sum(axis=0)) - self.shares.T @ layout.counts
        self.trait_gram = self.traits.T @ (self.traits * sizes[:, None])
        self.directions = _leading(self.trait_gram, len(sizes) // 2) if directions is None else directions
        self._class_inverse, self.class_rank = _inverse(self.class_gram)
        inverse, self.trait_rank = _inverse(self.directions.T @ self.trait_gram @ self.directions)
        self._trait_inverse = self.directions @ inverse @ self.directions.T
        self.leverages = sizes * ((self.traits @ self._trait_inverse) * self.traits).sum(axis=1)  # [people]
        rows = len(layout.person)
        in_person = rows - len(sizes) - self.class_rank
        self.freedom = Freedom(rows - int(layout.cell.max()) - 1, in_person, len(sizes) - 1 - self.trait_rank)

    def on_traits(self, means: Floats) -> Floats:
        """The regression of a number for each person, such as their mean."""
        return self._trait_inverse @ self.traits.T @ (means * self.layout.sizes[:, None])

    def moments(self, scores: Floats) -> Moments:
        layout = self.layout
        freedom = self.freedom
        sizes = layout.sizes
        means = means_by(layout.person, scores)
        within = scores - means[layout.person]
        by_class = self._class_inverse @ _sums_by(layout.label, within, layout.classes)
        within -= by_class[layout.label] - (self.shares @ by_class)[layout.person]
        means -= self.shares @ by_class
        by_trait = self.on_traits(means)
        means -= self.traits @ by_trait + np.average(means, axis=0, weights=sizes)

        residuals = within + means[layout.person]
        squares = np.array([(own := residuals[layout.label == each]).T @ own for each in range(layout.classes)])
        within_squares = within.T @ within
        in_person = within_squares / max(freedom.in_person, 1)
        weight = sizes @ (1 - self.leverages - sizes / sizes.sum())
        between = (squares.sum(axis=0) - within_squares - freedom.people * in_person) / max(weight, 1)
        total = Spread.of(between + in_person)
        person = Spread.of(in_person) if freedom.in_person else total
        within -= means_by(layout.cell, within)[layout.cell]
        cell = Spread.of(within.T @ within / freedom.in_cell) if freedom.in_cell else person
        classes = Spread.of(squares / layout.counts.sum(axis=0).clip(min=1)[:, None, None])
        pooled = Spread.of(squares.sum(axis=0) / len(scores))
        return Moments(by_class, by_trait, total, person - total, cell - person, classes - pooled)


def _sums_by(group: Ints, values: Floats, groups: int) -> Floats:
    return np.array([values[group == each].sum(axis=0) for each in range(groups)])


def _leading(gram: Floats, most: int) -> Floats:
    values, vectors = np.linalg.eigh(gram)
    return np.asarray(vectors[:, values > 1e-6][:, ::-1][:, :most], np.float64)


def _inverse(gram: Floats) -> tuple[Floats, int]:
    """The pseudo-inverse, and the rank."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-6
    return vectors[:, kept] / values[kept] @ vectors[:, kept].T, int(kept.sum())
