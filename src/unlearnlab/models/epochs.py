"""Passes over rows in the kernel: one model at a time, so that it stays in the cache, and many batches to a call."""

import math

import numpy as np

from unlearnlab.models.kernel.calls import Floats, Kernel
from unlearnlab.models.lazy import Tensor
from unlearnlab.models.optimizers import Descent, descending, training_rows
from unlearnlab.models.rows import Index, Rows, Streams

_ROWS_PER_CALL = 2**18  # bounds the memory that the shuffled orders take; a call has at least one epoch
_VALUES_PER_READING = 2**18  # of inputs; a call has at least one row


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
        own = training_rows(rows, model)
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


def read_in_kernel(kernel: Kernel, weights: Tensor, rows: Rows, embeddings: bool = False) -> list[Floats]:
    """Each model's logits or embeddings [rows, width]."""
    read = kernel.embeddings if embeddings else kernel.logits
    most = max(1, _VALUES_PER_READING // int(np.prod(rows.examples.features)))
    values = []
    for model, (own, index) in enumerate(zip(weights.detach().numpy(), rows.index, strict=True)):
        one_hot = rows.examples.hot.shape[1]
        if one_hot and (found := kernel.read_sparse(own, training_rows(rows, model), embeddings)) is not None:
            values.append(found)
            continue
        parts = []
        for start in range(0, max(len(index), 1), most):
            x = rows.examples.inputs(index[None, start : start + most])
            if rows.scaler is not None:
                mean, deviation = rows.scaler
                x = (x - mean[model]) / deviation[model]
            parts.append(read(own[None], x.flatten(2).numpy(), np.array([x.shape[1]]))[0])
        values.append(np.concatenate(parts))
    return values
