from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from unlearnlab._seeds import derive
from unlearnlab.methods.method import Limits, Method, Range, Request, log_range
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.lazy import Tensor, torch
from unlearnlab.models.network import State
from unlearnlab.models.rows import Examples, Index, Rows
from unlearnlab.models.settings import Training
from unlearnlab.models.trainer import fit

Identities = NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class Shard:
    number: int
    rows: list[Index]  # for each stage, the places of its rows in that slice and the earlier ones
    first: int  # the first stage that has rows. Its rows alone fit the shard's scaler or encoder.
    clean: int  # how many of its checkpoints owe nothing to the people to forget


class Sisa(Method):
    """Train a model on each shard of the people, slice by slice. Retrain the affected shards from a clean checkpoint.

    It is exact, and starts from a SISA model (`sisa_full`) in place of Full.
    """

    citation: ClassVar[str] = "Bourtoule et al. 2021"
    declared: ClassVar[dict[str, Range]] = {"shards": log_range(2, 24), "slices": Range(low=1, high=4)}
    gentler: ClassVar[Limits] = {"shards": "lower"}
    cheaper: ClassVar[Limits] = {"slices": "raise"}
    retain_only: ClassVar[bool] = True  # of the forget set it reads the ids alone

    kind: Literal["sisa"] = "sisa"
    shards: int = Field(
        4,
        ge=1,
        le=256,
        description="How many groups the people are dealt into. Each has a model of its own, and the models vote.",
    )
    slices: int = Field(
        2,
        ge=1,
        le=64,
        description="How many stages a shard trains in. Each adds some of its people, and ends with a checkpoint.",
    )

    @property
    def stacks(self) -> bool:
        return False  # its shards are the stack

    def train(self, ensemble: Ensemble, request: Request) -> None:
        """Make `ensemble` the SISA model of retain and forget."""
        self._fit(ensemble, request, np.sort((request.retain + request.forget).index[0]), ensemble.seeds[0], None)

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        state = ensemble.state(0)
        self._fit(ensemble, request, np.sort(request.retain.index[0]), int(state["seed"]), state)

    def places(self, identities: Identities, seed: int) -> tuple[Index, Index]:
        """Each row's shard and slice, by a keyed hash of its identity: no other row has a say."""
        names, codes = np.unique(identities.astype(str), return_inverse=True)
        hashes = np.array([derive(seed, "place", str(name)) for name in names], np.int64)[codes]
        return hashes % self.shards, hashes // self.shards % self.slices

    def epochs(self, training: Training) -> float:
        """This many a stage process as many rows in all as training without slices does."""
        return 2 * training.epochs / (self.slices + 1)

    def sharded(self, identities: Identities, seed: int, forgotten: Identities | None) -> list[Shard]:
        """The shards of the rows of these `identities`. `forgotten` is None where there is no earlier model."""
        shard_of, slice_of = self.places(identities, seed)
        clean = np.full(self.shards, 0 if forgotten is None else self.slices)
        if forgotten is not None:
            np.minimum.at(clean, *self.places(forgotten, seed))
        shards = []
        for number in range(self.shards):
            rows = [np.flatnonzero((shard_of == number) & (slice_of <= stage)) for stage in range(self.slices)]
            first = int(slice_of[rows[-1]].min(initial=self.slices))
            # A change at or before the first slice changes how inputs are scaled, and so every checkpoint.
            shards.append(Shard(number, rows, first, int(clean[number]) if clean[number] > first else 0))
        return shards

    def checkpoints(
        self,
        shards: Sequence[Shard],
        earlier: Callable[[Shard, int], State],
        initial: Callable[[Shard], State],
        trained: Callable[[Mapping[Shard, State], int], Mapping[Shard, State]],
    ) -> list[list[State]]:  # [slices][shards]
        """SISA's schedule, for studies and services alike.

        A clean checkpoint is the `earlier` model's at that stage. Any other is `trained` from the one before.
        """
        states = {shard: initial(shard) for shard in shards if not shard.clean}
        checkpoints = []
        for stage in range(self.slices):
            states |= {shard: earlier(shard, stage) for shard in shards if stage < shard.clean}
            states |= trained({each: states[each] for each in shards if stage >= max(each.clean, each.first)}, stage)
            checkpoints.append([states[shard] for shard in shards])
        return checkpoints

    def _fit(self, ensemble: Ensemble, request: Request, rows: Index, seed: int, earlier: State | None) -> None:
        from unlearnlab.methods.committee import become_committee, checkpoint, stacked  # it imports torch

        examples = request.retain.examples
        forgotten = None if earlier is None else examples.identity[request.forget.index[0]]
        shards = self.sharded(examples.identity[rows], seed, forgotten)
        scalers = [_scaler(examples, rows[shard.rows[min(shard.first, self.slices - 1)]]) for shard in shards]
        mean, deviation = (torch.stack(each) for each in zip(*scalers, strict=True))

        def stack_trained(alike: list[Shard], states: list[State], stage: int) -> dict[Shard, State]:
            numbers = [shard.number for shard in alike]
            seeds = [derive(seed, "shard", number, stage) for number in numbers]
            stack = Ensemble.of(request.network, states, seeds, str(examples.device))
            own = Rows.of(examples, [rows[shard.rows[stage]] for shard in alike])
            scaled = own.standardised(mean[numbers], deviation[numbers])
            fit(stack, scaled, self.epochs(request.training), request.training)
            ensemble.processed += stack.processed.sum()
            return {shard: stack.state(place) for place, shard in enumerate(alike)}

        def trained(due: Mapping[Shard, State], stage: int) -> dict[Shard, State]:
            states: dict[Shard, State] = {}
            for alike in _by_size({shard: len(shard.rows[stage]) for shard in due}):
                states |= stack_trained(alike, [due[shard] for shard in alike], stage)
            return states

        def initial(shard: Shard) -> State:
            """On the device, since an empty shard keeps this state beside the trained ones."""
            state = request.network.initial(derive(seed, "shard", shard.number))
            return {name: value.to(examples.device) for name, value in state.items()}

        checkpoints = self.checkpoints(
            shards,
            earlier=lambda shard, stage: checkpoint(earlier or {}, stage, shard.number),
            initial=initial,
            trained=trained,
        )
        voting = torch.tensor([shard.first < self.slices for shard in shards])
        memory = {"seed": torch.tensor(seed), "mean": mean, "deviation": deviation, "voting": voting}
        become_committee(ensemble, request.network, memory | stacked(checkpoints))


def _by_size(sizes: dict[Shard, int]) -> list[list[Shard]]:
    """Stacks of shards within a factor of two in size, since a stack runs until its largest is done."""
    stacks: dict[int, list[Shard]] = {}
    for shard, size in sizes.items():
        stacks.setdefault((max(sizes.values()) // size).bit_length(), []).append(shard)
    return list(stacks.values())


def _scaler(examples: Examples, rows: Index) -> tuple[Tensor, Tensor]:
    """Standardises the numeric inputs, and leaves the one-hot ones and the constant ones unscaled."""
    blank = examples.inputs(rows[:0])
    mean = blank.new_zeros(blank.shape[1:])
    deviation = blank.new_ones(blank.shape[1:])
    if len(rows) and examples.numeric.shape[1] and blank.is_floating_point():
        x = examples.numeric[rows].double()
        mean[: x.shape[1]] = x.mean(0)
        deviation[: x.shape[1]] = x.std(0, correction=0).where(x.amax(0) > x.amin(0), 1)
    return mean, deviation
