from typing import ClassVar, Literal

from pydantic import Field

from unlearnlab.methods.method import STEPPING, Limits, Method, Range, Request, log_range
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.lazy import Tensor
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.rows import Batch
from unlearnlab.models.trainer import Trainer


class L1Sparse(Descent, Method):
    """Fine-tune on the retain set, with an L1 penalty on the weights that decays linearly to zero."""

    citation: ClassVar[str] = "Jia et al. 2023"
    declared: ClassVar[dict[str, Range]] = STEPPING | {"gamma": log_range(1e-5, 1e-2)}
    gentler: ClassVar[Limits] = {"gamma": "lower", "lr": "lower"}
    cheaper: ClassVar[Limits] = {"epochs": "lower"}
    retain_only: ClassVar[bool] = True

    kind: Literal["l1_sparse"] = "l1_sparse"
    gamma: float = Field(1e-3, ge=0, description="The weight of the L1 penalty at the first step.")
    epochs: float = Field(5, gt=0, le=100_000, description="Passes over the retain set.")
    lr: float = Field(1e-2, gt=0, description="The learning rate.")

    @property
    def regresses(self) -> bool:
        return True

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        def loss(batch: Batch) -> Tensor:
            strength = ensemble.weights.new_tensor(self.gamma * (1 - batch.progress))
            return ensemble.loss(batch) + strength * ensemble.weights.abs().sum(1)

        batches = request.retain.epochs(self.epochs, self.batch_size, ensemble.streams("batches"))
        Trainer(ensemble, self).descend(loss, batches)
