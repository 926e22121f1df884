"""What classifiers make of a twin: trained on it and tested on real people, and asked to tell the two apart.

Intervals are at 95%. They allow for which people were tested, and hold the trained classifiers fixed.
"""

import math
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

from unlearnlab.audit.arrays import Bools, Floats, Ints
from unlearnlab.audit.fairness import gaps
from unlearnlab.audit.intervals import Share, mean_and_reach
from unlearnlab.twin.fidelity import Rows, Trial

SMALLEST_GROUP = 30  # rows
GAPS = ("Statistical parity", "Equal opportunity", "Equalised odds")
_FOLDS = 3
_TREES = 50
_CATEGORIES = 60  # the classifier that tells rows apart takes any rarer ones for one
_LEAVES_BY_CLASSES = 200_000  # bounds a tree's memory
_RESAMPLES = 200


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float

    @classmethod
    def of_share(cls, hits: Bools | Floats, person: Ints) -> "Interval":
        share = Share.of(np.bincount(person, hits).astype(np.float64)[None], np.bincount(person))
        return cls(share.value, *share.interval())

    def less(self, other: "Interval") -> "Interval":
        """The difference of two independent estimates (Newcombe 1998)."""
        value = self.value - other.value
        below = math.hypot(self.value - self.low, other.high - other.value)
        above = math.hypot(self.high - self.value, other.value - other.low)
        return Interval(value, value - below, value + above)

    @property
    def holds_zero(self) -> bool:
        return self.low <= 0 <= self.high

    def above(self, other: "Interval") -> bool:
        return self.low > other.high

    def apart(self, other: "Interval") -> bool:
        return self.above(other) or other.above(self)


@dataclass(frozen=True)
class Test:
    """A classifier's answers for some rows."""

    rows: Rows
    predicted: Ints

    @property
    def right(self) -> Floats:
        return np.asarray(self.predicted == self.rows.label, np.float64)

    @property
    def accuracy(self) -> Interval:
        return Interval.of_share(self.right, self.rows.person)

    def fairness(self, group: Ints, positive: int | None, rng: np.random.Generator) -> list[Interval] | None:
        """Each of `GAPS`, with a bootstrap of people.

        None unless two groups have `SMALLEST_GROUP` rows, and two of those have the rows that each rate needs.
        """
        large = np.bincount(group) >= SMALLEST_GROUP
        if large.sum() < 2:
            return None
        kept = np.flatnonzero(large[group])
        person = np.unique(self.rows.person[kept], return_inverse=True)[1]
        label = self.rows.label

        def of(rows: Ints) -> list[float]:
            found = gaps(label[rows], self.predicted[rows], group[rows], positive)
            return [found.selection, found.true_positive, found.odds]

        if np.isnan(values := of(kept)).any():
            return None
        people = person.max() + 1
        times = (np.bincount(rng.integers(people, size=people), minlength=people) for _ in range(_RESAMPLES))
        lows, highs = np.nanquantile([of(kept.repeat(each[person])) for each in times], [0.025, 0.975], axis=0)
        found = zip(values, lows.tolist(), highs.tolist(), strict=True)
        return [Interval(value, min(low, value), max(high, value)) for value, low, high in found]


@dataclass(frozen=True)
class Transfer:
    """Each is named for the rows that a random forest was trained on, and those that it was tested on."""

    real_on_real: Test
    twin_on_real: Test
    twin_on_twin: Test  # what a study of the twin would see
    commonest_class: Test  # of the fitted rows, as the answer for every held-out row

    @classmethod
    def of(cls, trial: Trial, rng: np.random.Generator) -> "Transfer":
        fitted = trial.fitted
        held_out = trial.held_out
        of_real = _forest(fitted, rng)
        of_twin = _forest(trial.twin[trial.first], rng)
        others = trial.twin[~trial.first]
        return cls(
            Test(held_out, of_real.predict(held_out.ranks[:, 1:])),
            Test(held_out, of_twin.predict(held_out.ranks[:, 1:])),
            Test(others, of_twin.predict(others.ranks[:, 1:])),
            Test(held_out, np.full(len(held_out), np.bincount(fitted.label).argmax())),
        )

    @property
    def change_on_real(self) -> Interval:
        """In accuracy, against `real_on_real`. It is paired by person."""
        person = self.real_on_real.rows.person
        sums = np.bincount(person, self.twin_on_real.right - self.real_on_real.right)
        mean, reach = mean_and_reach(sums.astype(np.float64)[None], np.bincount(person))
        return Interval(mean, max(mean - reach, -1), min(mean + reach, 1))

    @property
    def change_on_twin(self) -> Interval:
        return self.twin_on_twin.accuracy.less(self.real_on_real.accuracy)


def told_apart(trial: Trial, one: Rows, other: Rows, rng: np.random.Generator) -> Interval:
    """The AUC of boosted trees that tell `one`'s rows from `other`'s, on people whom they were not trained on."""
    categorical = [column.categorical for column in trial.columns]
    inputs = np.minimum(np.vstack([one.ranks, other.ranks]), _CATEGORIES)
    is_one = np.arange(len(inputs)) < len(one)
    fold = np.concatenate([rng.permutation(rows.people)[rows.person] % _FOLDS for rows in (one, other)])
    wins = np.empty(len(inputs))
    for tested in fold == np.arange(_FOLDS)[:, None]:
        trees = HistGradientBoostingClassifier(
            max_iter=_TREES, learning_rate=0.2, categorical_features=categorical, early_stopping=False, random_state=0
        )
        scores = trees.fit(inputs[~tested], is_one[~tested]).decision_function(inputs[tested])
        wins[tested] = placements(scores, is_one[tested])
    sides = [Interval.of_share(wins[is_one], one.person), Interval.of_share(wins[~is_one], other.person)]
    auc = (sides[0].value + sides[1].value) / 2
    below = math.hypot(*(side.value - side.low for side in sides))
    above = math.hypot(*(side.high - side.value for side in sides))
    return Interval(auc, max(auc - below, 0), min(auc + above, 1))


def placements(scores: Floats, positive: Bools) -> Floats:
    """For each row, the share of the other side's rows against which it is ranked rightly (DeLong et al. 1988)."""
    wins = np.empty(len(scores))
    for side, signed in ((positive, scores), (~positive, -scores)):
        rivals = np.sort(signed[~side])
        beaten = rivals.searchsorted(signed[side], "left") + rivals.searchsorted(signed[side], "right")
        wins[side] = beaten / (2 * len(rivals))
    return wins


def _forest(rows: Rows, rng: np.random.Generator) -> RandomForestClassifier:
    leaves = _LEAVES_BY_CLASSES // len(np.unique(rows.label))
    forest = RandomForestClassifier(
        _TREES, min_samples_leaf=3, max_leaf_nodes=leaves, random_state=int(rng.integers(2**32))
    )
    return forest.fit(rows.ranks[:, 1:], rows.label)
