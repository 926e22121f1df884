"""The stages that train a study's own architecture from scratch."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Self

from unlearnlab._errors import InputError
from unlearnlab.audit.shadow import shadow_attacks
from unlearnlab.models.trainer import fit
from unlearnlab.stages.keys import ModelKey, ShadowKey
from unlearnlab.stages.on_models import OnModel
from unlearnlab.stages.output import DIVERGED, Output
from unlearnlab.stages.stack import Stack, in_stacks
from unlearnlab.store.artifacts import Store


@dataclass(frozen=True, eq=False)
class Train(OnModel[ModelKey]):
    """Full, Gold, or one of an audit's models."""

    name = step = verb = child_flow = "train"
    block_size = 64  # a stack gains little past so many models

    audited: bool = False

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"audited": self.audited}

    @property
    def piece_size(self) -> int | None:
        return 6 if self.model.kernel else None  # it trains one model at a time, and small pieces end together

    @classmethod
    def run_together(cls, store: Store, jobs: Sequence[Self]) -> Iterable[Output]:
        def trained(stack: Stack[Self]) -> list[Output]:
            rows = stack.rows("retain") + stack.rows("members")
            began = time.perf_counter()
            ensemble = stack.fresh()
            fit(ensemble, rows, stack.training.epochs, stack.training)
            return stack.stored(ensemble, began)

        return in_stacks(store, jobs, trained)


@dataclass(frozen=True, eq=False)
class TrainShadow(OnModel[ShadowKey]):
    """A shadow attack. Its model trains on half of retain and validation, so it sees no forgotten or test identity."""

    name = verb = child_flow = "train"
    step = "shadow"
    block_size = 64

    sklearn: str  # the version that fits the attack

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"sklearn": self.sklearn}

    @classmethod
    def run_together(cls, store: Store, jobs: Sequence[Self]) -> Iterable[Output]:
        if jobs[0].sklearn != (here := version("scikit-learn")):
            raise InputError(
                f"the study was planned for scikit-learn {jobs[0].sklearn}, and this worker has {here}; "
                "install the same version on both machines"
            )

        def fitted(stack: Stack[Self]) -> list[Output]:
            began = time.perf_counter()
            shadows = stack.fresh()
            attacks = shadow_attacks(shadows, stack.rows("pool"), stack.rows("members"), stack.training)
            shares = (time.perf_counter() - began) * shadows.processed / shadows.processed.sum()
            return [
                Output(
                    {"processed": each.processed}, {"attack.json": json.dumps(each.weights.tolist()).encode()}, share
                )
                if each
                else Output(failure=f"its shadow model failed: {DIVERGED}")
                for each, share in zip(attacks, shares.tolist(), strict=True)
            ]

        return in_stacks(store, jobs, fitted)
