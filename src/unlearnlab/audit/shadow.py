"""The shadow attack (Shokri et al. 2017), as Felps et al. (2020) use it: a logistic regression for each class."""

from dataclasses import dataclass

import numpy as np
import scipy

from unlearnlab.audit.arrays import Bools, Floats, Ints, require_finite
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.rows import Rows
from unlearnlab.models.settings import Training
from unlearnlab.models.trainer import fit


@dataclass(frozen=True)
class ShadowAttack:
    weights: Floats  # [classes, classes + 1]: for each true class, a weight per probability and the intercept
    processed: int = 0  # the rows that its shadow model processed, which a method that stops on it is charged

    @classmethod
    def fit(cls, logits: Floats, labels: Ints, member: Bools, processed: int = 0) -> "ShadowAttack":
        """From a shadow model's `logits` on rows that it did and did not train on.

        Both sides weigh the same. A class that lacks one of them takes a regression over all classes, on the
        probability of the true one.
        """
        from sklearn.linear_model import LogisticRegression  # slow to import, and only fitting needs it

        require_finite(logits=logits)
        classes = logits.shape[1]
        probabilities = scipy.special.softmax(logits.astype(np.float64), axis=1)
        weights = np.zeros((classes, classes + 1))
        for label in range(classes):
            if len(np.unique(member[own := labels == label])) == 2:
                fitted = LogisticRegression(class_weight="balanced").fit(probabilities[own], member[own])
                weights[label] = np.append(fitted.coef_, fitted.intercept_)
            else:
                true = probabilities[np.arange(len(labels)), labels, None]
                pooled = LogisticRegression(class_weight="balanced").fit(true, member)
                weights[label, [label, -1]] = np.append(pooled.coef_, pooled.intercept_)
        return cls(weights, processed)

    def __call__(self, logits: Floats, labels: Ints) -> Floats:
        """Each row's signed confidence: the log-odds that it was trained on. Above zero means "in"."""
        own = self.weights[labels]
        with np.errstate(invalid="ignore"):  # a model that diverged is reported elsewhere
            probabilities = scipy.special.softmax(logits.astype(np.float64), axis=1)
            confidence: Floats = (probabilities * own[:, :-1]).sum(1) + own[:, -1]
        return confidence


def shadow_members(identity: Ints, rng: np.random.Generator) -> Bools:
    """[rows]: those of a random half of the identities."""
    names, person = np.unique(identity, return_inverse=True)
    member: Bools = (rng.permutation(len(names)) < (len(names) + 1) // 2)[person]
    return member


def shadow_attacks(shadows: Ensemble, pool: Rows, members: Rows, training: Training) -> list[ShadowAttack | None]:
    """Train the new models `shadows` on their `members`, and fit each one's attack on its `pool`, which holds them.

    A model that diverged gives None.
    """
    fit(shadows, members, training.epochs, training)
    processed = shadows.processed.tolist()
    return [
        ShadowAttack.fit(logits, pool.labels[i], np.isin(pool.index[i], members.index[i]), processed[i])
        if np.isfinite(logits).all()
        else None
        for i, logits in enumerate(shadows.logits(pool))
    ]
