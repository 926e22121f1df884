"""The hidden layers of any module: what each of its linear maps and convolutions reads."""

from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from unlearnlab.models.looped import seeded
from unlearnlab.models.modules import tensors_of

MAX_UNITS = 256  # of a wider layer, so many are taken at even steps
# Where each function takes its input. Its weights come next.
_INPUT_PLACE = {"linear": 0, "matmul": 0, "__matmul__": 0, "mm": 0, "addmm": 1, "conv1d": 0, "conv2d": 0, "conv3d": 0}


def hidden_layers(module: nn.Module, x: Tensor) -> dict[str, NDArray[np.float32]]:
    """Each layer's units [rows, units], averaged over any positions, by the name of the weights that read them.

    A part of the module that its forward pass leaves out, or gives only some of the rows, is run on `x` by itself.
    """
    recorder = _Recorder(module, x)
    module.eval()
    with torch.no_grad(), seeded(0):
        recorder.run("", module)
        for path, part in list(module.named_modules())[1:]:
            if any(each.ndim > 1 and id(each) not in recorder.used for each in tensors_of(part).values()):
                with suppress(Exception):  # most parts cannot take the model's own input
                    recorder.run(path, part)
    return recorder.layers


class _Recorder(TorchFunctionMode):
    def __init__(self, module: nn.Module, x: Tensor) -> None:
        self.layers: dict[str, NDArray[np.float32]] = {}
        self.used: set[int] = set()  # the weights that have read all the rows
        self._x = x
        self._names = {id(value): name for name, value in tensors_of(module).items()}
        self._reads: list[tuple[Tensor, Tensor, bool]] = []  # an input, its weights, and whether they convolve

    def run(self, path: str, part: nn.Module) -> None:
        """Nothing is kept of a part that raises."""
        self._reads = []
        with self:
            part(self._x.clone())
        counts: Counter[str] = Counter()
        for values, weights, convolves in self._reads:
            name = self._names.get(id(weights), f"{path} computed")
            counts[name] += 1
            self.used.add(id(weights))
            if not values.flatten(1).equal(self._x.flatten(1).to(values.dtype)):
                self.layers.setdefault(f"{name} {counts[name]}", _units(values, convolves))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in _INPUT_PLACE and len(args) > _INPUT_PLACE[name] + 1:
            values, weights = args[_INPUT_PLACE[name] :][:2]
            if values.ndim > 1 and len(values) == len(self._x):
                self._reads.append((values, weights, name.startswith("conv")))
        return func(*args, **kwargs or {})


def _units(values: Tensor, channels_first: bool) -> NDArray[np.float32]:
    if values.ndim > 2:
        values = values.flatten(2).mean(2) if channels_first else values.flatten(1, -2).mean(1)
    step = -(-values.shape[1] // MAX_UNITS)
    return values[:, ::step].float().nan_to_num().cpu().numpy()
