"""The attack that fits a new linear head to each hidden layer, on retained rows, and reads its margin."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from unlearnlab.audit.arrays import Floats, Ints
from unlearnlab.audit.attack import Access, SignalAttack
from unlearnlab.audit.margins import bounded_margins
from unlearnlab.audit.questions import Answer, CannotApplyError, Context, Question
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.lazy import Module
from unlearnlab.models.rows import Rows

MAX_LAYERS = 48  # of a deeper model, so many are taken at even steps
RIDGE = 1e-3  # the penalty for each row, on standardised units
SHARPNESS = 10  # turns the head's scores, which lie near 0 and 1, into logits


@dataclass(frozen=True)
class Head:
    """Ridge regression from a layer's units to the one-hot class."""

    centre: Floats  # [units]
    weights: Floats  # [units, classes]
    intercept: Floats  # [classes]

    @classmethod
    def fit(cls, units: Floats, labels: Ints, classes: int) -> "Head":
        centre = units.mean(axis=0, dtype=np.float64)
        spread = (units - centre).std(axis=0)
        scale = np.where(spread > 1e-6 * np.abs(centre), spread, np.inf)  # less is float32's rounding of a constant
        x = (units - centre) / scale
        truth = np.eye(classes)[labels]
        weights = np.linalg.solve(x.T @ x + RIDGE * len(x) * np.eye(x.shape[1]), x.T @ truth)
        return cls(centre, weights / scale[:, None], truth.mean(axis=0))

    def margins(self, units: Floats, labels: Ints) -> Floats:
        return bounded_margins(SHARPNESS * ((units - self.centre) @ self.weights + self.intercept), labels)


class ProbedMargins(Question):
    name = "probed"

    def ask(self, models: Ensemble, context: Context) -> Sequence[Answer]:
        retained = context.rows("retain_probe")
        candidates = context.rows("candidates")
        return [{"candidates": _probed(models.module(model), retained, candidates)} for model in range(len(models))]


class Probe(SignalAttack):
    """The margin of a linear head that is fitted, on retained rows, at each hidden layer."""

    citation: ClassVar[str] = "arXiv:2405.17878"
    sees: ClassVar[Access] = "weights"

    kind: Literal["probe"] = "probe"

    @property
    def questions(self) -> Sequence[Question]:
        return [ProbedMargins()]


def _probed(module: Module, retained: Rows, candidates: Rows) -> Floats:  # [candidate rows, layers]
    batches = [layers for layers, _ in _layers(module, retained)]
    names = [name for name in batches[0] if all(name in layers for layers in batches)]
    if not names:
        raise CannotApplyError("it has no hidden layer that torch computes")
    count = min(len(names), MAX_LAYERS)
    chosen = [names[(place + 1) * len(names) // count - 1] for place in range(count)]
    heads = {
        name: Head.fit(np.concatenate([each[name] for each in batches]), retained.labels[0], retained.examples.classes)
        for name in chosen
    }
    margins = [
        [
            head.margins(layers[name], labels) if name in layers else np.zeros(len(labels))
            for name, head in heads.items()
        ]
        for layers, labels in _layers(module, candidates)
    ]
    return np.concatenate(margins, axis=1, dtype=np.float32).T


def _layers(module: Module, rows: Rows) -> Iterator[tuple[dict[str, Floats], Ints]]:
    """The hidden layers and the labels, a batch at a time. All of an audit's models have the same `rows`."""
    from unlearnlab.models.hidden import hidden_layers  # it imports torch

    size = 4096 if isinstance(rows.examples.features, int) else 256
    for start in range(0, len(rows.index[0]), size):
        batch = slice(start, start + size)
        yield hidden_layers(module, rows.examples.inputs(rows.index[0][batch])), rows.labels[0][batch]
