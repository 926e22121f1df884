"""A SISA model: one network per shard, each with its own scaler, voting together."""

import math

import torch
from torch import Tensor, nn

from unlearnlab.models.logits import logits_of
from unlearnlab.models.network import Network, State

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
