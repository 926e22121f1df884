"""The settings under which CUDA gives the same results each time. No GPU has run them."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from unlearnlab.models.lazy import torch

_WORKSPACE = "CUBLAS_WORKSPACE_CONFIG"


@contextmanager
def deterministic(cuda: bool) -> Iterator[None]:
    """Deterministic algorithms and no TF32, if `cuda`. The caller's own settings are put back afterwards."""
    with ExitStack() as restore:
        if cuda:
            _set_flags(restore)
        yield


def _set_flags(restore: ExitStack) -> None:
    if _WORKSPACE not in os.environ:  # cuBLAS reads it at the process's first product
        os.environ[_WORKSPACE] = ":4096:8"
        restore.callback(os.environ.pop, _WORKSPACE, None)
    if not torch.are_deterministic_algorithms_enabled():
        # A user's layer that has no deterministic form still trains, and torch warns about it.
        torch.use_deterministic_algorithms(True, warn_only=True)
        restore.callback(torch.use_deterministic_algorithms, False)
    cudnn: Any = torch.backends.cudnn
    precisions = [(each, "fp32_precision", "ieee") for each in (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn)]
    for owner, name, value in [(cudnn, "benchmark", False), *precisions]:
        restore.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)
