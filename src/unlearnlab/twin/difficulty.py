"""Making a twin as hard to learn as its table.

Gaussians with a table's moments can be harder than the table, whose classes may lie along curves that a network
follows, or easier. So one small learner is tried on held-out people of both, and if it does better or worse on the
table than on twins of the same size, the classes are moved apart or together until it does alike.
"""

from collections.abc import Sequence

import numpy as np

from unlearnlab._seeds import stream
from unlearnlab.twin._stored import Floats
from unlearnlab.twin.columns import Column, latents_of, reliabilities
from unlearnlab.twin.gaussians import Gaussians
from unlearnlab.twin.layout import Layout
from unlearnlab.twin.matching import drawn_scores

TRIED_ROWS = 10_000
_APART = (1.25, 1.6)  # the factors to try in turn
_TOGETHER = (0.75, 0.5)
LIMITS = (_TOGETHER[-1], _APART[-1])
_FOLDS = 5
_WAVES = 300
_PENALTIES = (0.03, 0.3, 3, 30)


def separation(gaussians: Gaussians, columns: Sequence[Column], layout: Layout, real: Floats, share: float) -> float:
    """The factor for `Gaussians.apart`. `real` are the scores of a `share` of the table, whose `layout` this is.

    The luck of the table's own people is to be matched, but not that of a sample of them, or of the twins drawn here.
    """
    latents = latents_of(columns)
    shown = reliabilities(columns)

    def errors(factor: float) -> Floats:
        moved = gaussians.apart(factor)
        count = np.clip(4 * TRIED_ROWS // len(real), 5, 16)
        twins = (drawn_scores(moved, latents, layout, stream("difficulty", each)) for each in range(count))
        return np.array([_held_out_error(scores * np.sqrt(shown), layout) for scores in twins])

    own = errors(1)
    gap = _held_out_error(real * np.sqrt(shown), layout) - own.mean()
    noise = own.var(ddof=1) * (1 - share + 1 / len(own))
    if gap**2 <= 4 * noise:
        return 1.0
    wanted = np.sqrt(gap**2 - noise)
    factors = [1.0]
    closed = [0.0]
    for factor in _APART if gap < 0 else _TOGETHER:
        if closed[-1] < wanted and (reached := np.sign(gap) * (errors(factor).mean() - own.mean())) > closed[-1]:
            factors.append(factor)
            closed.append(reached)
    return float(np.interp(wanted, closed, factors))


def _held_out_error(scores: Floats, layout: Layout) -> float:
    """The Brier score of ridge regression on random Fourier features (Rahimi and Recht 2007), by folds of people."""
    rng = stream("learner")
    scores = scores / np.sqrt(scores.var(axis=0).sum() + 1e-12)
    angles = scores @ rng.normal(0, np.sqrt(2), (scores.shape[1], _WAVES)) + rng.uniform(0, 2 * np.pi, _WAVES)
    inputs = np.hstack([scores, np.cos(angles.astype(np.float32)) * np.sqrt(2 / _WAVES), np.full((len(scores), 1), 10)])
    wanted = np.eye(layout.classes)[layout.label]
    fold = (rng.permutation(len(layout.sizes)) % _FOLDS)[layout.person]
    parts = [(inputs[fold == each], wanted[fold == each]) for each in range(_FOLDS)]
    grams = [own.T @ own for own, _ in parts]
    gram = sum(grams)
    products = inputs.T @ wanted
    errors = np.zeros(len(_PENALTIES))
    for (own, labels), left_out in zip(parts, grams, strict=True):
        for place, penalty in enumerate(_PENALTIES):
            weights = np.linalg.solve(gram - left_out + penalty * np.eye(len(left_out)), products - own.T @ labels)
            errors[place] += ((own @ weights - labels) ** 2).sum()
    return float(errors.min() / len(scores))
