"""`model.pretrained`: the weights from which every new model starts."""

import os
import pickle
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any

import safetensors
from pydantic import AfterValidator, ValidationInfo

from unlearnlab._errors import InputError
from unlearnlab.models.code import check_allowed
from unlearnlab.models.files import OwnCode, absolute
from unlearnlab.models.lazy import Module, torch
from unlearnlab.models.modules import tensors_of
from unlearnlab.models.network import State

Shapes = Mapping[str, tuple[int | None, ...]]  # None is a length that depends on the data

_NAMES_SHOWN = 4
_COUNTER = "num_batches_tracked"  # older checkpoints lack BatchNorm's, and torch loads them all the same


def _located(name: str, info: ValidationInfo) -> str:
    if not info.context:
        return name
    path = absolute(info.context["folder"], name)
    check_allowed(path, [path])
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        raise ValueError(f"there is no file {path}; name a .safetensors or .pt file, relative to the study file")
    return path


WeightsFile = Annotated[str, AfterValidator(_located)]


def digest(path: str) -> str:
    """As for a file that a user's code reads."""
    return str(OwnCode(files=[path]).by_bytes()["files"][0])


def check_header(path: str, wanted: Shapes | None = None, head: Collection[str] = ()) -> None:
    """Without torch, refuse a .safetensors file that is damaged, or that cannot fit a model of these shapes."""
    if not path.endswith(".safetensors"):
        return
    check_allowed(path, [path])
    try:
        with safetensors.safe_open(path, "numpy") as file:
            found = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise _unreadable(path, type(error).__name__) from None
    if wanted is not None:
        _taken(path, found, wanted, head)


def weights_for(module: Module, classes: int, path: str) -> State:
    """The file's tensors, under their names in the state of `module`. Only the head may be left out, with a warning."""
    own = tensors_of(module)
    names = {id(value): name for name, value in own.items()}
    saved = {key: names[id(each)] for key, each in module.state_dict(keep_vars=True).items() if id(each) in names}
    # A tied tensor may have any of its names.
    found = {saved.get(key, key): value for key, value in _read(path).items()}
    head = _head(module, classes).intersection(own)
    wanted = {name: tuple(own[name].shape) for name in own if name in saved.values() or name in found}
    taken = _taken(path, {name: tuple(value.shape) for name, value in found.items()}, wanted, head)
    state = {name: found[name].detach().to(own[name].dtype) for name in taken}
    if broken := [name for name, value in state.items() if value.isnan().any()]:
        raise InputError(f"model.pretrained: {path} holds NaN in {_some(broken)}; give a model that has not diverged")
    if fresh := sorted(head.difference(taken)):
        note = f"model.pretrained: {path} has no head of this model's shape, so {_some(fresh)} start at random"
        warnings.warn(note, stacklevel=1)
    return state


def _head(module: Module, classes: int) -> set[str]:
    """The parameters of the last layer, in the order of definition, that has one unit for each output."""
    outputs = {(classes,), (1,)} if classes == 2 else {(classes,)}
    for path, layer in reversed(list(module.named_modules())):
        own = dict(layer.named_parameters(path, recurse=False))
        if any(each.ndim > 1 for each in own.values()) and all(each.shape[:1] in outputs for each in own.values()):
            return set(own)
    return set()


def _taken(path: str, found: Shapes, wanted: Shapes, head: Collection[str]) -> list[str]:
    """The names to take from the file: all of the model's, or all but its head's."""
    missing = [name for name in wanted if name not in found and not name.endswith(_COUNTER)]
    misshapen = [name for name in wanted if name in found and not _fits(found[name], wanted[name])]
    new = () if set(head).isdisjoint(missing + misshapen) or set(head) == set(wanted) else head
    shapes = [f"{name} of {_shown(found[name])} for {_shown(wanted[name])}" for name in misshapen if name not in new]
    faults = {
        "it lacks {}": [name for name in missing if name not in new],
        "the model has no {}": [name for name in found if name not in wanted],
        "it has {}": shapes,
    }
    if said := [fault.format(_some(names)) for fault, names in faults.items() if names]:
        raise InputError(
            f"model.pretrained: {path} does not fit the model: {'; '.join(said)}. "
            "Save the state_dict() of this architecture, with or without its head"
        )
    return [name for name in wanted if name in found and name not in new]


def _fits(found: tuple[int | None, ...], wanted: tuple[int | None, ...]) -> bool:
    return len(found) == len(wanted) and all(want in (None, have) for have, want in zip(found, wanted, strict=True))


def _shown(shape: tuple[int | None, ...]) -> str:
    return f"[{', '.join('any' if length is None else str(length) for length in shape)}]"


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _read(path: str) -> State:
    from safetensors.torch import load  # it imports torch

    check_allowed(path, [path])
    try:
        if path.endswith(".safetensors"):
            return load(Path(path).read_bytes())
        state: Any = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, EOFError, LookupError, RuntimeError, pickle.UnpicklingError, safetensors.SafetensorError) as error:
        raise _unreadable(path, type(error).__name__) from None
    if not isinstance(state, Mapping):
        raise _unreadable(path, f"it holds a {type(state).__name__}")
    others = [repr(name) for name, value in state.items() if not (isinstance(name, str) and torch.is_tensor(value))]
    if others:
        raise _unreadable(path, f"there is no named tensor under {_some(others)}")
    return dict(state)


def _unreadable(path: str, reason: str) -> InputError:
    return InputError(
        f"model.pretrained: {path} cannot be read as weights ({reason}); "
        "save the model's state_dict() alone, with safetensors or torch.save"
    )
