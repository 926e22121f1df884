from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from unlearnlab.methods.method import Limits, Method, Range, Request, log_range
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.lazy import Tensor, torch
from unlearnlab.models.rows import Rows
from unlearnlab.models.trainer import gradient_of

_AUTHORS_BATCH = 64


class Ssd(Method):
    """Selective synaptic dampening: shrink the weights that matter far more to the forget set than to all rows."""

    citation: ClassVar[str] = "Foster, Schoepf and Brintrup 2024"
    declared: ClassVar[dict[str, Range]] = {"alpha": log_range(0.02, 20.0), "dampening": log_range(0.02, 5.0)}
    gentler: ClassVar[Limits] = {"alpha": "raise", "dampening": "raise"}

    kind: Literal["ssd"] = "ssd"
    alpha: float = Field(
        2.0,
        gt=0,
        description="A weight is shrunk if it is more than this many times as important to the forget set as to all "
        "rows. No ratio exceeds 1 over the forget set's share of the rows.",
    )
    dampening: float = Field(
        1.0,
        ge=0,
        description="The paper's λ. A selected weight is multiplied by λ over its ratio of importances, so smaller "
        "values shrink more.",
    )
    variant: Literal["default", "authors"] = Field(
        "default",
        description="`authors` follows the authors' code: importance is the square of each batch's mean gradient, "
        "and not of each row's.",
    )
    batch_size: int = Field(
        _AUTHORS_BATCH,
        ge=1,
        le=65_536,
        description="Rows in each of those batches. It counts only with `variant: authors`.",
    )

    @model_validator(mode="after")
    def _batches_are_the_authors(self) -> Self:
        if self.variant != "authors" and self.batch_size != _AUTHORS_BATCH:
            raise ValueError("batch_size counts only with variant: authors; set that, or remove it")
        return self

    @property
    def regresses(self) -> bool:
        return True

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        forget = self._importance(ensemble, request.forget)
        train = self._importance(ensemble, request.retain + request.forget)
        factor = (self.dampening * train / forget).clamp(max=1)
        ensemble.weights *= factor.where(forget > self.alpha * train, 1)

    def _importance(self, ensemble: Ensemble, rows: Rows) -> Tensor:  # [models, size]
        if self.variant == "default":
            return ensemble.importance(rows)
        total = torch.zeros_like(ensemble.weights)
        for batch in rows.in_order(self.batch_size):
            total += gradient_of(ensemble, partial(ensemble.loss, training=False), batch).square()
        return total / total.new_tensor(np.maximum(rows.steps_in(1, self.batch_size), 1))[:, None]
