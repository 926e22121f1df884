from typing import ClassVar, Literal

from pydantic import Field

from unlearnlab.methods.method import STEPPING, Limits, Method, Range, Request
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.trainer import fit


class CfK(Descent, Method):
    """Freeze all but the last `k` layers, and fine-tune those on the retain set."""

    citation: ClassVar[str] = "Goel et al. 2022"
    declared: ClassVar[dict[str, Range]] = STEPPING | {"k": Range(low=1, high=5)}
    gentler: ClassVar[Limits] = {"lr": "lower"}
    cheaper: ClassVar[Limits] = {"epochs": "lower"}
    retain_only: ClassVar[bool] = True

    kind: Literal["cf_k"] = "cf_k"
    k: int = Field(3, ge=1, description="How many layers are trained, counted from the output.")
    epochs: float = Field(5, gt=0, le=100_000, description="Passes over the retain set.")
    lr: float = Field(1e-2, gt=0, description="The learning rate.")

    @property
    def regresses(self) -> bool:
        return True

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        last = ensemble.network.layout.last_layers(self.k)
        mask = ensemble.network.layout.mask(last).to(ensemble.weights.device)
        fit(ensemble, request.retain.tracking(last), self.epochs, self, trainable=mask)
