from typing import ClassVar, Literal

from pydantic import Field

from unlearnlab.methods.method import Limits, Method, Range, Request, log_range
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.trainer import Trainer


class NegGrad(Descent, Method):
    """Ascend the loss on the forget set, until accuracy on the retain set has fallen by `max_drop`."""

    citation: ClassVar[str] = "Golatkar, Achille and Soatto 2020; Gianusso 2025, section 2"
    declared: ClassVar[dict[str, Range]] = {
        "steps": log_range(1, 100),
        "lr": log_range(1e-4, 1e-2),
        "max_drop": log_range(0.005, 0.3),
    }
    gentler: ClassVar[Limits] = {"max_drop": "lower", "lr": "lower"}
    cheaper: ClassVar[Limits] = {"steps": "lower", "check_rows": "lower"}

    kind: Literal["neggrad"] = "neggrad"
    steps: int = Field(50, ge=1, le=1_000_000, description="The most steps that a model takes.")
    max_drop: float = Field(
        0.1,
        gt=0,
        le=1,
        description="The fall in accuracy on the retain set at which a model stops: 0.01 is one point. In a "
        "regression it is a fall in R².",
    )
    check_rows: int = Field(
        512, ge=1, description="How many retained rows that accuracy is measured on, after each step."
    )

    @property
    def regresses(self) -> bool:
        return True

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        watched = request.retain.sample(self.check_rows, ensemble.streams("watched"))
        floor = ensemble.accuracy(watched) - self.max_drop
        Trainer(ensemble, self).descend(
            lambda batch: -ensemble.loss(batch),
            request.forget.untracked().steps(self.steps, self.batch_size, ensemble.streams("forget")),
            stop=lambda moved: ensemble.accuracy(watched, among=moved) < floor,
        )
