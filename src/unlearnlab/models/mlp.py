"""Stacked ReLU perceptrons: in the kernel, or else one batched product per layer with the backward pass written out."""

import itertools
import math
from collections import OrderedDict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unlearnlab._seeds import stream
from unlearnlab.models import fused
from unlearnlab.models.kernel.calls import Kernel
from unlearnlab.models.kernel.choice import chosen_path
from unlearnlab.models.layout import Layout
from unlearnlab.models.network import State
from unlearnlab.models.product import product
from unlearnlab.models.rows import Batch, Streams


class StackedMlp:
    """Parameters are named as in the `nn.Sequential` that `module` builds."""

    def __init__(self, widths: Sequence[int], flattens: bool = False, in_torch: bool = False) -> None:
        self._sizes = list(itertools.pairwise(widths))
        self._flattens = flattens
        self.classes = widths[-1]
        self.pretrained: State = {}
        shapes: dict[str, tuple[int, ...]] = {}
        for layer, (fan_in, fan_out) in enumerate(self._sizes):
            shapes |= {f"{2 * layer}.weight": (fan_out, fan_in), f"{2 * layer}.bias": (fan_out,)}
        self.layout = Layout(shapes)
        self._kernel = Kernel(path, widths) if not in_torch and (path := chosen_path()) else None

    def kernel_for(self, weights: Tensor) -> Kernel | None:
        return self._kernel if weights.is_cpu else None

    def initial(self, seed: int, required: Collection[str] | None = None, pretrained: bool = True) -> State:
        """He initialisation, with zero biases."""
        rng = stream(seed, "weights")
        state = {
            name: torch.from_numpy(rng.standard_normal(shape, np.float32)) * math.sqrt(2 / shape[1])
            if len(shape) == 2
            else torch.zeros(shape)
            for name, shape in self.layout.shapes.items()
        }
        return state | self.pretrained if pretrained else state

    def forward(self, weights: Tensor, buffers: Sequence[State], batch: Batch, noise: Streams | None) -> Tensor:
        if kernel := self.kernel_for(weights):
            return fused.logits(kernel, weights, batch)
        logits: Tensor = _Pass.apply(weights, batch.x, self)  # type: ignore[no-untyped-call]
        return logits.mT

    def embed(self, weights: Tensor, buffers: Sequence[State], batch: Batch) -> Tensor:
        if kernel := self.kernel_for(weights):
            return fused.embeddings(kernel, weights, batch)
        return self.activations(weights, batch.x)[-2].mT

    def squared_gradients(self, weights: Tensor, buffers: Sequence[State], batch: Batch) -> Tensor:
        if kernel := self.kernel_for(weights):
            return fused.squared_gradients(kernel, weights, batch)
        *inputs, logits = self.activations(weights, batch.x)
        return self.backward(weights, inputs, _slopes(logits, batch), squared=True)

    def clipped_gradients(
        self, weights: Tensor, buffers: Sequence[State], batch: Batch, clip: float, noise: Streams
    ) -> Tensor:
        """A layer's gradient for one row is an outer product, whose norm is the product of its factors' norms."""
        *inputs, logits = self.activations(weights, batch.x)
        delta = slopes = _slopes(logits, batch).contiguous()
        squares = torch.zeros_like(batch.share)  # [models, rows]
        for depth, (weight, _) in reversed(list(enumerate(self._layers(weights.detach())))):
            squares += delta.square().sum(1) * (inputs[depth].square().sum(1) + 1)  # the 1 is the bias's input
            if depth:
                delta = product(weight.mT, delta) * (inputs[depth] > 0)
        return self.backward(weights, inputs, slopes * (clip / squares.sqrt().clamp(min=clip))[:, None])

    def module(self, state: State) -> nn.Module:
        layers = [part for sizes in self._sizes for part in (nn.Linear(*sizes, device="meta"), nn.ReLU())]
        first: list[tuple[str, nn.Module]] = [("flatten", nn.Flatten())] if self._flattens else []
        module = nn.Sequential(OrderedDict([*first, *((str(i), layer) for i, layer in enumerate(layers[:-1]))]))
        module.load_state_dict({name: value.clone() for name, value in state.items()}, assign=True)
        return module

    def activations(self, weights: Tensor, x: Tensor) -> list[Tensor]:
        """Every layer's input, then the logits. Each is [models, units, rows], the faster way round."""
        values = [x.flatten(2).mT]
        layers = self._layers(weights.detach())
        for depth, (weight, bias) in enumerate(layers, start=1):
            value = product(weight, values[-1]).add_(bias.unsqueeze(2))
            values.append(value.relu_() if depth < len(layers) else value)
        return values

    def backward(self, weights: Tensor, inputs: Sequence[Tensor], delta: Tensor, squared: bool = False) -> Tensor:
        """The gradient, given `delta` at the logits.

        One row's gradient is the outer product of a layer's delta and its input, so squaring both before
        the sum over rows gives the sum of squared per-row gradients.
        """
        gradient = torch.empty_like(weights)
        gradient[:, self.layout.parameters :] = 0
        layers = self._layers(weights.detach())
        slots = self._layers(gradient)
        for depth in reversed(range(len(layers))):
            left, right = (delta.square(), inputs[depth].square()) if squared else (delta, inputs[depth])
            product(left, right.mT, out=slots[depth][0])
            slots[depth][1].copy_(left.sum(2))
            if depth:
                delta = product(layers[depth][0].mT, delta)
                torch.ops.aten.threshold_backward.grad_input(delta, inputs[depth], 0, grad_input=delta)
        return gradient

    def _layers(self, weights: Tensor) -> list[tuple[Tensor, Tensor]]:
        views = list(self.layout.views(weights).values())
        return list(zip(views[::2], views[1::2], strict=True))


def _slopes(logits: Tensor, batch: Batch) -> Tensor:  # both [models, classes, rows]
    """Of each row's own loss, and 0 for padding."""
    if batch.regression:
        delta = 2 * (logits - batch.y[:, None])
    else:
        delta = logits.softmax(1) - nn.functional.one_hot(batch.y, logits.shape[1]).mT
    return delta * (batch.share > 0)[:, None]


class _Pass(torch.autograd.Function):
    """The whole network as one node, so that a method's loss on the logits can be any torch expression."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, x: Tensor, network: StackedMlp) -> Tensor:
        *ctx.inputs, logits = network.activations(weights, x)
        ctx.network = network
        ctx.save_for_backward(weights)
        return logits

    @staticmethod
    def backward(ctx: Any, *deltas: Tensor) -> tuple[Tensor, None, None]:
        return ctx.network.backward(ctx.saved_tensors[0], ctx.inputs, deltas[0].contiguous()), None, None
