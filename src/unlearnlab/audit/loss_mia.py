"""The membership attack of Gianusso (2025, section 4), and its matched form."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from unlearnlab._errors import InputError
from unlearnlab._seeds import stream
from unlearnlab.audit.arrays import Floats, Ints, require_finite
from unlearnlab.audit.logistic import fit
from unlearnlab.audit.settings import Feature, LossMia


@dataclass(frozen=True)
class Rows:
    """One model's outputs on some rows."""

    logits: Floats  # [rows, classes]
    embedding: Floats  # [rows, width]; read only for the embedding feature
    labels: Ints  # [rows]
    identity: Ints  # [rows]; read only when matched


def loss_mia(settings: LossMia, members: Rows, others: Rows, seed: int) -> float:
    """The cross-validated accuracy of telling `members` from `others`."""
    member_rows, other_rows, fold = balanced_folds(settings, members, others, seed)
    x = np.concatenate(
        [features(settings.features, members)[member_rows], features(settings.features, others)[other_rows]]
    )
    is_member = np.arange(len(x)) < len(member_rows)
    correct = 0
    for held_out in np.tile(fold, 2) == np.unique(fold)[:, None]:
        guess = fit(x[~held_out], is_member[~held_out]).log_odds(x[held_out]) > 0
        correct += int((guess == is_member[held_out]).sum())
    return correct / len(x)


def features(names: list[Feature], rows: Rows) -> Floats:
    """[rows, columns]: the named features, side by side."""
    require_finite(logits=rows.logits)
    if "embedding" in names:
        require_finite(embedding=rows.embedding)
    log_p = log_softmax(rows.logits.astype(np.float64), axis=1)
    p = np.exp(log_p)
    columns = {
        "loss": -log_p[np.arange(len(p)), rows.labels],
        "confidence": p.max(axis=1),
        "entropy": -(p * log_p).sum(axis=1),
        "correctness": rows.logits.argmax(axis=1) == rows.labels,
        "probabilities": p,
        "logits": rows.logits,
        "embedding": rows.embedding,
    }
    return np.column_stack([columns[name] for name in names]).astype(np.float64)


def balanced_folds(settings: LossMia, members: Rows, others: Rows, seed: int) -> tuple[Ints, Ints, Ints]:
    """Rows of `members`, as many rows of `others`, and the fold that the i-th of each belongs to.

    Every fold is balanced on its own. Otherwise a fold rich in members leaves a training set poor in them,
    and the classifier's prior alone scores below chance.
    """
    rng = stream(seed, "loss_mia")
    sides = [_groups(rows, settings.matched) for rows in (members, others)]
    counts = [len(np.unique(side)) for side in sides]
    if min(counts) < 2:
        raise InputError(
            f"loss_mia cross-validates over {'identities' if settings.matched else 'rows'}, so it needs 2 "
            f"on each side, and has {counts[0]} forgotten and {counts[1]} unseen. Enlarge that part in split."
        )
    folds = min(settings.folds, *counts)
    dealt = [rng.permutation(count)[side] % folds for count, side in zip(counts, sides, strict=True)]
    chosen = []
    for fold in range(folds):
        first, second = (rng.permutation(np.flatnonzero(side == fold)) for side in dealt)
        size = min(len(first), len(second))
        chosen.append(np.stack([first[:size], second[:size], np.full(size, fold)]))
    member_rows, other_rows, fold_of = np.concatenate(chosen, axis=1)
    return member_rows, other_rows, fold_of


def _groups(rows: Rows, matched: bool) -> Ints:
    """The unit that a fold keeps whole, numbered from 0, for each row."""
    return np.unique(rows.identity, return_inverse=True)[1] if matched else np.arange(len(rows.labels))
