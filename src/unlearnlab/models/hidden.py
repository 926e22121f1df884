"""What is inside any module: the hidden layers that its weights read, and the state that never runs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from unlearnlab._seeds import stream
from unlearnlab.models.looped import seeded
from unlearnlab.models.modules import tensors_of

MAX_UNITS = 256  # of a wider layer, so many are drawn at random, those that vary first
IDLE_SHARE = 0.25  # of the bytes that train in an architecture: enough for a copy of them in eight bits each
IDLE_BYTES = 1024  # less is taken for bookkeeping, however small the architecture
# Where each function takes its input. Its weights come next.
_INPUT_PLACE = {"linear": 0, "matmul": 0, "__matmul__": 0, "mm": 0, "addmm": 1, "conv1d": 0, "conv2d": 0, "conv3d": 0}


class HiddenLayers:
    """Reads the same units of `module` in every batch. `seed` draws them, so that a method cannot know which."""

    def __init__(self, module: nn.Module, seed: int) -> None:
        self._module = module
        self._seed = seed
        self._drawn: dict[tuple[str, int], Tensor] = {}

    def of(self, x: Tensor) -> dict[str, NDArray[np.float32]]:
        """Each layer's units [rows, units], averaged over any positions, by the name of the weights that read them."""
        layers = _recorded(self._module, x).layers
        return {name: self._some(name, units).float().nan_to_num().cpu().numpy() for name, units in layers.items()}

    def _some(self, name: str, units: Tensor) -> Tensor:
        width = units.shape[1]
        if width <= MAX_UNITS:
            return units
        if (name, width) not in self._drawn:
            order = stream(self._seed, "units", width).permutation(width)
            constant = (units == units[:1]).all(0).cpu().numpy()[order]
            self._drawn[name, width] = torch.from_numpy(order[constant.argsort(kind="stable")[:MAX_UNITS]])
        return units[:, self._drawn[name, width]]


def idle_bytes(module: nn.Module, architecture: nn.Module, x: Tensor) -> int:
    """How much `module` holds beyond `architecture` that nothing runs on `x`, or 0 if that is too little for a model.

    An ensemble may hold, for each of its members, whatever lies idle in the architecture itself.
    """
    trained = sum(each.nbytes for each in architecture.parameters() if each.requires_grad)
    least = max(IDLE_SHARE * trained, IDLE_BYTES)
    extra = sum(map(_bytes, _held(module))) - sum(map(_bytes, _held(architecture)))
    if extra < least:
        return 0
    running, idle = _running_and_idle(module, x)
    if idle < least:
        return 0
    usually_running, usually_idle = _running_and_idle(architecture.to(x.device), x)
    found = min(extra, idle - usually_idle * max(1, running / max(usually_running, 1)))
    return round(found) if found >= least else 0


def _running_and_idle(module: nn.Module, x: Tensor) -> tuple[int, int]:
    """In bytes. What a forward pass replaces, such as its last activations, is neither."""
    recorder = _recorded(module, x)
    after = set(map(id, _held(module)))
    held = [each for each in recorder.held if id(each) in after]
    running = sum(min(recorder.ran[id(each)], each.numel()) * each.itemsize for each in _tensors(held))
    return running, sum(map(_bytes, held)) - running


def _recorded(module: nn.Module, x: Tensor) -> "_Recorder":
    """A part of the module that its forward pass leaves out, or gives only some of the rows, is run by itself."""
    recorder = _Recorder(module, x)
    paths = {id(part): path for path, part in module.named_modules()}
    with torch.no_grad(), seeded(0):
        recorder.run("", module.eval())
        for number, part in enumerate([each for each in recorder.held if isinstance(each, nn.Module)][1:]):
            if any(each.ndim > 1 and id(each) not in recorder.used for each in tensors_of(part).values()):
                with suppress(Exception):  # most parts cannot take the model's own input
                    recorder.run(paths.get(id(part), f"part {number}"), part.eval())
    return recorder


class _Recorder(TorchFunctionMode):
    """Follows the rows and the module's tensors through torch's functions, and notes where they meet."""

    def __init__(self, module: nn.Module, x: Tensor) -> None:
        self.held = _held(module)
        self.layers: dict[str, Tensor] = {}
        self.used: set[int] = set()  # the tensors that have read all the rows
        self.ran: Counter[int] = Counter()  # for each tensor, how many of its numbers have met any row
        self._x = x
        self._names = {id(value): name for name, value in tensors_of(module).items()}
        # For a tensor that does not depend on the rows: how many numbers it can carry of each that the module holds.
        self._sources: Any = WeakIdKeyDictionary({each: {id(each): each.numel()} for each in _tensors(self.held)})
        self._from_rows: Any = WeakIdKeyDictionary()
        self._reads: list[tuple[Tensor, Tensor, bool]] = []  # an input, its weights, and whether they convolve
        self._met: dict[int, Tensor] = {}

    def run(self, path: str, part: nn.Module) -> None:
        """Nothing is kept of a part that raises."""
        self._reads = []
        self._met = {}
        x = self._x.clone()
        self._from_rows[x] = True
        with self:
            part(x)
        self.ran |= sum((Counter(self._sources[each]) for each in self._met.values()), Counter())
        counts: Counter[str] = Counter()
        for values, weights, convolves in self._reads:
            name = self._names.get(id(weights), f"{path} computed")
            counts[name] += 1
            self.used.update(self._sources.get(weights, ()))
            if not values.flatten(1).equal(self._x.flatten(1).to(values.dtype)):
                self.layers.setdefault(f"{name} {counts[name]}", _units(values, convolves))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        name = getattr(func, "__name__", "")
        if made := list(_tensors(args[0] if name == "__setitem__" else result)):
            given = list(_tensors([args, list((kwargs or {}).values())]))
            weights = [each for each in given if each in self._sources and each not in self._from_rows]
            if rows := [each for each in given if self._depends_on_rows(each)]:
                self._from_rows.update(dict.fromkeys(made, True))
                self._met |= {id(each): each for each in weights}
                self._note_read(name, args, rows, weights)
            elif weights:
                sources = {key: count for each in weights for key, count in self._sources[each].items()}
                for each in made:
                    self._sources[each] = {key: min(count, each.numel()) for key, count in sources.items()}
        return result

    def _depends_on_rows(self, value: Tensor) -> bool:
        """A tensor that has come back from numpy is known by its length."""
        return value in self._from_rows or (value not in self._sources and value.shape[:1] == self._x.shape[:1])

    def _note_read(self, name: str, args: Any, rows: list[Tensor], weights: list[Tensor]) -> None:
        """Any function that brings a matrix of weights to the rows reads a layer, be it `einsum` or an LSTM."""
        place = _INPUT_PLACE.get(name, len(args))
        if len(args) > place + 1 and args[place] is rows[0]:
            values, matrix = args[place : place + 2]
        elif matrices := [each for each in weights if each.ndim > 1]:
            values, matrix = rows[0], matrices[0]
            if values.ndim == 2 and len(values) != len(self._x):
                values = values.T
        else:
            return
        if values.ndim > 1 and len(values) == len(self._x):
            self._reads.append((values, matrix, name.startswith("conv")))


def _units(values: Tensor, channels_first: bool) -> Tensor:
    if values.ndim == 2:
        return values
    return values.float().flatten(2).mean(2) if channels_first else values.float().flatten(1, -2).mean(1)


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _tensors(each)


def _held(module: nn.Module) -> list[Any]:
    """The module, and all that can be reached from it, whether torch has registered it or not."""
    found: dict[int, Any] = {}
    pending: list[Any] = [module]
    while pending:
        if id(value := pending.pop()) not in found:
            found[id(value)] = value
            pending += reversed([each for each in _contents(value) if not _is_empty(each)])
    return list(found.values())


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, dict | set) and not value)


def _contents(value: Any) -> list[Any]:
    if isinstance(value, Tensor | type | ModuleType):
        return []
    if isinstance(value, nn.Module):
        # This package's own buffers are SISA's checkpoints, which never run and never saw the people to forget.
        ours = type(value).__module__.startswith("unlearnlab.")
        return [each for name, each in vars(value).items() if not (ours and name == "_buffers")]
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, FunctionType):
        with suppress(ValueError):  # a variable of its closure has no value yet
            return [value.__defaults__, *(cell.cell_contents for cell in value.__closure__ or ())]
    return list(getattr(value, "__dict__", {}).values())


def _bytes(value: Any) -> int:
    if isinstance(value, Tensor):
        return value.numel() * value.itemsize
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, bytes | bytearray) or (isinstance(value, str) and len(value) >= IDLE_BYTES):  # not a name
        return len(value)
    return 4 if isinstance(value, float) else 0
