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
