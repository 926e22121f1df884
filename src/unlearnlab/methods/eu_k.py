from typing import ClassVar, Literal

from pydantic import Field

from unlearnlab.methods.method import STEPPING, Limits, Method, Range, Request
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.trainer import fit


class EuK(Descent, Method):
    """Freeze all but the last `k` layers. Initialise those afresh, and train them on the retain set."""

    citation: ClassVar[str] = "Goel et al. 2022"
    declared: ClassVar[dict[str, Range]] = STEPPING | {"k": Range(low=1, high=5)}
    gentler: ClassVar[Limits] = {"k": "lower", "epochs": "raise"}
    cheaper: ClassVar[Limits] = {"epochs": "lower"}
    retain_only: ClassVar[bool] = True

    kind: Literal["eu_k"] = "eu_k"
    k: int = Field(3, ge=1, description="How many layers are reset and trained, counted from the output.")
    epochs: float = Field(5, gt=0, le=100_000, description="Passes over the retain set.")
    lr: float = Field(1e-2, gt=0, description="The learning rate.")

    @property
    def regresses(self) -> bool:
        return True

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        last = ensemble.network.layout.last_layers(self.k)
        mask = ensemble.network.layout.mask(last).to(ensemble.weights.device)
        fresh = ensemble.untrained("reset", required=last)
        ensemble.weights = fresh.weights.where(mask, ensemble.weights)
        for own, new in zip(ensemble.buffers, fresh.buffers, strict=True):
            own |= {name: value for name, value in new.items() if name in last}
        fit(ensemble, request.retain.tracking(last), self.epochs, self, trainable=mask)
