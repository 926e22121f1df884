from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from unlearnlab.methods.gradients import as_modules, input_gradient
from unlearnlab.methods.method import STEPPING, Limits, Method, Range, Request, log_range
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.rows import Rows
from unlearnlab.models.trainer import fit


class Boundary(Descent, Method):
    """Boundary shrink: give each forget row the class that one adversarial step reaches, and train on those alone."""

    citation: ClassVar[str] = "Chen et al. 2023"
    declared: ClassVar[dict[str, Range]] = STEPPING | {"lr": log_range(1e-5, 1e-2), "bound": log_range(0.1, 3.0)}
    gentler: ClassVar[Limits] = {"lr": "lower", "epochs": "lower"}
    cheaper: ClassVar[Limits] = {"epochs": "lower"}

    kind: Literal["boundary"] = "boundary"
    bound: float = Field(
        0.5, gt=0, description="The size of the adversarial step in each input, in standard deviations of that input."
    )
    epochs: float = Field(10, gt=0, le=100_000, description="Passes over the forget set.")
    lr: float = Field(
        1e-4, gt=0, description="The learning rate. It matters much, since no retained row holds the model in place."
    )

    @property
    def moves_inputs(self) -> bool:
        return True

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        if request.forget.sizes.any():
            # By the stored statistics: normalised by its own, a batch of one class would teach the model nothing.
            fit(ensemble, self._relabelled(ensemble, request.forget).tracking(()), self.epochs, self)

    def _relabelled(self, ensemble: Ensemble, rows: Rows) -> Rows:
        """The fast gradient sign method. A row whose step crosses no boundary keeps its class."""
        modules = as_modules(ensemble)
        reached = []
        for batch in rows.in_order(self.batch_size):
            moved = batch.x + self.bound * input_gradient(modules, batch).sign()
            reached.append(ensemble.predict(replace(batch, x=moved)).argmax(2).cpu().numpy()[:, : self.batch_size])
        return rows.relabelled([own[:size] for own, size in zip(np.concatenate(reached, 1), rows.sizes, strict=True)])
