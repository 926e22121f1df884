"""Which of users' modules train in stacks. The answer depends on the module alone."""

import inspect
import operator
import random
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

from unlearnlab._seeds import stream
from unlearnlab.data.encode import Features
from unlearnlab.models.looped import LoopedModule, seeded
from unlearnlab.models.modules import copied
from unlearnlab.models.rows import Batch
from unlearnlab.models.traced import TracedModule

_MAX_WEIGHTS = 2**18  # a larger module spends its time on arithmetic, which a stack does not save

# What a graph may hold. Each of these rounds a row alike wherever it lies, and stays finite on the rows that pad.
_LAYERS = {nn.Linear, nn.LayerNorm, nn.Dropout, nn.Identity, nn.Flatten, nn.LogSoftmax}
_LAYERS |= {nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Tanh, nn.Sigmoid}
_METHODS = {"relu", "tanh", "sigmoid", "log_softmax", "flatten", "view", "reshape", "size"}
_FUNCTIONS = {operator.add, operator.sub, operator.mul, operator.getitem, getattr}
_FUNCTIONS |= {torch.relu, torch.tanh, torch.sigmoid, torch.log_softmax, torch.flatten, torch.cat}
_FUNCTIONS |= {
    getattr(nn.functional, name) for name in ("relu", "leaky_relu", "elu", "gelu", "silu", "log_softmax", "dropout")
}


def network_of(template: nn.Module, features: Features, classes: int, build: Callable[[], nn.Module]) -> LoopedModule:
    """The stacked form of `template` if that is safe, and otherwise the loop."""
    looped = LoopedModule(template, classes, build)
    if looped.layout.size > _MAX_WEIGHTS or not _is_plain(template):
        return looped
    try:
        with seeded(0, everything=True), warnings.catch_warnings(action="ignore"):
            graph = _graph(copied(template))
            traced = graph and TracedModule(template, classes, build, graph)
            device = next(template.parameters()).device
            return traced if traced and _agree(traced, looped, features, device) else looped
    except Exception:  # tracing fails in many ways, such as on a branch that depends on the data
        return looped


def _is_plain(module: nn.Module) -> bool:
    """Whether all its tensors train, and it has no hook and no object that could hide a state."""
    hooks = [value for layer in module.modules() for name, value in vars(layer).items() if name.endswith("_hooks")]
    return (
        all(each.requires_grad for each in module.parameters())
        and not list(module.buffers())
        and not any(hooks)
        and all(map(_is_constant, _attributes(module)))
    )


def _attributes(module: nn.Module) -> list[Any]:
    standard = vars(nn.Module())
    return [value for layer in module.modules() for name, value in vars(layer).items() if name not in standard]


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_constant, value))
    return isinstance(value, int | float | str | None) or inspect.isfunction(value) or value in _FUNCTIONS


def _graph(module: nn.Module) -> fx.Graph | None:
    """Its forward pass, if that holds known operations only, and differs in evaluation by its dropout alone."""

    def state() -> str:
        """A graph would freeze whatever Python counts or draws during the pass."""
        draws = (random.getstate(), np.random.get_state(), hash(torch.get_rng_state().numpy().tobytes()))
        return repr((_attributes(module), draws))

    before = state()
    training = fx.Tracer().trace(module.train())
    evaluation = fx.Tracer().trace(module.eval())
    alike = str(training).replace("training: True", "training: False") == str(evaluation)
    return training if alike and state() == before and all(_is_known(node, module) for node in training.nodes) else None


def _is_known(node: fx.Node, module: nn.Module) -> bool:
    if node.op == "call_module":
        return type(module.get_submodule(str(node.target))) in _LAYERS
    if node.target is getattr:
        return node.args[1] == "shape"
    return node.op in ("placeholder", "output") or node.target in (_METHODS if node.op == "call_method" else _FUNCTIONS)


def _agree(traced: TracedModule, looped: LoopedModule, features: Features, device: torch.device) -> bool:
    """Whether both give the same logits and gradients for two models, in double precision so that rounding has no say.

    They do not if the module mixes rows, ends in a softmax, or stops a gradient where tracing cannot see it.
    """
    rng = stream("tracing")

    def drawn(*shape: int) -> Tensor:
        return torch.from_numpy(rng.standard_normal(shape)).to(device)

    count = np.array([7, 4])
    positions = np.where(np.arange(16) < count[:, None], np.arange(16), -1)
    real = torch.from_numpy(positions >= 0).to(device)
    x = drawn(*real.shape, *np.atleast_1d(features))
    weights = (drawn(2, looped.layout.size) / 8).requires_grad_()
    slopes = drawn(int(count.sum()), looped.classes).float()
    results = []
    for network in (traced, looped):
        batch = Batch(x.clone(), real.long(), real.float(), count, positions, np.zeros(2))
        with torch.enable_grad():
            logits = network.forward(weights, [{}, {}], batch, None)[real].float()
            results.append((logits, *torch.autograd.grad(logits, weights, slopes)))
    return all(torch.allclose(ours, theirs, rtol=1e-6, atol=1e-9) for ours, theirs in zip(*results, strict=True))
