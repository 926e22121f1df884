"""A stand-in for CUDA on a machine without one. It checks where tensors lie, and nothing else about a GPU."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}


def on_cuda(tensor):
    return getattr(tensor.untyped_storage(), "on_cuda", False)


def _tensors(values):
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def _marked(values):
    for tensor in _tensors(values):
        tensor.untyped_storage().on_cuda = True
    return values


class StandInCuda(TorchFunctionMode):
    """A tensor sent to "cuda" stays on the CPU with a mark on its storage, and may not meet an unmarked one."""

    uploads = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = func.__name__
        if name == "__get__":
            answers = {"device": torch.device("cuda"), "is_cuda": True, "is_cpu": False}
            asked = func.__self__.__name__ if hasattr(func.__self__, "__name__") else None
            return answers[asked] if asked in answers and on_cuda(args[0]) else func(*args)
        if name in ("to", "cpu"):
            return self._moved(func, args, kwargs)
        if name != "_parse_to" and str(kwargs.get("device")) == "cuda":
            return _marked(func(*args, **kwargs | {"device": "cpu"}))
        tensors = _tensors(args[0] if name == "__deepcopy__" else (args, kwargs))
        if name in _MAY_MIX or not any(map(on_cuda, tensors)):
            return func(*args, **kwargs)
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to numpy")
        # As on a GPU, an index or a single number may come from the CPU.
        strict = tensors[:1] if name in ("__getitem__", "__setitem__") else tensors
        if any(not on_cuda(each) and (each.ndim or name == "stack") for each in strict):
            raise RuntimeError(f"{name} expected all tensors to be on the same device, but found cuda and cpu")
        return _marked(func(*args, **kwargs))

    def _moved(self, func, args, kwargs):
        tensor = args[0]
        device, dtype = ("cpu", None) if func.__name__ == "cpu" else torch._C._nn._parse_to(*args[1:], **kwargs)[:2]
        wanted = on_cuda(tensor) if device is None else str(device) == "cuda"
        result = tensor.to(dtype or tensor.dtype, copy=wanted != on_cuda(tensor))
        self.uploads += wanted and not on_cuda(tensor)
        return _marked(result) if wanted else result


@pytest.fixture
def cuda():
    return StandInCuda()
