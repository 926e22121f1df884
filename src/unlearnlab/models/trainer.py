"""The one training loop. Training and every method give it batches and a loss."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.epochs import fit_in_kernel
from unlearnlab.models.lazy import Tensor, torch
from unlearnlab.models.optimizers import Descent, KernelOptimizer, Optimizer
from unlearnlab.models.private import refuse_batch_norm
from unlearnlab.models.rows import Batch, Rows
from unlearnlab.models.settings import Training

Mask = NDArray[np.bool_]
TRACKING_STEPS = 40  # at BatchNorm's usual momentum, these leave under 2% of the earlier statistics


class Trainer:
    """Holds the optimiser's state, so that several calls of `descend` continue one another."""

    def __init__(self, ensemble: Ensemble, settings: Descent, trainable: Tensor | None = None) -> None:
        self._ensemble = ensemble
        self._optimizer: KernelOptimizer | Optimizer
        if kernel := ensemble.kernel:
            self._optimizer = KernelOptimizer(kernel, ensemble.weights, settings, trainable)
        else:
            self._optimizer = Optimizer(ensemble.weights, settings, trainable)

    def descend(
        self,
        loss: Callable[..., Tensor],
        batches: Iterable[Batch],
        *companions: Iterable[Batch],
        stop: Callable[[Mask], Mask] | None = None,
    ) -> None:
        """Take one step on `loss(batch, *companion batches)`, which is [models], for each of `batches`.

        After each step, `stop` is told which models moved and names those that are finished.
        """
        running = np.ones(len(self._ensemble), bool)
        for step in zip(batches, *companions, strict=False):
            running &= step[0].count > 0
            if not running.any():
                break
            gradient = gradient_of(self._ensemble, loss, *(batch.only(running) for batch in step))
            self._optimizer.step(gradient, running, step[0].progress)
            if stop:
                running &= ~stop(running)

    def step(self, gradient: Tensor, active: Mask, progress: NDArray[np.float64]) -> None:
        """For a caller that makes its own `gradient` [models, size]."""
        self._optimizer.step(gradient, active, progress)

    def step_on(self, rows: Rows, progress: float) -> None:
        """For an ensemble of one: a step on the mean loss of all `rows`, in evaluation mode."""
        if isinstance(self._optimizer, KernelOptimizer):
            self._optimizer.step_on(rows, progress)
            self._ensemble.processed += rows.sizes
        else:
            batch = replace(next(rows.in_order(rows.sizes[0])), progress=np.array([progress]))
            self.descend(partial(self._ensemble.loss, training=False), [batch])


def gradient_of(ensemble: Ensemble, loss: Callable[..., Tensor], *batches: Batch) -> Tensor:
    """Models share no weight, so the gradient of the summed loss holds each model's own."""
    weights = ensemble.weights.requires_grad_()
    try:
        with torch.enable_grad():
            return torch.autograd.grad(loss(*batches).sum(), weights)[0]
    finally:
        weights.requires_grad_(False)


def fit(ensemble: Ensemble, rows: Rows, epochs: float, settings: Descent, trainable: Tensor | None = None) -> None:
    """Supervised training: by DP-SGD if `settings` are a private model's, and otherwise the ordinary way."""
    rows = settings.as_trained(rows)
    streams = ensemble.streams("batches")
    if isinstance(settings, Training) and settings.private:
        refuse_batch_norm(ensemble.module(0))
        trainer = Trainer(ensemble, settings, trainable)
        for gradient, progress in settings.private.gradients(ensemble, rows, epochs, settings.batch_size):
            trainer.step(gradient, rows.sizes > 0, progress)  # a model without rows stays untrained, as a control
    elif (kernel := ensemble.kernel) and not rows.augment:  # for whole epochs, the kernel reads the rows as they are
        ensemble.processed += fit_in_kernel(kernel, ensemble.weights, rows, epochs, streams, settings, trainable)
    else:
        batches = rows.epochs(epochs, settings.batch_size, streams)
        Trainer(ensemble, settings, trainable).descend(ensemble.loss, batches)


def track_statistics(ensemble: Ensemble, rows: Rows, epochs: float, settings: Descent) -> None:
    """After `epochs` on untracked rows, let any running statistics catch up with the weights, on `rows`."""
    layout = ensemble.network.layout
    if len(layout.unfrozen) > len(layout.spans):  # some buffer trains, besides the parameters
        batches = rows.epochs(epochs, settings.batch_size, ensemble.streams("statistics"))
        with torch.no_grad():
            for batch in islice(batches, TRACKING_STEPS):
                ensemble.forward(batch)


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads would round a model's sums in a way that depends on its stack. Each core runs a stack instead."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)
