"""The law of a twin's people in latent columns.

    row = by_class[class] + traits @ by_trait + the person's own + their own in this class + noise

The last three are the residual. As in Gianusso (2025), section 3.2, a class may shape it in its own way: the columns
that a person keeps are shaped by the class of their first row, and the others by the class of each row.
"""

from typing import Self

import numpy as np
from pydantic import model_validator

from unlearnlab.twin._stored import Floats, Ints, Mask, Stored
from unlearnlab.twin.layout import Layout, traits_of
from unlearnlab.twin.moments import Moments, Spread
from unlearnlab.twin.profiles import Profiles

_LEAST = 1e-3  # share of a latent column's variance that no other explains,
_LEAST_HIDDEN = 0.1  # and more for one that its steps hide, where the table cannot tell 0.95 from 1
_PROJECTIONS = 4


class Gaussians(Stored):
    by_class: Floats  # [classes, latents]
    by_trait: Floats  # [classes + 1, latents]
    between: Floats  # [latents, latents]: the covariance between people,
    interaction: Floats  # between one person's classes,
    within: Floats  # and between their rows of one class
    of_classes: dict[int, Floats]  # the sum of those three, in each class where it differs
    fixed: Ints  # the latent columns that never vary within a person
    stable: Ints  # and those that hardly do

    @classmethod
    def of(cls, moments: Moments, fixed: Ints, stable: Ints, reliabilities: Floats) -> Self:
        """A law that is possible, with the moments' variances and nearly their correlations."""
        least = _LEAST + _LEAST_HIDDEN * (1 - reliabilities)
        person = moments.total + moments.in_person
        varies = ~np.isin(np.arange(len(least)), fixed)
        between, in_person = _split(_covariance(moments.total, least), _covariance(person, least), varies)
        interaction, within = _split(in_person, _covariance(person + moments.in_cell, least), varies)
        total = Spread.of(between + in_person)
        differences = (moments.in_class[label] for label in range(len(moments.by_class)))
        return cls(
            by_class=moments.by_class,
            by_trait=moments.by_trait,
            between=between,
            interaction=interaction,
            within=within,
            of_classes={
                label: _covariance(total + each, least)
                for label, each in enumerate(differences)
                if each.logs.any() or each.correlations.any()
            },
            fixed=fixed,
            stable=stable,
        )

    @property
    def total(self) -> Floats:
        return self.between + self.interaction + self.within

    def apart(self, factor: float) -> Self:
        """With all that tells the classes apart multiplied by `factor`. Covariances move along their geodesic."""
        root = np.linalg.cholesky(self.total)
        inverse = np.linalg.inv(root)
        of_classes = {}
        for label, covariance in self.of_classes.items():
            values, vectors = np.linalg.eigh(inverse @ covariance @ inverse.T)
            of_classes[label] = root @ vectors * (values**factor).clip(1e-4, 1e4) @ (root @ vectors).T
        moved = {"by_class": factor * self.by_class, "by_trait": factor * self.by_trait, "of_classes": of_classes}
        return self.model_copy(update=moved)

    def rows(self, layout: Layout, rng: np.random.Generator) -> Floats:
        """New people in this layout: [rows, latents]."""
        residuals = _normal(self.between, len(layout.sizes), rng)[layout.person]
        residuals += _normal(self.interaction, int(layout.cell.max()) + 1, rng)[layout.cell]
        residuals += _normal(self.within, len(layout.person), rng)
        means = self.by_class[layout.label] + (traits_of(layout.counts) @ self.by_trait)[layout.person]
        rows = means + self._shaped(residuals, layout.label, layout.label[layout.first])
        rows[:, self.fixed] = rows[:, self.fixed][layout.first]  # to the last bit
        return rows

    def strangers(self, profiles: Profiles, count: int, rng: np.random.Generator) -> Floats:
        """Independent rows, each with the law of a random row of the twin."""
        rows = (profiles.counts * profiles.people[:, None]).ravel().cumsum()
        chosen = rows.searchsorted((np.arange(count) + 0.5) / count * rows[-1])
        profile, label = np.divmod(chosen, len(self.by_class))
        first = (profiles.counts[profile].cumsum(axis=1) <= rng.integers(profiles.sizes[profile])[:, None]).sum(axis=1)
        first = np.where(rng.integers(profiles.sizes[profile]) == 0, label, first)
        means = self.by_class[label] + (traits_of(profiles.counts) @ self.by_trait)[profile]
        return means + self._shaped(_normal(self.total, count, rng), label, first)

    def of_each_class(self, profiles: Profiles) -> tuple[Floats, Floats]:
        """The mean and the covariance of a random row of each class."""
        traits = traits_of(profiles.counts)
        classes = range(len(self.by_class))
        pooled = self._factor(self.total)
        factors = np.array([self._factor(self.of_classes[i]) if i in self.of_classes else pooled for i in classes])
        kept = self._kept
        of_kept = factors[:, kept] @ factors[:, kept].mT
        means = []
        covariances = []
        for label in classes:
            weights = profiles.counts[:, label] * profiles.people / (profiles.counts[:, label] @ profiles.people)
            firsts = weights @ traits[:, :-1]  # the chance of each class in the first row of the same person
            factor = factors[label].copy()
            factor[kept] = np.tensordot(firsts, factors[:, kept], 1)
            covariance = factor @ factor.T
            covariance[np.ix_(kept, kept)] = np.tensordot(firsts, of_kept, 1)
            centred = traits - weights @ traits
            covariances.append(covariance + self.by_trait.T @ (centred.T * weights @ centred) @ self.by_trait)
            means.append(self.by_class[label] + weights @ traits @ self.by_trait)
        return np.array(means), np.array(covariances)

    @property
    def _kept(self) -> Ints:
        return np.concatenate([self.fixed, self.stable])

    def _factor(self, covariance: Floats) -> Floats:
        """The root of a covariance that is nearest to that of `total`, so that a class distorts a person least.

        It is triangular by blocks, fixed columns first and then stable ones, so that no other column moves those.
        """
        order = np.concatenate([self._kept, np.setdiff1d(np.arange(len(covariance)), self._kept)])
        root = np.linalg.cholesky(self.total[np.ix_(order, order)])
        relative = np.linalg.solve(root, np.linalg.cholesky(covariance[np.ix_(order, order)]))
        for block in np.split(np.arange(len(order)), [len(self.fixed), len(self._kept)]):
            left, _, right = np.linalg.svd(relative[np.ix_(block, block)])
            relative[:, block] = relative[:, block] @ right.T @ left.T
        return np.asarray((root @ relative)[order.argsort()], np.float64)

    def _shaped(self, residuals: Floats, label: Ints, first: Ints) -> Floats:
        shaped = residuals.copy()
        whitener = np.linalg.inv(self._factor(self.total))
        kept = np.isin(np.arange(residuals.shape[1]), self._kept)
        for each, covariance in self.of_classes.items():
            shape = self._factor(covariance) @ whitener
            for rows, columns in ((first == each, kept), (label == each, ~kept)):
                shaped[np.ix_(rows, columns)] = residuals[rows] @ shape[columns].T
        return shaped

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        classes, size = self.by_class.shape
        matrices = [self.between, self.interaction, self.within, *self.of_classes.values()]
        if self.by_trait.shape != (classes + 1, size) or any(each.shape != (size, size) for each in matrices):
            raise ValueError("the sizes of its matrices differ")
        if len(set(self._kept) & set(range(size))) < len(self._kept) or set(self.of_classes) - set(range(classes)):
            raise ValueError("it names a latent column or a class that it lacks")
        for covariance in (self.total, *self.of_classes.values()):
            np.linalg.cholesky(covariance)  # whose error is a ValueError
        return self


def _normal(covariance: Floats, count: int, rng: np.random.Generator) -> Floats:
    """By the symmetric root, which rounding on another machine cannot turn or reflect."""
    values, vectors = np.linalg.eigh(covariance)
    root: Floats = vectors * np.sqrt(values.clip(min=0)) @ vectors.T
    return rng.standard_normal((count, len(values))) @ root


def _covariance(spread: Spread, least: Floats) -> Floats:
    """Each column keeps the share `least` of its variance to itself."""
    correlations = _nearest(spread.correlations + np.diag(1 - least), 1 - least) + np.diag(least)
    return np.asarray(correlations * np.exp((spread.logs[:, None] + spread.logs) / 2), np.float64)


def _split(whole: Floats, part: Floats, varies: Mask) -> tuple[Floats, Floats]:
    """The rest of `whole`, and `part`. Both become covariances, by alternating projections that keep the variances."""
    scales = np.outer(*[np.sqrt(whole.diagonal()) + 1e-150] * 2)
    whole = whole / scales
    part = part / scales
    own = np.minimum(part.diagonal(), whole.diagonal()) * varies
    part = _nearest(part * np.outer(varies, varies), own)
    for _ in range(_PROJECTIONS):
        rest = _nearest(whole - part, whole.diagonal() - own)
        part = _nearest(whole - rest, own)
    return rest * scales, part * scales


def _nearest(matrix: Floats, variances: Floats) -> Floats:
    """A covariance near a symmetric matrix, with these variances."""
    values, vectors = np.linalg.eigh(matrix)
    possible = vectors * values.clip(min=0) @ vectors.T + 1e-12 * np.eye(len(matrix))
    scales = np.sqrt(variances / possible.diagonal())
    return np.asarray(possible * np.outer(scales, scales), np.float64)
