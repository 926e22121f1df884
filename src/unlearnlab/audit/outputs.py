"""The attack on everything that a model outputs. A margin is one number, and a leak can lie in any of the others."""

from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np

from unlearnlab.audit.arrays import Floats
from unlearnlab.audit.attack import ANY_MODEL, ModelKind, SignalAttack
from unlearnlab.audit.questions import Answers

TOP_CLASSES = 5


class Outputs(SignalAttack):
    """Every logit, their sum included, and not only the true class's margin.

    It finds a leak that a method has moved out of the margin.
    """

    citation: ClassVar[str] = "Shokri et al. 2017"
    suits: ClassVar[tuple[ModelKind, ...]] = ANY_MODEL
    bytes_per_logit: ClassVar[int] = 45

    kind: Literal["outputs"] = "outputs"

    def signals(self, answers: Answers) -> Iterator[Floats]:
        logits = answers.of_all("candidates").astype(np.float64)  # [models, rows, classes]
        labels = answers.parts["candidates"].labels[None, :, None]
        if logits.ndim == 2:  # a score is all that such a model gives
            yield logits[..., None]
            return
        if labels.dtype.kind == "f":  # a regression's errors
            yield logits - labels
            yield -np.abs(logits - labels)
            return
        rotated = logits @ _principal_directions(logits)
        yield rotated
        yield rotated[..., :1]  # where models differ least, even a faint leak stands out
        yield logits.sum(axis=2, keepdims=True)
        yield _log_sum_exp(logits)
        yield np.take_along_axis(logits, labels, axis=2)
        yield np.diff(np.sort(logits, axis=2)[..., -TOP_CLASSES:], axis=2)
        if (classes := logits.shape[2]) > 2:
            wrong = np.take_along_axis(logits, (labels + np.arange(1, classes)) % classes, axis=2)
            yield wrong - _log_sum_exp(wrong)


def _principal_directions(logits: Floats) -> Floats:  # [classes, classes], the least variance first
    deviations = (logits - logits.mean(axis=0)).reshape(-1, logits.shape[2])
    return np.linalg.eigh(deviations.T @ deviations).eigenvectors


def _log_sum_exp(logits: Floats) -> Floats:
    largest = logits.max(axis=2, keepdims=True)
    total: Floats = largest + np.log(np.exp(logits - largest).sum(axis=2, keepdims=True))
    return total
