"""What is in a user's `nn.Module`: its state, which of it trains, and how to initialise it again."""

import copy
import math
from typing import Any

from unlearnlab._errors import InputError
from unlearnlab.models.lazy import Module, Tensor, torch
from unlearnlab.models.network import State


def checked(module: Any, what: str) -> Module:
    """`module`, if it is one that can be trained here. `what` names it in a refusal."""
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"{what} is a {type(module).__name__}; give a torch.nn.Module")
    if isinstance(module, torch.jit.ScriptModule | torch.nn.DataParallel):
        raise InputError(f"{what} is scripted or wrapped in DataParallel; give the plain module")
    if not (trained := [each for each in module.parameters() if each.requires_grad]):
        raise InputError(f"{what} has no parameter that trains; unfreeze some with requires_grad_()")
    if any(each.dtype != torch.float32 for each in trained):
        raise InputError(f"{what} needs float32 parameters; try model.float()")
    return module


def tensors_of(module: Module) -> dict[str, Tensor]:
    return dict([*module.named_parameters(), *module.named_buffers()])


def places_of(module: Module) -> dict[str, str]:
    """Each attribute that holds a tensor, and that tensor's name in a state. Tied weights are in several places.

    A layer that is used twice counts once: given both its paths, `functional_call` does not restore its weights.
    """
    names = {id(value): name for name, value in tensors_of(module).items()}
    return {
        place: names[id(value)]
        for path, layer in module.named_modules()
        for named in (layer.named_parameters, layer.named_buffers)
        for place, value in named(path, recurse=False, remove_duplicate=False)
    }


def state_of(module: Module) -> State:
    return {name: value.detach().clone() for name, value in tensors_of(module).items()}


def copied(module: Module) -> Module:
    """A deep copy, even of a module that has kept a tensor of its last forward pass."""
    kept = [each for layer in module.modules() for each in vars(layer).values() if torch.is_tensor(each)]
    return copy.deepcopy(module, {id(each): each.detach().clone() for each in kept if not each.is_leaf})


def unfrozen(module: Module) -> list[str]:
    """The parameters that train, and the buffers of the layers that are not frozen, in the order of definition.

    A layer is frozen if none of its parameters trains. One without parameters is as the module that holds it.
    """
    names = []
    trains: dict[str, bool] = {}
    distinct = tensors_of(module)  # a tied tensor has its first name only
    for path, layer in module.named_modules():
        flags = [each.requires_grad for each in layer.parameters()]
        trains[path] = any(flags) if flags else trains.get(path.rpartition(".")[0], True)
        names += [name for name, each in layer.named_parameters(path, recurse=False) if each.requires_grad]
        names += [name for name, _ in layer.named_buffers(path, recurse=False) if trains[path]]
    return [name for name in names if name in distinct]


def reset(module: Module) -> tuple[State, list[str]]:
    """A state with every unfrozen layer initialised again, and the names that no layer's own reset covers.

    Those keep their values. They are found by writing NaN into everything that may have been learnt.
    """
    state = state_of(module)
    fresh = copied(module)
    names = unfrozen(module)
    saved = module.state_dict()  # a buffer that is not saved with the weights is a constant
    for name, value in tensors_of(fresh).items():
        if name in names and name in saved and value.is_floating_point():
            value.data.fill_(math.nan)
    fresh.apply(_reset_layer)
    values = state_of(fresh)
    missed = [name for name in names if values[name].isnan().any()]
    return state | {name: values[name] for name in names if name not in missed}, missed


def _reset_layer(layer: Module) -> None:
    """Torch's attention and transformer modules have their reset under a private name only."""
    if callable(own := getattr(layer, "reset_parameters", None) or getattr(layer, "_reset_parameters", None)):
        own()
