"""The signal that the audit's attacks read."""

import numpy as np

from unlearnlab.audit.arrays import Floats, Ints


def margins(logits: Floats, labels: Ints) -> Floats:
    """The true class's logit less the logsumexp of the others: [..., rows, classes] to [..., rows].

    This is log(p / (1 − p)), without ever forming a probability that could round to 1.
    """
    rows = np.arange(len(labels))
    others = logits.astype(np.result_type(logits, np.float32))
    true = others[..., rows, labels]
    others[..., rows, labels] = -np.inf
    largest = others.max(axis=-1)
    result: Floats = true - largest - np.log(np.exp(others - largest[..., None]).sum(axis=-1))
    return result


def bounded_margins(logits: Floats, labels: Ints) -> Floats:
    """Finite float32 margins, whatever the logits. Even two finite ones can differ by more than float32 holds."""
    finite = np.nan_to_num(logits).astype(np.float64)
    return margins(finite, labels).clip(-1e30, 1e30).astype(np.float32)
