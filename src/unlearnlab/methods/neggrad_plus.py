from typing import ClassVar, Literal

from pydantic import Field

from unlearnlab.methods.method import STEPPING, Limits, Method, Range, Request
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.lazy import Tensor
from unlearnlab.models.optimizers import Descent, Schedule
from unlearnlab.models.rows import Batch
from unlearnlab.models.trainer import Trainer


class NegGradPlus(Descent, Method):
    """Descend on β · loss(retain) − (1 − β) · loss(forget), with a batch of each at every step."""

    citation: ClassVar[str] = "Kurmanji et al. 2023; Gianusso 2025, section 2"
    declared: ClassVar[dict[str, Range]] = STEPPING | {"beta": Range(low=0.85, high=0.999)}
    gentler: ClassVar[Limits] = {"beta": "raise", "lr": "lower"}
    cheaper: ClassVar[Limits] = {"epochs": "lower"}

    kind: Literal["neggrad_plus"] = "neggrad_plus"
    beta: float = Field(
        0.95,
        ge=0,
        le=1,
        description="β, the weight of the loss on the retain set. The forget set's has the weight 1 − β.",
    )
    epochs: float = Field(3, gt=0, le=100_000, description="Passes over the retain set.")
    lr: float = Field(3e-3, gt=0, description="The learning rate.")
    schedule: Schedule = Field(
        "linear",
        description="How `lr` changes: `linear` and `cosine` lower it towards zero. At a `constant` rate the ascent "
        "runs away.",
    )

    @property
    def regresses(self) -> bool:
        return True

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        def loss(retain: Batch, forget: Batch) -> Tensor:
            kept = ensemble.loss(retain)
            forgotten = ensemble.loss(forget)
            return self.beta * kept - (1 - self.beta) * forgotten

        Trainer(ensemble, self).descend(
            loss,
            request.retain.epochs(self.epochs, self.batch_size, ensemble.streams("batches")),
            request.forget.untracked().forever(self.batch_size, ensemble.streams("forget")),
        )
