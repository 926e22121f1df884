from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from unlearnlab.methods.gradients import summed_gradient
from unlearnlab.methods.method import Limits, Method, Range, Request, log_range
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.lazy import Tensor
from unlearnlab.models.rows import Rows


class Influence(Method):
    """One Newton-like step that takes the forget rows' weight out of the loss, with a damped diagonal Fisher.

    The step is α · (forget's share of the rows) · (mean gradient on forget − on retain) / (Fisher + damping).
    """

    citation: ClassVar[str] = "Izzo et al. 2021; Jia et al. 2023"
    declared: ClassVar[dict[str, Range]] = {"alpha": log_range(1e-3, 30.0), "damping": log_range(1e-4, 1.0)}
    gentler: ClassVar[Limits] = {"alpha": "lower", "damping": "raise"}
    cheaper: ClassVar[Limits] = {"fisher_rows": "lower"}

    kind: Literal["influence"] = "influence"
    alpha: float = Field(0.2, gt=0, description="α, which scales the step.")
    damping: float = Field(
        0.1,
        gt=0,
        description="Added to the Fisher information before it is inverted. A larger value shortens the step.",
    )
    fisher_rows: int = Field(1000, ge=1, description="How many retained rows the Fisher information is estimated on.")
    batch_size: int = Field(128, ge=1, le=65_536, description="Rows that are read at once while a gradient is summed.")

    @property
    def regresses(self) -> bool:
        return True

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        def mean_gradient(rows: Rows) -> Tensor:
            total = summed_gradient(ensemble, rows, self.batch_size)
            return total / total.new_tensor(np.maximum(rows.sizes, 1))[:, None]

        pull = mean_gradient(request.forget) - mean_gradient(request.retain)
        fisher = ensemble.importance(request.retain.sample(self.fisher_rows, ensemble.streams("fisher")))
        share = request.forget.sizes / (request.forget.sizes + request.retain.sizes)
        ensemble.weights += pull.new_tensor(self.alpha * share)[:, None] * pull / (fisher + self.damping)
