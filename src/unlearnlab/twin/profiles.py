"""How many rows of each class people have, and the temperatures at which synthetic people would mix them so."""

from typing import Self

import numpy as np
import scipy
from pydantic import model_validator

from unlearnlab._seeds import stream
from unlearnlab.twin._stored import Floats, Ints, Stored

LEVELS = (0.01, 0.2, 1.0, 5.0)  # the three temperatures of Gianusso (2025), and one in their widest gap
_DRAWS = 4_000
_STEPS = 200


class Profiles(Stored):
    """A person's profile is their number of rows in each class. New people have the table's profiles, as often."""

    counts: Ints  # [profiles, classes], from the fewest rows to the most
    people: Ints  # [profiles]

    @classmethod
    def of(cls, person: Ints, label: Ints) -> Self:
        """Profiles are told apart by a hash, since [people, classes] may not fit in memory."""
        classes = int(label.max()) + 1
        hashes = np.zeros(person.max() + 1, np.uint64)
        np.add.at(hashes, person, stream("profiles").integers(2**64, size=classes, dtype=np.uint64)[label])
        _, first, profile, people = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
        shown = first[profile[person]] == person
        counts = np.zeros((len(first), classes), np.int64)
        np.add.at(counts, (profile[person[shown]], label[shown]), 1)
        order = np.lexsort((*counts.T, counts.sum(axis=1)))
        return cls(counts=counts[order], people=people[order])

    @property
    def sizes(self) -> Ints:
        return np.asarray(self.counts.sum(axis=1), np.int64)

    @property
    def priors(self) -> Floats:
        rows = self.people @ self.counts
        return np.asarray(rows / rows.sum(), np.float64)

    def shared_out(self, people: int | None, offset: float = 0.5) -> Ints:
        """How many of so many people have each profile: the table's share of them, to within one person."""
        ends = np.floor(self.people.cumsum() / self.people.sum() * (people or self.people.sum()) + offset)
        return np.asarray(np.diff(ends, prepend=0), np.int64)

    def temperatures(self) -> Floats:
        """Each profile's likeliest level, in the mixture of levels that explains the table best. One row has none."""
        temperatures = np.full(len(self.counts), np.nan)
        if (several := self.sizes > 1).any():
            logs = np.array([_log_likelihoods(self.counts[several], self.priors, level) for level in LEVELS]).T
            likelihoods = np.exp(logs - logs.max(axis=1, keepdims=True))
            weights = np.ones(len(LEVELS))
            for _ in range(_STEPS):  # of expectation-maximisation
                posteriors = likelihoods * weights + 1e-300
                weights = self.people[several] @ (posteriors / posteriors.sum(axis=1, keepdims=True))
            temperatures[several] = np.take(LEVELS, (likelihoods * weights).argmax(axis=1))
        return temperatures

    @model_validator(mode="after")
    def _everyone_has_a_row(self) -> Self:
        if self.counts.ndim != 2 or self.people.shape != self.counts.shape[:1]:
            raise ValueError("the counts need a row for each profile, and a column for each class")
        if not (self.sizes.all() and self.people.all() and self.priors.all()):
            raise ValueError("a profile or a class is empty")
        return self


def _log_likelihoods(counts: Ints, priors: Floats, temperature: float) -> Floats:
    """Under a Dirichlet-multinomial whose people repeat their labels as often as those of this temperature do."""
    logits = np.log(priors) + stream("temperatures").random((_DRAWS, len(priors))) / temperature
    shares = scipy.special.softmax(logits, axis=1)
    correlation = shares.var(axis=0).sum() / (1 - (shares.mean(axis=0) ** 2).sum())
    alphas = priors * (1 / correlation - 1)
    gamma = scipy.special.gammaln
    each = (gamma(counts + alphas) - gamma(alphas)).sum(axis=1)
    return np.asarray(each + gamma(alphas.sum()) - gamma(counts.sum(axis=1) + alphas.sum()), np.float64)
