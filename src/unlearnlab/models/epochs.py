"""Ordinary training in the kernel: one model at a time, so that it stays in the cache, and whole epochs to a call."""

import math

import numpy as np

from unlearnlab.models.kernel.calls import Kernel, TrainingRows
from unlearnlab.models.lazy import Tensor
from unlearnlab.models.optimizers import Descent, descending
from unlearnlab.models.rows import Index, Rows, Streams

_ROWS_PER_CALL = 2**18  # bounds the memory that the shuffled orders take; a call has at least one epoch


def fit_in_kernel(
    kernel: Kernel,
    weights: Tensor,
    rows: Rows,
    epochs: float,
    streams: Streams,
    settings: Descent,
    trainable: Tensor | None,
) -> Index:
    """Train on the batches that `rows.epochs` would give. Returns how many rows each model processed."""
    batch_size = settings.batch_size
    steps = rows.steps_in(epochs, batch_size).tolist()
    processed = np.zeros(len(weights), np.int64)
    for model, (size, total, rng) in enumerate(zip(rows.sizes.tolist(), steps, streams, strict=True)):
        if not total:
            continue
        own = _training_rows(rows, model)
        mask = None if trainable is None else trainable.expand_as(weights)[model]
        state = descending(weights[model], settings, mask)
        steps_per_epoch = math.ceil(size / batch_size)
        steps_per_call = max(1, _ROWS_PER_CALL // size) * steps_per_epoch
        for taken in range(0, total, steps_per_call):
            numbers = np.arange(taken, min(taken + steps_per_call, total))
            orders = np.stack([rng.permutation(size) for _ in numbers[::steps_per_epoch]])
            kernel.train(state, own, orders, batch_size, settings.rates(numbers / total), taken)
        whole_epochs, more_steps = divmod(total, steps_per_epoch)
        processed[model] = whole_epochs * size + more_steps * batch_size
    return processed


def _training_rows(rows: Rows, model: int) -> TrainingRows:
    index = rows.index[model]
    numeric = rows.examples.numeric.flatten(1).numpy()[:-1]  # the last row only pads torch's batches
    hot = rows.examples.hot.numpy()[:-1]
    if rows.scaler is None:
        return TrainingRows(numeric, hot, index, rows.labels[model])
    mean, deviation = (each[model].flatten().numpy()[: numeric.shape[1]] for each in rows.scaler)
    return TrainingRows((numeric[index] - mean) / deviation, hot[index], np.arange(len(index)), rows.labels[model])
