"""Adam, AdamW and SGD on stacked weights. Each model has its own step count, and may sit out a step."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from unlearnlab._settings import Settings
from unlearnlab.models.kernel.calls import Descending, Kernel, TrainingRows
from unlearnlab.models.lazy import Tensor, torch
from unlearnlab.models.rows import Rows

_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0, "amsgrad": False}

Schedule = Literal["constant", "linear", "cosine"]


class Descent(Settings):
    """The settings shared by training and by every method that takes gradient steps."""

    optimizer: Literal["adam", "adamw", "sgd"] = Field("adam", description="The optimiser, as in `torch.optim`.")
    lr: float = Field(1e-3, gt=0, description="The learning rate.")
    schedule: Schedule = Field(
        "constant", description="How `lr` changes: `linear` and `cosine` lower it towards zero at the last step."
    )
    momentum: float = Field(0.9, ge=0, lt=1, description="The momentum of `sgd`. The other optimisers ignore it.")
    weight_decay: float = Field(
        0.0,
        ge=0,
        description="This times each weight is added to its gradient. `adamw` shrinks the weights directly instead.",
    )
    batch_size: int = Field(128, ge=1, le=65_536, description="Rows in each step.")

    def as_trained(self, rows: Rows) -> Rows:
        """`rows` as training with these settings takes them."""
        return rows

    def rates(self, progress: NDArray[np.float64]) -> NDArray[np.float64]:
        """The learning rate after each of these shares of the schedule."""
        if self.schedule == "cosine":  # numpy's cosine may differ with the processor's vector instructions
            return np.array([self.lr * (1 + math.cos(math.pi * share)) / 2 for share in progress])
        return self.lr * (1 - progress if self.schedule == "linear" else np.ones(len(progress)))


class Optimizer:
    """Steps each model's flat row of weights by itself, so that a model left out is not touched at all."""

    def __init__(self, weights: Tensor, settings: Descent, trainable: Tensor | None = None) -> None:
        self._weights = weights.detach()
        self._settings = settings
        self._trainable = trainable
        steps = weights.new_zeros(len(weights))
        state = [self._weights, torch.zeros_like(weights), torch.zeros_like(weights), steps]
        self._state = list(zip(*state, strict=True))  # per model: weights, two moments, step count

    def step(self, gradient: Tensor, active: NDArray[np.bool_], progress: NDArray[np.float64]) -> None:
        """Move the `active` models. The others keep their weights, moments and step counts."""
        from torch.optim.adam import adam

        settings = self._settings
        if settings.weight_decay and settings.optimizer != "adamw":
            gradient = gradient.add(self._weights, alpha=settings.weight_decay)
        if self._trainable is not None:
            gradient = gradient.where(self._trainable, 0)
        rates = settings.rates(progress)
        rows = gradient.contiguous().unbind()
        for rate in set(rates[active].tolist()):
            models = np.flatnonzero(active & (rates == rate)).tolist()
            weights, first, second, steps = map(list, zip(*(self._state[i] for i in models), strict=True))
            gradients = [rows[i] for i in models]
            if settings.weight_decay and settings.optimizer == "adamw":
                self._shrink(models, 1 - rate * settings.weight_decay)
            if settings.optimizer != "sgd":
                adam(weights, gradients, first, second, [], steps, fused=True, lr=rate, maximize=False, **_ADAM)
            else:
                for row, velocity, own in zip(weights, first, gradients, strict=True):
                    row.add_(velocity.mul_(settings.momentum).add_(own), alpha=-rate)

    def _shrink(self, models: list[int], kept: float) -> None:
        """AdamW's decay, which torch's own would also apply to the weights that may not move."""
        for model in models:
            row = self._weights[model]
            if self._trainable is None:
                row.mul_(kept)
            else:
                row.copy_((row * kept).where(self._trainable.expand_as(self._weights)[model], row))


class KernelOptimizer:
    """The same steps as `Optimizer`'s, taken by the kernel."""

    def __init__(self, kernel: Kernel, weights: Tensor, settings: Descent, trainable: Tensor | None = None) -> None:
        self._kernel = kernel
        self._settings = settings
        self._stack = descending(weights, settings, trainable)
        self._steps = np.zeros(len(weights), np.int64)

    def step(self, gradient: Tensor, active: NDArray[np.bool_], progress: NDArray[np.float64]) -> None:
        self._kernel.step(self._stack, gradient.numpy(), active, self._settings.rates(progress), self._steps)

    def step_on(self, rows: Rows, progress: float) -> None:
        """For a stack of one model: the gradient of the loss on `rows` and the step, in one call."""
        (size,) = rows.sizes.tolist()
        rates = self._settings.rates(np.array([progress]))
        taken = int(self._steps[0])
        self._kernel.train(self._stack.model(0), training_rows(rows, 0), np.arange(size)[None], size, rates, taken)
        self._steps += 1


def descending(weights: Tensor, settings: Descent, trainable: Tensor | None) -> Descending:
    """A new optimiser for `weights`, as the kernel takes it."""
    return Descending(
        weights=weights.detach().numpy(),
        first=torch.zeros_like(weights).numpy(),  # torch aligns its memory for the widest vectors, and numpy does not
        second=torch.zeros_like(weights).numpy(),
        trainable=None if trainable is None else trainable.expand_as(weights).contiguous().numpy(),
        adam=settings.optimizer != "sgd",
        momentum=settings.momentum,
        weight_decay=settings.weight_decay,
        decoupled=settings.optimizer == "adamw",
    )


def training_rows(rows: Rows, model: int) -> TrainingRows:
    """One model's rows, as the kernel takes them."""
    index = rows.index[model]
    numeric = rows.examples.numeric.flatten(1).numpy()[:-1]  # the last row only pads torch's batches
    hot = rows.examples.hot.numpy()[:-1]
    if rows.scaler is None:
        return TrainingRows(numeric, hot, index, rows.labels[model])
    mean, deviation = (each[model].flatten().numpy()[: numeric.shape[1]] for each in rows.scaler)
    return TrainingRows((numeric[index] - mean) / deviation, hot[index], np.arange(len(index)), rows.labels[model])
