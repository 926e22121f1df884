"""The matrix product of stacked models in torch."""

import numpy as np
import torch
from torch import Tensor


def product(left: Tensor, right: Tensor, out: Tensor | None = None) -> Tensor:
    """`torch.bmm`, with no gradient. `out` may be a slice of a larger tensor.

    On a CPU numpy computes it. That is faster at these sizes, and makes the same call to BLAS for each model, however
    many there are.
    """
    if not left.is_cpu:
        return torch.bmm(left, right) if out is None else out.copy_(torch.bmm(left, right))
    out = left.new_empty(*left.shape[:2], right.shape[2]) if out is None else out
    with np.errstate(all="ignore"):  # a model that diverges is found, and reported, afterwards
        np.matmul(left.detach().numpy(), right.detach().numpy(), out=out.numpy())
    return out
