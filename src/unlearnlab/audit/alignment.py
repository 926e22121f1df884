"""Signs that scores are not in the order that the caller says. Misplaced scores would hide a leak."""

from collections.abc import Sequence

import numpy as np

from unlearnlab._errors import InputError
from unlearnlab.audit.arrays import Bools, Floats, Ints, correlation
from unlearnlab.audit.evidence import Grouping
from unlearnlab.audit.signals import centred_ranks

_BY_CHANCE = 1e-5  # a bound on how often models that are in order are refused
_FEWEST_ROWS = 30  # for a correlation over rows to mean anything
_STEADY = 0.6  # a correlation over rows that shows two sets of scores to agree on which rows are hard
_UNRELATED = 0.2


def require_models_in_order(name: str, scores: Floats, member: Bools, identity: Ints, models: Sequence[int]) -> None:
    """Refuse a model that gives away another model's members better than its own, as when files sort 1, 10, 11, 2."""
    if len(member) == 1:
        return
    grouping = Grouping.of(identity)
    people = grouping.means(centred_ranks(scores)[:, grouping.order])  # [models, candidates]
    people -= people.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(people, axis=1, keepdims=True)
    z = people @ np.where(member, 1.0, -1.0).T / np.where(lengths > 0, lengths, 1)  # [scored model, design's model]
    bar = np.sqrt(2 * np.log(2 * z.size / _BY_CHANCE))  # by Hoeffding's bound
    for model, own in enumerate(np.abs(z.diagonal())):
        other = int(z[model].argmax())
        if z[model, other] > bar and own < z[model, other] / 2:
            raise InputError(
                f"the scores of {name!r} for model {models[model]} single out the members of model {models[other]}, "
                "and not its own; number the models as the design does (as text, 10 sorts before 2)"
            )


def require_untransposed(name: str, scores: Floats, full: Floats) -> None:
    """With as many rows as models, the shape cannot tell. Both must have their rows in the caller's order."""
    if scores.shape == full.shape == full.shape[::-1] and len(full) >= 16:
        usual = _profile(full)
        if correlation(_profile(scores.T), usual) > 0.9 and abs(correlation(_profile(scores), usual)) < _STEADY:
            raise InputError(f"{name!r} or full is transposed: one's rows follow the other's models; pass its .T")


def doubt_about_rows(name: str, scores: Floats, full: Floats, gold: Floats | None) -> str | None:
    """Models mostly agree on which rows are hard. A method may really change that, so this is no refusal."""
    if full.shape[1] < _FEWEST_ROWS:
        return None
    agreement = correlation(_profile(scores), _profile(full))
    if agreement < -_STEADY:
        return (
            f"The scores of {name} run against Full's: the rows that Full fits best are its worst (rank correlation "
            f"{agreement:.2f}). If one is a loss and the other is not, negate the loss and judge again."
        )
    if len(full) > 1 and len(scores) > 1:
        steady = min(_steadiness(full), _steadiness(scores)) > _STEADY
    else:
        steady = gold is not None and bool(np.ptp(scores)) and correlation(_profile(gold), _profile(full)) > _STEADY
    if steady and agreement < _UNRELATED:
        return (
            f"The scores of {name} do not follow Full's from row to row (rank correlation {agreement:z.2f}). If its "
            "rows are in another order, a leak would be hidden: check their order."
        )
    return None


def _profile(scores: Floats) -> Floats:  # [rows]
    """The ranks of the rows, by their median score."""
    return centred_ranks(np.median(scores, axis=0)[:, None])[:, 0]


def _steadiness(scores: Floats) -> float:
    """How far half of the models agree with the other half."""
    half = len(scores) // 2
    return correlation(_profile(scores[:half]), _profile(scores[half:]))
