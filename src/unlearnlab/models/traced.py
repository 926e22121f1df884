"""A user's small module as a stack: its traced graph runs once on the rows of all models.

`torch.func.vmap` would take more modules, but does not promise the same rounding in stacks of any size. Here a model
has products of its own, and every other operation works on one row at a time, so its neighbours cannot change it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

from unlearnlab.models.looped import LoopedModule
from unlearnlab.models.network import State
from unlearnlab.models.product import product
from unlearnlab.models.rows import Batch, Index, Streams

# Each model's rows are padded to a multiple of this, so that none falls in the scalar tail of a vectorised loop.
_ALIGNMENT = 32


class TracedModule(LoopedModule):
    """Only the forward pass and its gradient are stacked. Everything else is done model by model."""

    stacks = True

    def __init__(self, template: nn.Module, classes: int, build: Callable[[], nn.Module], graph: fx.Graph) -> None:
        super().__init__(template, classes, build)
        self._graph = graph

    def forward(self, weights: Tensor, buffers: Sequence[State], batch: Batch, noise: Streams | None) -> Tensor:
        models, rows = batch.y.shape
        x = batch.x.flatten(2)
        if rows % _ALIGNMENT:
            x = nn.functional.pad(x, (0, 0, 0, -rows % _ALIGNMENT))
        step = _Step(self._template, self._graph, self._parameters(weights), batch.count, noise)
        logits = step.run(x.reshape(-1, *batch.x.shape[2:]))
        if logits.requires_grad:  # a loss may hand one model its gradient transposed, and sums would round otherwise
            logits.register_hook(Tensor.contiguous)
        logits = logits.unflatten(0, (models, -1))[:, :rows]
        return nn.functional.pad(logits, (1, 0)) if logits.shape[2] == 1 < self.classes else logits  # as in `logits_of`

    def _parameters(self, weights: Tensor) -> State:
        """Each place's [models, *shape]. The gradient of one split is cheaper than that of a slice for each."""
        shapes = self.layout.shapes
        sizes = [*map(math.prod, shapes.values()), self.layout.size - self.layout.parameters]
        parts = dict(zip(shapes, weights.split(sizes, 1), strict=False))
        return {place: parts[name].unflatten(1, shapes[name]) for place, name in self._places.items()}


class _Step(fx.Interpreter):
    """One forward pass. Its values are [models × rows, ...], so only layers with weights or noise need rewriting."""

    def __init__(
        self, template: nn.Module, graph: fx.Graph, parameters: State, count: Index, noise: Streams | None
    ) -> None:
        super().__init__(template, graph=graph)
        self._parameters = parameters
        self._count = count
        self._noise = noise

    def call_module(self, target: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        layer = self.submodules[target]
        if isinstance(layer, nn.Dropout):
            return self._dropout(args[0], layer.p)
        if not isinstance(layer, nn.Linear | nn.LayerNorm):
            return layer(*args, **kwargs)
        (x,) = args
        values = x.reshape(len(self._count), -1, x.shape[-1])
        weight = self._parameters.get(f"{target}.weight")
        if isinstance(layer, nn.Linear):
            values = _Linear.apply(values.contiguous(), weight)  # type: ignore[no-untyped-call]
        else:
            values = nn.functional.layer_norm(values, layer.normalized_shape, eps=layer.eps)
            values = values if weight is None else values * weight[:, None]
        if (bias := self._parameters.get(f"{target}.bias")) is not None:
            values = values + bias[:, None]
        return values.view(*x.shape[:-1], -1)

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        if target is nn.functional.dropout:
            return self._dropout(args[0], kwargs["p"] if kwargs["training"] else 0)
        return target(*args, **kwargs)

    def _dropout(self, x: Tensor, p: float) -> Tensor:
        """Each model draws from its own stream, and for its real rows only."""
        if self._noise is None or not p:
            return x
        draws = np.zeros(x.shape, np.float32)
        for own, count, rng in zip(np.split(draws, len(self._count)), self._count, self._noise, strict=True):
            rng.random(dtype=np.float32, out=own[:count])
        return x * torch.from_numpy((draws >= p) * np.float32(1 / (1 - p) if p < 1 else 0)).to(x.device)


class _Linear(torch.autograd.Function):
    """[models, rows, inputs] by each model's own weight, which is [models, outputs, inputs]."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight.mT.contiguous())

    @staticmethod
    def backward(ctx: Any, *deltas: Tensor) -> tuple[Tensor | None, Tensor]:
        x, weight = ctx.saved_tensors
        delta = deltas[0].contiguous()
        return product(delta, weight) if ctx.needs_input_grad[0] else None, product(delta.mT, x)
