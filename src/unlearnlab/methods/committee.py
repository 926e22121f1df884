"""A SISA model: one network per shard, each with its own scaler, voting together."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from unlearnlab.models import fused
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.kernel.calls import Kernel
from unlearnlab.models.logits import logits_of
from unlearnlab.models.looped import LoopedModule
from unlearnlab.models.losses import log_softmax
from unlearnlab.models.mlp import StackedMlp
from unlearnlab.models.modules import state_of
from unlearnlab.models.network import Network, State
from unlearnlab.models.rows import Batch, Streams

CHECKPOINT = "checkpoint:"


class Committee(nn.Module):
    """Built from `memory`, which it also keeps as buffers, so that its own state can build it again:

    `seed`; `mean` and `deviation` [shards, features]; `voting` [shards], false for a shard with no rows;
    and for each tensor of the network, `checkpoint:NAME` [slices, shards, ...] with dots written as colons.
    """

    mean: Tensor
    deviation: Tensor
    voting: Tensor

    def __init__(self, network: Network, memory: State) -> None:
        super().__init__()
        self._classes = network.classes
        for name, value in memory.items():
            self.register_buffer(name, value)
        shards = range(len(self.voting))
        self.shards = nn.ModuleList(network.module(checkpoint(memory, -1, shard)) for shard in shards)

    def forward(self, x: Tensor) -> Tensor:
        """The log of the shards' mean probabilities."""
        members = zip(self.shards, self.mean, self.deviation, self.voting, strict=True)
        votes = [
            logits_of(shard, scaled(x, mean, deviation), self._classes).log_softmax(1)
            for shard, mean, deviation, voting in members
            if voting
        ]
        return torch.stack(votes).logsumexp(0) - math.log(len(votes))


class _InKernel(LoopedModule):
    """The network of one committee of perceptrons. Its shards' weights lie end to end, and so make a stack."""

    def __init__(self, committee: Committee, classes: int, kernel: Kernel) -> None:
        super().__init__(committee, classes)
        self._kernel = kernel

    def forward(self, weights: Tensor, buffers: Sequence[State], batch: Batch, noise: Streams | None) -> Tensor:
        logits = fused.logits(self._kernel, *self._voters(weights, buffers[0], batch))
        votes = log_softmax(logits.mT, self._kernel).flatten(1)[None]  # [1, shards, classes × rows]
        # Any vote less its log-softmax is their `logsumexp`, and the largest loses the fewest digits.
        log_total = (votes - log_softmax(votes, self._kernel)).gather(1, votes.argmax(1, keepdim=True))
        return log_total.view(1, self.classes, -1).mT - math.log(len(logits))

    def embed(self, weights: Tensor, buffers: Sequence[State], batch: Batch) -> Tensor:
        """The last voting shard's, as for any module."""
        return fused.embeddings(self._kernel, *self._voters(weights, buffers[0], batch))[-1:]

    def _voters(self, weights: Tensor, memory: State, batch: Batch) -> tuple[Tensor, Batch]:
        """The weights of the shards that vote, and the batch as each of them scales it."""
        voting = memory["voting"]
        stack = weights[0, : self.layout.parameters].view(len(voting), -1)[voting]
        x = scaled(batch.x, memory["mean"][voting, None], memory["deviation"][voting, None])
        return stack, replace(batch, x=x, count=batch.count.repeat(len(stack)))


def become_committee(ensemble: Ensemble, network: Network, memory: State) -> None:
    """Turn an ensemble of one into a committee whose shards are each a `network`."""
    committee = Committee(network, memory).to(ensemble.weights.device)
    if isinstance(network, StackedMlp) and (kernel := network.kernel_for(ensemble.weights)):
        ensemble.take(_InKernel(committee, network.classes, kernel), state_of(committee))
    else:
        ensemble.become(committee, network.classes)


def scaled(x: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    """Integers are tokens, and stay as they are."""
    return (x - mean) / deviation if x.is_floating_point() else x


def checkpoint(memory: State, after_slice: int, shard: int) -> State:
    return {
        name.removeprefix(CHECKPOINT).replace(":", "."): value[after_slice, shard]
        for name, value in memory.items()
        if name.startswith(CHECKPOINT)
    }


def stacked(checkpoints: list[list[State]]) -> State:
    """The inverse of `checkpoint`, from states by slice and shard."""
    return {
        CHECKPOINT + name.replace(".", ":"): torch.stack(
            [torch.stack([state[name] for state in shards]) for shards in checkpoints]
        )
        for name in checkpoints[0][0]
    }


def memory_of(state: State) -> State:
    """What `Committee` is built from, given the state of one."""
    return {name: value for name, value in state.items() if not name.startswith("shards.")}
