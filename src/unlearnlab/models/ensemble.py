"""Many models of one shape, held as one stack of weights."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from unlearnlab._seeds import derive, stream
from unlearnlab.models.epochs import read_in_kernel
from unlearnlab.models.kernel.calls import Kernel
from unlearnlab.models.lazy import Module, Tensor, torch
from unlearnlab.models.looped import LoopedModule
from unlearnlab.models.losses import cross_entropy, squared_error
from unlearnlab.models.modules import state_of
from unlearnlab.models.network import Network, State
from unlearnlab.models.rows import Batch, Index, Rows, Streams

_READING_BATCH = 256


@dataclass
class Ensemble:
    """Everything random about model i comes from `seeds[i]`, so its neighbours cannot change it."""

    network: Network
    weights: Tensor  # [models, size]
    buffers: list[State]
    seeds: Sequence[int]
    processed: Index = field(repr=False)  # [models]: rows passed through a network, the measure of cost

    @classmethod
    def of(cls, network: Network, states: Sequence[State], seeds: Sequence[int], device: str = "cpu") -> "Ensemble":
        weights = torch.stack([network.layout.flatten(state) for state in states]).to(device)
        buffers = [
            {name: value.clone().to(device) for name, value in state.items() if name not in network.layout.spans}
            for state in states
        ]
        return cls(network, weights, buffers, seeds, np.zeros(len(seeds), np.int64))

    @classmethod
    def fresh(cls, network: Network, seeds: Sequence[int], device: str = "cpu") -> "Ensemble":
        return cls.of(network, [network.initial(seed) for seed in seeds], seeds, device)

    def __len__(self) -> int:
        return len(self.seeds)

    @property
    def kernel(self) -> Kernel | None:
        """The native kernel, if these are perceptrons on a CPU and it is in use. Otherwise torch computes."""
        from unlearnlab.models.mlp import StackedMlp  # it imports torch

        return self.network.kernel_for(self.weights) if isinstance(self.network, StackedMlp) else None

    def state(self, model: int) -> State:
        return _cloned(self.network.layout.views(self.weights[model].detach()) | self.buffers[model])

    def module(self, model: int) -> Module:
        return self.network.module(self.state(model))

    def become(self, module: Module, classes: int) -> None:
        """Turn an ensemble of one into `module`, whatever its architecture."""
        network = self.network.like(module) if isinstance(self.network, LoopedModule) else LoopedModule(module, classes)
        state = state_of(module)
        if all(name in state and state[name].shape == each.shape for name, each in self.network.pretrained.items()):
            network.pretrained = self.network.pretrained
        self.take(network, state)

    def take(self, network: Network, state: State) -> None:
        """Turn an ensemble of one into this model of `network`."""
        self.adopt(Ensemble.of(network, [state], self.seeds, str(self.weights.device)))

    def copy(self, purpose: str) -> "Ensemble":
        """The same models, with random streams of their own. Rows that they process are charged to this one."""
        return replace(
            self,
            weights=self.weights.detach().clone(),
            buffers=list(map(_cloned, self.buffers)),
            seeds=[derive(seed, purpose) for seed in self.seeds],
        )

    def untrained(self, purpose: str, required: Collection[str] | None = None, pretrained: bool = True) -> "Ensemble":
        """New models of the same shape, also charged to this one. The options are those of `Network.initial`."""
        seeds = [derive(seed, purpose) for seed in self.seeds]
        states = [self.network.initial(seed, required, pretrained) for seed in seeds]
        return replace(Ensemble.of(self.network, states, seeds, str(self.weights.device)), processed=self.processed)

    def adopt(self, other: "Ensemble", models: NDArray[np.bool_] | None = None) -> None:
        """Take the state of `other`: whole, or only that of the chosen `models`."""
        if models is None:
            self.network = other.network
            self.weights = other.weights
            self.buffers = other.buffers
            return
        for model in np.flatnonzero(models):
            self.weights[model] = other.weights[model]
            self.buffers[model] = _cloned(other.buffers[model])

    def changed_from(self, states: Sequence[State]) -> NDArray[np.bool_]:
        """For each model, whether any weight or buffer differs from that in its earlier state."""

        def differ(now: State, then: State) -> bool:
            return now.keys() != then.keys() or not all(
                now[name].equal(then[name].to(now[name].device)) for name in now
            )

        return np.array([differ(self.state(model), state) for model, state in enumerate(states)])

    def streams(self, *purpose: str | int) -> Streams:
        return [stream(seed, *purpose) for seed in self.seeds]

    def forward(self, batch: Batch, training: bool = True) -> Tensor:  # [models, rows, classes]
        self.processed += batch.count
        buffers = list(map(_cloned, self.buffers)) if batch.traceless else self.buffers
        return self.network.forward(self.weights, buffers, batch, self._noise if training else None)

    def loss(self, batch: Batch, training: bool = True) -> Tensor:  # [models]
        """Each model's mean cross-entropy on its rows of `batch`, or in a regression its mean squared error."""
        from unlearnlab.models import fused  # it imports torch

        if kernel := self.kernel:
            self.processed += batch.count
            return fused.loss(kernel, self.weights, batch)
        outputs = self.forward(batch, training)
        return squared_error(outputs, batch) if batch.regression else cross_entropy(outputs, batch)

    def predict(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            return self.forward(batch, training=False)

    def logits(self, rows: Rows) -> list[NDArray[np.float32]]:  # per model: [rows, classes]
        """In a regression, the predictions [rows, 1]."""
        if kernel := self.kernel:
            self.processed += rows.sizes
            return read_in_kernel(kernel, self.weights, rows)
        return _per_row(self.predict, self._reading(rows), rows, rows.examples.classes)

    def embeddings(self, rows: Rows) -> list[NDArray[np.float32]]:  # per model: [rows, width]
        if kernel := self.kernel:
            return read_in_kernel(kernel, self.weights, rows, embeddings=True)
        with torch.no_grad():
            return _per_row(partial(self.network.embed, self.weights, self.buffers), self._reading(rows), rows, 0)

    def accuracy(self, rows: Rows, among: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
        """Each model's accuracy on its rows. Only the models `among` are charged, or have a meaningful value.

        In a regression it is 1 less the mean squared error. Labels are standardised, so that is nearly R².
        """
        total = np.zeros(len(self))
        for batch in self._reading(rows):
            logits = self.predict(batch if among is None else batch.only(among))
            if batch.regression:
                scores = 1 - (logits[..., 0] - batch.y).double().square()
            else:
                scores = logits.max(2).indices == batch.y
            total += np.where((batch.share > 0).cpu().numpy(), scores.cpu().numpy(), 0).sum(1)
        return total / np.maximum(rows.sizes, 1)

    def importance(self, rows: Rows) -> Tensor:  # [models, size]
        """The mean squared per-row gradient of the loss: the diagonal of the empirical Fisher."""
        total = torch.zeros_like(self.weights)
        for batch in rows.in_order(_READING_BATCH):
            self.processed += batch.count
            total += self.network.squared_gradients(self.weights, self.buffers, batch)
        return total / total.new_tensor(np.maximum(rows.sizes, 1))[:, None]

    def _reading(self, rows: Rows) -> Iterator[Batch]:
        """Stacked models read batches of one size, whatever their neighbours. Others take fewer, larger ones."""
        if not isinstance(self.network, LoopedModule) or self.network.stacks:
            return rows.in_order(_READING_BATCH)
        most = 16 * _READING_BATCH if isinstance(rows.examples.features, int) else _READING_BATCH
        return rows.in_order(int(np.clip(rows.sizes.max(), 1, most)))

    @cached_property
    def _noise(self) -> Streams:
        return self.streams("dropout")


def _cloned(state: State) -> State:
    return {name: value.clone() for name, value in state.items()}


def _per_row(
    read: Callable[[Batch], Tensor], batches: Iterator[Batch], rows: Rows, width: int
) -> list[NDArray[np.float32]]:
    chunks = [read(batch).cpu().numpy() for batch in batches]
    values = np.concatenate(chunks, 1) if chunks else np.zeros((len(rows.index), 0, width), np.float32)
    return [np.ascontiguousarray(own[:size]) for own, size in zip(values, rows.sizes, strict=True)]
