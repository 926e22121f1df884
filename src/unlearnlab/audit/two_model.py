"""The attack that compares a model from before unlearning with the one after it (Chen et al. 2021)."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Literal

import numpy as np
import scipy

from unlearnlab._seeds import stream
from unlearnlab.audit.arrays import Bools, Floats, Ints, require_finite
from unlearnlab.audit.attack import Comparison, Design, Measure, detection
from unlearnlab.audit.estimate import Estimate
from unlearnlab.audit.evidence import Grouping, by_pair, members_first, require_audit_shape
from unlearnlab.audit.intervals import Share, mean_and_reach
from unlearnlab.audit.levels import both_levels
from unlearnlab.audit.logistic import fit
from unlearnlab.audit.margins import margins
from unlearnlab.audit.questions import Answers

FOLDS = 4
MAX_TRAINING_ROWS = 20_000
TOP_CLASSES = 5

Features = Callable[[Ints, Ints], Floats]  # from a model index and a row index, both [n], to [n, features]


class TwoModel(Comparison):
    """A classifier on a model's outputs from both before and after unlearning.

    It detects people even after true retraining, so it decides no verdict.
    """

    citation: ClassVar[str] = "Chen et al. 2021"
    design: ClassVar[Design] = "paired"
    bytes_per_output: ClassVar[int] = 50
    bytes_per_logit: ClassVar[int] = 12
    table: ClassVar[str] = "two_model"
    caption: ClassVar[str] = (
        "An attacker who holds the model from before as well. Gold's row is what true retraining gives away."
    )

    kind: Literal["two_model"] = "two_model"

    def estimates(self, models: Answers, others: Answers, member: Bools, resamples: int, seed: int) -> list[Estimate]:
        rows = models.parts["candidates"]
        return two_model(
            others.of_all("candidates"), models.of_all("candidates"), rows.labels, rows.identity, member, seed
        )

    @classmethod
    def measures(cls) -> Sequence[Measure]:
        ideal = "Gold's, which is retraining"
        count = "The share of rows on which seeing both models helps the attacker."
        rate = "The attacker's mean gain in confidence from seeing both models."
        return (
            *detection("two_model", "identity", ideal),
            *detection("two_model", "row", ideal, "two_model AUC"),
            Measure("two_model_row_degradation_count", "Degradation count", count, ideal),
            Measure("two_model_row_degradation_rate", "Degradation rate", rate, ideal),
        )


def two_model(before: Floats, after: Floats, labels: Ints, identity: Ints, member: Bools, seed: int) -> list[Estimate]:
    """Attack the logits `before` and `after` [models, rows, classes], and compare with `before` alone."""
    require_audit_shape(member, identity, before.shape[:2])
    require_finite(before=before, after=after)
    if before.shape != after.shape:
        raise ValueError(f"logits from before and after differ in shape: {before.shape}, {after.shape}")

    def one(model: Ints, row: Ints) -> Floats:
        return _outputs(before[model, row], labels[row])

    def two(model: Ints, row: Ints) -> Floats:
        return _change(before[model, row], after[model, row], labels[row])

    grouping = Grouping.of(identity)
    is_member = member[:, identity]
    alone, together = (
        members_first(by_pair(odds[:, grouping.order]), is_member[::2, grouping.order])
        for odds in (_cross_fit(one, is_member, seed), _cross_fit(two, is_member, seed))
    )
    aucs = [(scores.level, scores.auc()) for scores in both_levels("two_model", together, grouping)]
    estimates = [Estimate("two_model", level, "auc", auc.value, *auc.interval()) for level, auc in aucs]
    return estimates + degradation(together, alone, grouping)


def degradation(together: Floats, alone: Floats, grouping: Grouping) -> list[Estimate]:
    """How often, and by how much, the second model raises the attacker's confidence in the truth.

    Both take log-odds of membership [2, pairs, rows], the members' first.
    """
    truth = np.array([1.0, -1.0])[:, None, None]
    gain = scipy.special.expit(truth * together) - scipy.special.expit(truth * alone)
    count = Share.of(grouping.sums((truth * together > truth * alone).mean(axis=0)), grouping.sizes)
    rate, reach = mean_and_reach(grouping.sums(gain.mean(axis=0)), grouping.sizes)
    return [
        Estimate("two_model", "row", "degradation_count", count.value, *count.interval()),
        Estimate("two_model", "row", "degradation_rate", rate, max(rate - reach, -1.0), min(rate + reach, 1.0)),
    ]


def _cross_fit(features: Features, is_member: Bools, seed: int) -> Floats:
    """Log-odds [models, rows], each from a classifier that saw neither model of that pair."""
    rng = stream(seed, "two_model")
    models, rows = is_member.shape
    fold_of = np.arange(models // 2) % FOLDS
    odds = np.empty(is_member.shape, dtype=np.float32)
    for fold in range(FOLDS):
        pairs = np.flatnonzero(fold_of != fold)
        drawn = rng.choice(len(pairs) * rows, min(len(pairs) * rows, MAX_TRAINING_ROWS // 2), replace=False)
        # Each drawn row comes from both models of its pair: once as a member, once not.
        first = 2 * pairs[drawn // rows]
        model = np.append(first, first + 1)
        row = np.tile(drawn % rows, 2)
        classifier = fit(features(model, row), is_member[model, row])
        for held_out in np.flatnonzero(np.repeat(fold_of, 2) == fold):
            odds[held_out] = classifier.log_odds(features(np.full(rows, held_out), np.arange(rows)))
    return odds


def _outputs(logits: Floats, labels: Ints) -> Floats:
    """The margin, compressed so that huge ones stay usable; its probability; the largest probabilities."""
    logits = logits.astype(np.float64)
    margin = margins(logits, labels)
    largest = np.sort(scipy.special.softmax(logits, axis=1), axis=1)[:, -TOP_CLASSES:]
    return np.column_stack([np.arcsinh(margin), scipy.special.expit(margin), largest])


def _change(before: Floats, after: Floats, labels: Ints) -> Floats:
    """Both models' outputs, which span their signed differences, and two unsigned distances."""
    old = _outputs(before, labels)
    new = _outputs(after, labels)
    distance = np.linalg.norm(scipy.special.softmax(before, axis=1) - scipy.special.softmax(after, axis=1), axis=1)
    return np.column_stack([old, new, np.abs(old[:, 0] - new[:, 0]), distance])
