"""Keeps a user's method from writing the forget rows into BatchNorm's running statistics, or any other buffer."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from unlearnlab.models.lazy import Module, Tensor, torch
from unlearnlab.models.modules import unfrozen


@contextmanager
def guarded_statistics(model: Module, retain: Tensor, forget: Tensor) -> Iterator[None]:
    """A layer with buffers runs in evaluation mode if it is frozen, or its batch has one row or any `forget` row.

    The hooks are global, so that they reach the copies and the new networks that a method makes.
    """
    moving = {name.rpartition(".")[0] for name in unfrozen(model)}
    frozen = {layer for path, layer in model.named_modules() if path not in moving}
    calls: list[tuple[Any, bool]] = []  # the modules that are running, outermost first: their input, and if it is held

    @cache
    def forgotten() -> set[bytes]:
        return set(_rows(forget)).difference(_rows(retain))

    def must_hold(layer: Module, x: Any) -> bool:
        if layer in frozen and not any(each.requires_grad for each in layer.parameters()):
            return True
        return torch.is_tensor(x) and x.ndim > 0 and (len(x) == 1 or not forgotten().isdisjoint(_rows(x)))

    def before(layer: Module, inputs: tuple[Any, ...]) -> None:
        x = calls[0][0] if calls else next(iter(inputs), None)
        held = layer.training and any(True for _ in layer.buffers(recurse=False)) and must_hold(layer, x)
        calls.append((x, held))
        if held:
            layer.training = False

    def after(layer: Module, inputs: Any, output: Any) -> None:
        if calls and calls.pop()[1]:
            layer.training = True

    hooks = torch.nn.modules.module
    with hooks.register_module_forward_pre_hook(before), hooks.register_module_forward_hook(after, always_call=True):
        yield


def _rows(x: Tensor) -> Iterator[bytes]:
    return (row.tobytes() for row in x.detach().float().cpu().numpy())
