"""The attack that fits a new linear head to each hidden layer, on retained rows, and reads its margin."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from unlearnlab.audit.arrays import Floats, Ints
from unlearnlab.audit.attack import Access, ModelKind, SignalAttack
from unlearnlab.audit.margins import bounded_margins
from unlearnlab.audit.questions import Answer, CannotApplyError, Context, Question
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.rows import Rows

if TYPE_CHECKING:
    from unlearnlab.models.hidden import HiddenLayers

MAX_SIGNALS = 48  # in a deeper model, neighbouring layers share one: the mean of their margins
RIDGE = 1e-3  # the penalty for each row, on standardised units
SHARPNESS = 10  # turns the head's scores, which lie near 0 and 1, into logits


@dataclass(frozen=True)
class Head:
    """Ridge regression from a layer's units to the one-hot class, or to a regression's label."""

    centre: Floats  # [units]
    weights: Floats  # [units, classes]
    intercept: Floats  # [classes]

    @classmethod
    def fit(cls, units: Floats, labels: Ints, classes: int) -> "Head":
        centre = units.mean(axis=0, dtype=np.float64)
        spread = (units - centre).std(axis=0)
        scale = np.where(spread > 1e-6 * np.abs(centre), spread, np.inf)  # less is float32's rounding of a constant
        x = (units - centre) / scale
        truth = labels[:, None] if classes == 1 else np.eye(classes)[labels]
        weights = np.linalg.solve(x.T @ x + RIDGE * len(x) * np.eye(x.shape[1]), x.T @ truth)
        return cls(centre, weights / scale[:, None], truth.mean(axis=0))

    def predicted(self, units: Floats) -> Floats:  # [rows, classes]
        return (units - self.centre) @ self.weights + self.intercept

    def margins(self, units: Floats, labels: Ints) -> Floats:
        predicted = self.predicted(units)
        return bounded_margins(predicted if len(self.intercept) == 1 else SHARPNESS * predicted, labels)


class IdleStateError(Exception):
    """A method's module may keep Full where no attack can read it, so that finding nothing in it shows nothing."""


class ProbedMargins(Question):
    name = "probed"
    version = 2

    def ask(self, models: Ensemble, context: Context) -> Sequence[Answer]:
        retained = context.rows("retain_probe")
        candidates = context.rows("candidates")
        return [{"candidates": _probed(hidden, retained, candidates)} for hidden in hidden_layers(models, context)]


class Probe(SignalAttack):
    """The margin of a linear head that is fitted, on retained rows, at each hidden layer.

    It finds intact features under a damaged last layer.
    """

    citation: ClassVar[str] = "Jeon et al. 2024"
    suits: ClassVar[tuple[ModelKind, ...]] = ("classifier", "regression")
    sees: ClassVar[Access] = "weights"

    kind: Literal["probe"] = "probe"

    @property
    def questions(self) -> Sequence[Question]:
        return [ProbedMargins()]


def hidden_layers(models: Ensemble, context: Context) -> Iterator["HiddenLayers"]:
    from unlearnlab.models.hidden import HiddenLayers, idle_bytes  # it imports torch

    if models.network is not context.network:
        retained = context.rows("retain_probe")
        architecture = context.network.module(context.network.initial(0))
        if idle := idle_bytes(models.module(0), architecture, retained.examples.inputs(retained.index[0][:256])):
            raise IdleStateError(f"the module holds {idle:,} bytes that never run; return it without them")
    return (HiddenLayers(models.module(model), context.seed) for model in range(len(models)))


def fitted_heads(hidden: "HiddenLayers", rows: Rows) -> dict[str, Head]:
    batches = [layers for layers, _ in layers_of(hidden, rows)]
    names = [name for name in batches[0] if all(name in layers for layers in batches)]
    if not names:
        raise CannotApplyError("it has no hidden layer that torch computes")
    return {
        name: Head.fit(np.concatenate([each[name] for each in batches]), rows.labels[0], rows.examples.classes)
        for name in names
    }


def _probed(hidden: "HiddenLayers", retained: Rows, candidates: Rows) -> Floats:  # [candidate rows, signals]
    heads = fitted_heads(hidden, retained)
    margins = [
        [
            head.margins(layers[name], labels) if name in layers else np.zeros(len(labels))
            for name, head in heads.items()
        ]
        for layers, labels in layers_of(hidden, candidates)
    ]
    groups = np.array_split(np.concatenate(margins, axis=1), min(len(heads), MAX_SIGNALS))
    return np.stack([group.mean(axis=0) for group in groups], axis=1, dtype=np.float32)


def layers_of(hidden: "HiddenLayers", rows: Rows) -> Iterator[tuple[dict[str, Floats], Ints]]:
    """The hidden layers and the labels, a batch at a time. All of an audit's models have the same `rows`."""
    size = 4096 if isinstance(rows.examples.features, int) else 256
    for start in range(0, len(rows.index[0]), size):
        batch = slice(start, start + size)
        yield hidden.of(rows.examples.inputs(rows.index[0][batch])), rows.labels[0][batch]
