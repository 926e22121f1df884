import math
from typing import ClassVar, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from unlearnlab.methods.method import STEPPING, Harm, Limits, Method, Range, Request
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.optimizers import Schedule
from unlearnlab.models.settings import Training
from unlearnlab.models.trainer import fit

Model = TypeVar("Model", bound=Training)


class Retrain(Method):
    """Train a new model on the retain set, as Gold is trained but from other seeds, or within a budget. It is exact."""

    citation: ClassVar[str] = "Cao and Yang 2015, where it is the baseline"
    retain_only: ClassVar[bool] = True

    kind: Literal["retrain"] = "retrain"
    epochs: float | None = Field(
        None, gt=0, le=100_000, description="Passes over the retain set. Left out, they are the model's `epochs`."
    )
    budget: float | None = Field(
        None,
        gt=0,
        le=1,
        description="In place of `epochs`: the share of Gold's cost to spend. Tuning then searches `lr` and "
        "`schedule`.",
    )
    lr: float | None = Field(None, gt=0, description="The learning rate. Left out, it is the model's.")
    schedule: Schedule | None = Field(
        None, description="How `lr` changes during training. Left out, it is the model's."
    )

    @property
    def regresses(self) -> bool:
        return True

    def limits(self, harm: Harm) -> Limits:
        key = "epochs" if self.epochs else "budget" if self.budget else None
        return {key: "raise" if harm == "damage" else "lower"} if key else {}

    def searched(self) -> dict[str, Range]:
        """Plain retraining is a control, and is never tuned."""
        free = [key for key in ("lr", "schedule") if getattr(self, key) is None]
        return {key: STEPPING[key] for key in free if self.budget or "budget" in self.ranges} | self.ranges

    def descent(self, training: Model) -> Model:
        """The model's own settings, with this learning rate and schedule."""
        return training.model_copy(update=self.model_dump(include={"lr", "schedule"}, exclude_none=True))

    def passes(self, training: Training, rows: int) -> float:
        """The epochs over so many rows. Under a budget they end with the last step that fits, or with the first."""
        if not (self.budget and rows):
            return self.epochs or training.epochs
        per_epoch = math.ceil(rows / training.batch_size)
        epochs, more_rows = divmod(math.floor(self.budget * training.epochs * rows + 1e-6), rows)
        return max(1, epochs * per_epoch + more_rows // training.batch_size) / per_epoch

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        # An earlier step of a chain may have frozen layers, whose weights must go too, or changed the architecture.
        if any(ensemble.buffers) or request.network.pretrained:
            ensemble.network = request.network
        fresh = ensemble.untrained("retrain")
        sizes = request.retain.sizes.tolist()
        passes = [self.passes(request.training, size) for size in sizes]
        for epochs in dict.fromkeys(passes):  # the models that take another number get no rows, and sit out
            own = [np.arange(size if each == epochs else 0) for size, each in zip(sizes, passes, strict=True)]
            fit(fresh, request.retain.picked(own), epochs, self.descent(request.training))
        ensemble.adopt(fresh)

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if self.epochs and self.budget:
            raise ValueError("epochs and budget both say how long retrain trains; keep one")
        return self
