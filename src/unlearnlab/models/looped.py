"""Any `nn.Module` as an ensemble's network, one model after another."""

import copy
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from unlearnlab._seeds import derive
from unlearnlab.models.layout import Layout
from unlearnlab.models.lazy import Module, Tensor, torch
from unlearnlab.models.network import State
from unlearnlab.models.rows import Batch, Streams


@contextmanager
def seeded(seed: int, everything: bool = False) -> Iterator[None]:
    """Users' code draws from global generators: seed torch's, or `everything`, and put them back afterwards."""
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices), ExitStack() as restore:
        torch.default_generator.manual_seed(seed)
        if devices:
            torch.cuda.manual_seed(seed)
        if everything:
            restore.callback(random.setstate, random.getstate())
            restore.callback(np.random.set_state, np.random.get_state())
            random.seed(seed)
            np.random.seed(seed % 2**32)
        yield


def state_of(module: Module) -> State:
    named = [*module.named_parameters(), *module.named_buffers()]
    return {name: value.detach().clone() for name, value in named}


class LoopedModule:
    """Each model sees its real rows only, so BatchNorm never counts padding."""

    def __init__(self, template: Module, classes: int, build: Callable[[], Module] | None = None) -> None:
        self._template, self._classes, self._build = template, classes, build
        trained = [(name, value) for name, value in template.named_parameters() if value.requires_grad]
        self.layout = Layout({name: tuple(value.shape) for name, value in trained})

    def initial(self, seed: int) -> State:
        with seeded(derive(seed, "weights"), everything=True):
            return state_of(self._build() if self._build else self._reset_copy())

    def forward(self, weights: Tensor, buffers: Sequence[State], batch: Batch, noise: Streams | None) -> Tensor:
        rows, logits = batch.y.shape[1], []
        for model, (row, count) in enumerate(zip(weights.unbind(), batch.count, strict=True)):
            own = row.new_zeros(0, self._classes)
            if count:
                # BatchNorm cannot take statistics from one row, so such a batch runs in evaluation mode.
                self._template.train(noise is not None and bool(count > 1))
                with seeded(int(noise[model].integers(2**63)) if noise else 0):
                    own = self._call(row, buffers[model], batch.x[model, :count])
            logits.append(torch.nn.functional.pad(own, (0, 0, 0, rows - count)))
        return torch.stack(logits)

    def embed(self, weights: Tensor, buffers: Sequence[State], batch: Batch) -> Tensor:
        """The input of the last linear layer that runs on whole rows, or the logits if there is none."""
        seen: list[Tensor] = []
        linear = [layer for layer in self._template.modules() if isinstance(layer, torch.nn.Linear)]
        hooks = [layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])) for layer in linear]
        self._template.eval()
        embeddings = []
        try:
            for row, own, x in zip(weights, buffers, batch.x, strict=True):
                seen.clear()
                with seeded(0):
                    logits = self._call(row, own, x)
                embeddings.append([logits, *(value for value in seen if len(value) == len(x))][-1].flatten(1))
        finally:
            for hook in hooks:
                hook.remove()
        return torch.stack(embeddings)

    def squared_gradients(self, weights: Tensor, buffers: Sequence[State], batch: Batch) -> Tensor:
        self._template.eval()
        total = torch.zeros_like(weights)
        for model, count in enumerate(batch.count):
            row = weights[model].detach().requires_grad_()
            for x, y in zip(batch.x[model, :count], batch.y[model, :count], strict=True):
                with torch.enable_grad():
                    loss = torch.nn.functional.cross_entropy(self._call(row, buffers[model], x[None]), y[None])
                total[model] += torch.autograd.grad(loss, row)[0].square()
        return total

    def module(self, state: State) -> Module:
        module = copy.deepcopy(self._template)
        for name, value in [*module.named_parameters(), *module.named_buffers()]:
            value.data = state[name].clone()
        return module

    def _call(self, row: Tensor, buffers: State, x: Tensor) -> Tensor:
        logits = torch.func.functional_call(self._template, self.layout.views(row) | buffers, (x,))
        if not torch.is_tensor(logits) or logits.shape != (len(x), self._classes):
            got = list(logits.shape) if torch.is_tensor(logits) else type(logits).__name__
            raise ValueError(f"the module must give logits of shape {[len(x), self._classes]}, but gave {got}")
        return logits.float()

    def _reset_copy(self) -> Module:
        module = copy.deepcopy(self._template)
        for layer in module.modules():
            if callable(reset := getattr(layer, "reset_parameters", None)):
                reset()
        return module
