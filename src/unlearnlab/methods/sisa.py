from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from unlearnlab._seeds import derive
from unlearnlab.methods.method import Method, Range, Request, log_range
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.lazy import Tensor, torch
from unlearnlab.models.network import State
from unlearnlab.models.rows import Batch, Examples, Index, Rows
from unlearnlab.models.settings import Training
from unlearnlab.models.trainer import Trainer, cross_entropy


class Sisa(Method):
    """Train shards of whole identities slice by slice; retrain those affected from their last clean slice.

    It is exact, and starts from a SISA model (`sisa_full`) in place of Full.
    """

    citation: ClassVar[str] = "Bourtoule et al. 2021"
    declared: ClassVar[dict[str, Range]] = {"shards": log_range(2, 24), "slices": Range(low=1, high=4)}
    retain_only: ClassVar[bool] = True  # of the forget set it reads the ids alone

    kind: Literal["sisa"] = "sisa"
    shards: int = Field(4, ge=1, le=256, description="Independent models, which vote.")
    slices: int = Field(2, ge=1, le=64, description="Checkpoints per shard.")

    @property
    def stacks(self) -> bool:
        return False  # its shards are the stack

    def train(self, ensemble: Ensemble, request: Request) -> None:
        """Make `ensemble` the SISA model of retain and forget."""
        rows = np.sort((request.retain + request.forget).index[0])
        self._fit(ensemble, request, rows, ensemble.seeds[0], {}, np.zeros(self.shards, np.int64))

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        from unlearnlab.methods.committee import memory_of

        memory = memory_of(ensemble.state(0))
        seed, clean = int(memory["seed"]), np.full(self.shards, self.slices)
        np.minimum.at(clean, *self.places(request.forget.examples.identity[request.forget.index[0]], seed))
        self._fit(ensemble, request, np.sort(request.retain.index[0]), seed, memory, clean)

    def places(self, identities: NDArray[np.object_], seed: int) -> tuple[Index, Index]:
        """Each row's shard and slice, by a keyed hash of its identity: no other row has a say."""
        names, codes = np.unique(identities.astype(str), return_inverse=True)
        hashes = np.array([derive(seed, "place", str(name)) for name in names], np.int64)[codes]
        return hashes % self.shards, hashes // self.shards % self.slices

    def epochs(self, training: Training) -> float:
        """This many a stage process as many rows in all as training without slices does."""
        return 2 * training.epochs / (self.slices + 1)

    def _fit(self, ensemble: Ensemble, request: Request, rows: Index, seed: int, memory: State, clean: Index) -> None:
        """Keep the first `clean[shard]` checkpoints of each shard, and train the rest on `rows`."""
        from unlearnlab.methods.committee import Committee, checkpoint, stacked

        examples, shards = request.retain.examples, range(self.shards)
        shard_of, slice_of = self.places(examples.identity[rows], seed)
        first = [slice_of[shard_of == shard].min(initial=self.slices) for shard in shards]
        scalers = [_scaler(examples, rows[(shard_of == shard) & (slice_of == first[shard])]) for shard in shards]
        mean, deviation = (torch.stack(each) for each in zip(*scalers, strict=True))
        states = [request.network.initial(derive(seed, "shard", shard)) for shard in shards]
        checkpoints = []
        for stage in range(self.slices):
            so_far = [rows[(shard_of == shard) & (slice_of <= stage)] for shard in shards]
            states = [states[i] if clean[i] <= stage else checkpoint(memory, stage, i) for i in shards]
            for alike in _by_size({i: len(so_far[i]) for i in shards if clean[i] <= stage}):
                seeds = [derive(seed, "shard", shard, stage) for shard in alike]
                stack = Ensemble.of(request.network, [states[i] for i in alike], seeds, str(examples.device))
                own = Rows.of(examples, [so_far[i] for i in alike])
                self._stage(stack, own, mean[alike][:, None], deviation[alike][:, None], request)
                ensemble.processed += stack.processed.sum()
                for place, shard in enumerate(alike):
                    states[shard] = stack.state(place)
            checkpoints.append(states)
        voting = torch.tensor([bool(each < self.slices) for each in first])
        kept = {"seed": torch.tensor(seed), "mean": mean, "deviation": deviation, "voting": voting}
        ensemble.become(Committee(request.network, kept | stacked(checkpoints)), examples.classes)

    def _stage(self, stack: Ensemble, rows: Rows, mean: Tensor, deviation: Tensor, request: Request) -> None:
        def loss(batch: Batch) -> Tensor:
            return cross_entropy(stack.forward(replace(batch, x=(batch.x - mean) / deviation)), batch)

        batches = rows.epochs(self.epochs(request.training), request.training.batch_size, stack.streams("batches"))
        Trainer(stack, request.training).descend(loss, batches)


def _by_size(sizes: dict[int, int]) -> list[list[int]]:
    """The shards that have rows, in stacks within a factor of two, since a stack runs until its largest is done."""
    stacks: dict[int, list[int]] = {}
    for shard, size in sizes.items():
        if size:
            stacks.setdefault((max(sizes.values()) // size).bit_length(), []).append(shard)
    return list(stacks.values())


def _scaler(examples: Examples, rows: Index) -> tuple[Tensor, Tensor]:
    """Standardises the numeric inputs, and leaves the one-hot ones and the constant ones unscaled."""
    blank = examples.inputs(rows[:0])
    mean, deviation = blank.new_zeros(blank.shape[1:]), blank.new_ones(blank.shape[1:])
    if len(rows) and examples.numeric.shape[1]:
        x = examples.numeric[rows].double()
        mean[: x.shape[1]] = x.mean(0)
        deviation[: x.shape[1]] = x.std(0, correction=0).where(x.amax(0) > x.amin(0), 1)
    return mean, deviation
