"""Keeps a user's method from writing the forget rows into BatchNorm's running statistics, or any other buffer."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from unlearnlab.models.lazy import Module, Tensor, torch
from unlearnlab.models.modules import unfrozen


@contextmanager
def guarded_statistics(model: Module, retain: Tensor, forget: Tensor) -> Iterator[None]:
    """What a batch with any `forget` row writes into a buffer is thrown away.

    A layer with buffers runs in evaluation mode if it is frozen, or if its batch has one row. The hooks are global, so
    that they also apply to the copies and the new networks that a method makes.
    """
    moving = {name.rpartition(".")[0] for name in unfrozen(model)}
    frozen = {layer for path, layer in model.named_modules() if path not in moving}
    calls: list[tuple[Any, dict[str, Any]]] = []  # for each running module: the outermost input, and what to put back

    @cache
    def forgotten() -> set[bytes]:
        return set(_rows(forget)).difference(_rows(retain))

    def substitutes(layer: Module, x: Any) -> dict[str, Any]:
        """The attributes that `layer` has for this call alone."""
        buffers = dict(layer.named_buffers(recurse=False))
        if not (buffers and layer.training and torch.is_tensor(x) and x.ndim):
            return {}
        if len(x) == 1 or (layer in frozen and not any(each.requires_grad for each in layer.parameters())):
            return {"training": False}
        return {} if forgotten().isdisjoint(_rows(x)) else {name: each.clone() for name, each in buffers.items()}

    def before(layer: Module, inputs: tuple[Any, ...]) -> None:
        x = calls[0][0] if calls else next(iter(inputs), None)
        calls.append((x, {}))
        for name, value in substitutes(layer, x).items():
            calls[-1][1][name] = getattr(layer, name)
            setattr(layer, name, value)

    def after(layer: Module, inputs: Any, output: Any) -> None:
        for name, value in calls.pop()[1].items():
            setattr(layer, name, value)

    hooks = torch.nn.modules.module
    with hooks.register_module_forward_pre_hook(before), hooks.register_module_forward_hook(after, always_call=True):
        yield


def _rows(x: Tensor) -> Iterator[bytes]:
    return (row.tobytes() for row in x.detach().float().cpu().numpy())
