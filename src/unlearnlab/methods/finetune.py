from typing import ClassVar, Literal

from pydantic import Field

from unlearnlab.methods.method import STEPPING, Limits, Method, Range, Request
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.trainer import fit


class Finetune(Descent, Method):
    """Go on training, on the retain set alone."""

    citation: ClassVar[str] = "Golatkar, Achille and Soatto 2020; Gianusso 2025, section 2"
    declared: ClassVar[dict[str, Range]] = STEPPING
    gentler: ClassVar[Limits] = {"lr": "lower"}
    cheaper: ClassVar[Limits] = {"epochs": "lower"}
    retain_only: ClassVar[bool] = True

    kind: Literal["finetune"] = "finetune"
    epochs: float = Field(5, gt=0, le=100_000, description="Passes over the retain set.")
    lr: float = Field(
        1e-2, gt=0, description="The learning rate. At the rate that trained the model, little is forgotten."
    )

    @property
    def regresses(self) -> bool:
        return True

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        fit(ensemble, request.retain, self.epochs, self)
