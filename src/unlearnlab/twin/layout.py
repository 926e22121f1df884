"""Whose each row is, and of which class."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from unlearnlab.twin._stored import Floats, Ints


@dataclass(frozen=True)
class Layout:
    person: Ints  # [rows], numbered from 0 with none left out
    label: Ints  # [rows]
    classes: int

    @classmethod
    def of(cls, counts: Ints, rng: np.random.Generator) -> Self:
        """People with these `counts` [people, classes], one after another, each with their rows in a random order."""
        person, label = np.divmod(np.arange(counts.size).repeat(counts.ravel()), counts.shape[1])
        return cls(person, label[np.lexsort((rng.random(len(person)), person))], counts.shape[1])

    @cached_property
    def counts(self) -> Ints:  # [people, classes]
        cells = self.person * self.classes + self.label
        return np.bincount(cells, minlength=(self.person.max() + 1) * self.classes).reshape(-1, self.classes)

    @cached_property
    def sizes(self) -> Ints:  # [people]
        return np.bincount(self.person)

    @cached_property
    def cell(self) -> Ints:
        """A number for each row, which the rows of one person and one class share."""
        return np.unique(self.person * self.classes + self.label, return_inverse=True)[1]

    @cached_property
    def first(self) -> Ints:
        """For each row, its person's first."""
        return np.unique(self.person, return_index=True)[1][self.person]


def traits_of(counts: Ints) -> Floats:
    """What a profile says of a person: the share of each class, and half the logarithm of the number of rows."""
    sizes = counts.sum(axis=1, keepdims=True)
    return np.hstack([counts / sizes, np.log(sizes) / 2])


def means_by(group: Ints, values: Floats) -> Floats:
    """The mean of each group's rows."""
    weights = 1 / np.bincount(group)[group]
    return np.asarray(scipy.sparse.csr_array((weights, (group, np.arange(len(group))))) @ values, np.float64)
