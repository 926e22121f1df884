"""Torch, imported when it is first used.

A method's settings and its loss share a file, and reading a study must not wait seconds for torch. So the modules that
settings import take torch from here. `Tensor` and `Module` are for annotations only.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["Module", "Tensor", "torch"]

if TYPE_CHECKING:
    import torch
    from torch import Tensor
    from torch.nn import Module
else:

    class _Torch:
        def __getattr__(self, name: str) -> Any:
            value = getattr(import_module("torch"), name)
            setattr(self, name, value)
            return value

    torch = _Torch()
    Tensor = Module = Any
