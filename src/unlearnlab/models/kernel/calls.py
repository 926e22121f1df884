"""The kernel's functions, on numpy arrays. Every shape and index is checked here, since the C code checks none."""

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

with suppress(ImportError):  # where it was not built, `choice` offers no path, and so no Kernel is made
    from unlearnlab.models.kernel import _native

Floats = NDArray[np.float32]
Index = NDArray[np.int64]
Labels = NDArray[Any]  # int64 classes, whose loss is the cross-entropy, or float32 numbers, with the squared error

_LEFT_OUT = np.zeros(0)
# The first layer skips zeros where a row fills at most this share of the features, and so many rows pass through it.
_SPARSE_SHARE = 0.25
_SPARSE_ROWS = 256


@dataclass(frozen=True)
class Descending:
    """Weights and their optimiser. The arrays have one shape: [size] for a model, or [models, size] for a stack."""

    weights: Floats
    first: Floats  # Adam's mean gradient, or SGD's velocity
    second: Floats  # Adam's mean squared gradient
    trainable: NDArray[np.bool_] | None
    adam: bool
    momentum: float
    weight_decay: float
    decoupled: bool = False  # whether the decay shrinks the weights themselves, as in AdamW

    def model(self, place: int) -> "Descending":
        """A view of one model of a stack."""
        weights, first, second = (array[place] for array in (self.weights, self.first, self.second))
        trainable = None if self.trainable is None else self.trainable[place]
        return replace(self, weights=weights, first=first, second=second, trainable=trainable)

    def checked(self) -> tuple[Floats, Floats, Floats, NDArray[Any], bool, bool, float, float]:
        for name in ("weights", "first", "second"):
            array = getattr(self, name)
            if _array(name, array, np.float32, self.weights.shape) is not array or not array.flags.writeable:
                raise ValueError(f"{name} must be contiguous and writable, since the kernel changes it in place")
        trainable = self.trainable
        mask = _LEFT_OUT if trainable is None else _array("trainable", trainable, np.bool_, self.weights.shape)
        return self.weights, self.first, self.second, mask, self.adam, self.decoupled, self.momentum, self.weight_decay


@dataclass(frozen=True)
class TrainingRows:
    """One model's rows, as places among encoded examples."""

    numeric: Floats  # [examples, columns]
    hot: Index  # [examples, columns]: the features that are 1
    index: Index  # [rows]
    labels: Labels  # [rows]


class Kernel:
    """One path of the kernel, for perceptrons of one shape.

    In a batch, `x` is [models, rows, features], and only model i's first `counts[i]` rows are read.
    """

    def __init__(self, path: str, widths: Sequence[int]) -> None:
        if len(widths) < 2 or not all(0 < width < 2**31 for width in widths):
            raise ValueError(f"a perceptron needs features and classes, and positive widths, not {list(widths)}")
        self._path = path
        self._widths = np.array(widths, np.int64)
        self._features = widths[0]
        self._classes = widths[-1]
        self._parameters = sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(widths))

    def train(
        self,
        model: Descending,
        rows: TrainingRows,
        orders: Index,  # [epochs, rows]
        batch_size: int,
        rates: NDArray[np.float64],  # [steps]
        steps_taken: int,
    ) -> None:
        """Take a step on the mean loss at each of `rates`, from the start of the first of `orders`."""
        self._weights(model.weights[None])
        numeric, hot, index = self._examples(rows)
        labels = self._labels(rows.labels, index.shape)
        orders = _places("orders", orders, (None, len(index)), len(index))
        rates = _array("rates", rates, np.float64, (None,))
        if batch_size < 1 or steps_taken < 0 or len(rates) > len(orders) * math.ceil(len(index) / batch_size):
            raise ValueError(f"{orders.shape} rows in batches of {batch_size} do not make {len(rates)} more steps")
        start = (self._path, self._widths, *model.checked(), numeric, numeric.shape[1], hot, hot.shape[1])
        passing = len(rates) * min(batch_size, len(index))
        sparse = model.trainable is None and self._is_sparse(numeric, hot, index, passing)
        _native.train(*start, index, *labels, orders, batch_size, rates, steps_taken, sparse)

    def read_sparse(self, weights: Floats, rows: TrainingRows, embeddings: bool) -> Floats | None:
        """One model's logits or embeddings [rows, width]. None, unless it pays to skip the rows' zeros."""
        (weights,) = self._weights(weights[None])
        numeric, hot, index = self._examples(rows)
        if not self._is_sparse(numeric, hot, index, len(index)):
            return None
        depth = len(self._widths) - 1 - embeddings
        out = np.zeros((len(index), self._widths[depth]), np.float32)
        examples = (numeric, numeric.shape[1], hot, hot.shape[1])
        _native.read_sparse(self._path, self._widths, weights, *examples, index, depth, out)
        return out

    def logits(self, weights: Floats, x: Floats, counts: Index) -> Floats:  # [models, rows, classes]
        return self._read(weights, x, counts, len(self._widths) - 1)

    def embeddings(self, weights: Floats, x: Floats, counts: Index) -> Floats:  # [models, rows, width]
        return self._read(weights, x, counts, len(self._widths) - 2)

    def loss(self, weights: Floats, x: Floats, counts: Index, labels: Labels) -> tuple[Floats, Floats]:
        """Each model's mean loss [models], and its gradient [models, size]."""
        return self._differentiate(weights, x, counts, self._labels(labels, x.shape[:2]), _LEFT_OUT, squared=False)

    def squared_gradients(self, weights: Floats, x: Floats, counts: Index, labels: Labels) -> Floats:
        """The square of each row's own gradient of the loss, summed over the rows."""
        return self._differentiate(weights, x, counts, self._labels(labels, x.shape[:2]), _LEFT_OUT, squared=True)[1]

    def gradient(self, weights: Floats, x: Floats, counts: Index, deltas: Floats) -> Floats:
        """The gradient of any loss, given `deltas`, which is its gradient at the logits."""
        deltas = _array("deltas", deltas, np.float32, (*x.shape[:2], self._classes))
        return self._differentiate(weights, x, counts, (_LEFT_OUT, _LEFT_OUT), deltas, squared=False)[1]

    def step(
        self, stack: Descending, gradient: Floats, active: NDArray[np.bool_], rates: NDArray[np.float64], steps: Index
    ) -> None:
        """Move the `active` models, and add one to the `steps` that they have taken."""
        models = len(self._weights(stack.weights))
        gradient = _array("gradient", gradient, np.float32, stack.weights.shape)
        active = _array("active", active, np.bool_, (models,))
        rates = _array("rates", rates, np.float64, (models,))
        counted = _places("steps", steps, (models,), 2**62).copy()
        _native.step(self._path, *stack.checked(), gradient, active, rates, counted)
        steps[:] = counted

    def softmax(self, logits: Floats) -> tuple[Floats, Floats]:
        """The probabilities and their logarithms. All three are [models, classes, rows]."""
        logits = _array("logits", logits, np.float32, (None, None, None))
        if not logits.shape[1]:
            raise ValueError("a softmax needs at least one class")
        probabilities = np.empty_like(logits)
        logarithms = np.empty_like(logits)
        _native.softmax(self._path, logits, len(logits), logits.shape[1], logits.shape[2], probabilities, logarithms)
        return probabilities, logarithms

    def _examples(self, rows: TrainingRows) -> tuple[Floats, Index, Index]:
        numeric = _array("numeric", rows.numeric, np.float32, (None, None))
        hot = _array("hot", rows.hot, np.int64, (len(numeric), None))
        if numeric.shape[1] > self._features or (numeric.shape[1] < self._features and not hot.shape[1]):
            raise ValueError(f"rows of {numeric.shape[1]} numbers do not fit {self._features} features")
        index = _places("index", rows.index, (None,), len(numeric))
        if hot.shape[1]:
            _places("hot", hot[index], (None, None), self._features)
        return numeric, hot, index

    def _is_sparse(self, numeric: Floats, hot: Index, index: Index, passing: int) -> bool:
        """The sums keep their order, and so their bits, only if each row's ones follow its numbers and rise."""
        few = numeric.shape[1] + hot.shape[1] <= _SPARSE_SHARE * self._features
        if not (few and passing >= _SPARSE_ROWS and len(self._widths) > 2):
            return False
        own = hot[index]
        return bool((own[:, 0] >= numeric.shape[1]).all() and (own[:, 1:] > own[:, :-1]).all())

    def _read(self, weights: Floats, x: Floats, counts: Index, depth: int) -> Floats:
        batch = self._batch(weights, x, counts)
        out = np.zeros((*x.shape[:2], self._widths[depth]), np.float32)
        _native.read(self._path, self._widths, *batch, depth, out)
        return out

    def _differentiate(
        self,
        weights: Floats,
        x: Floats,
        counts: Index,
        labels: tuple[Labels, Labels],
        deltas: NDArray[Any],
        squared: bool,
    ) -> tuple[Floats, Floats]:
        batch = self._batch(weights, x, counts)
        losses = np.zeros(len(weights), np.float32)
        gradient = np.empty(weights.shape, np.float32)
        gradient[counts == 0] = 0  # the kernel writes all the rest
        gradient[:, self._parameters :] = 0
        _native.differentiate(self._path, self._widths, *batch, *labels, deltas, squared, gradient, losses)
        return losses, gradient

    def _labels(self, labels: Labels, shape: tuple[int, ...]) -> tuple[Labels, Labels]:
        """The classes and the numbers. One of the two is left out."""
        if self._classes == 1 and labels.dtype.kind == "f":
            return _LEFT_OUT, _array("labels", labels, np.float32, shape)
        return _places("labels", labels, shape, self._classes), _LEFT_OUT

    def _batch(self, weights: Floats, x: Floats, counts: Index) -> tuple[Floats, Floats, int, Index]:
        weights = self._weights(weights)
        x = _array("x", x, np.float32, (len(weights), None, self._features))
        return weights, x, x.shape[1], _places("counts", counts, (len(weights),), x.shape[1] + 1)

    def _weights(self, weights: Floats) -> Floats:
        weights = _array("weights", weights, np.float32, (None, None))
        if weights.shape[1] < self._parameters:
            raise ValueError(f"a model has {self._parameters} weights, not {weights.shape[1]}")
        return weights


def _array(name: str, array: NDArray[Any], dtype: type, shape: tuple[int | None, ...]) -> NDArray[Any]:
    """`array`, or a copy if C cannot read it as it lies in memory. None in `shape` allows any length."""
    fits = array.ndim == len(shape) and array.dtype == dtype
    for axis, wanted in enumerate(shape):
        fits = fits and wanted in (None, array.shape[axis])
    if not fits:
        raise ValueError(f"{name} must be {np.dtype(dtype)} of shape {shape}, not {array.dtype} of shape {array.shape}")
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def _places(name: str, array: Index, shape: tuple[int | None, ...], end: int) -> Index:
    array = _array(name, array, np.int64, shape)
    if array.size and array.view(np.uint64).max() >= end:  # read without its sign, a negative number is huge
        raise ValueError(f"{name} must lie between 0 and {end - 1}, not between {array.min()} and {array.max()}")
    return array
