from typing import ClassVar, Literal

from pydantic import Field

from unlearnlab.methods.method import STEPPING, Limits, Method, Range, Request
from unlearnlab.methods.mislabel import mislabelled
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.trainer import fit, track_statistics


class RandomLabels(Descent, Method):
    """Give the forget set's rows wrong labels at random, and train on them together with the retain set."""

    citation: ClassVar[str] = "Graves, Nagisetty and Ganesh 2021"
    declared: ClassVar[dict[str, Range]] = STEPPING
    gentler: ClassVar[Limits] = {"lr": "lower"}
    cheaper: ClassVar[Limits] = {"epochs": "lower"}

    kind: Literal["random_labels"] = "random_labels"
    epochs: float = Field(1, gt=0, le=100_000, description="Passes over the retain set and the forget set together.")

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        forget = mislabelled(request.forget.untracked(), ensemble.streams("labels"))
        fit(ensemble, request.retain + forget, self.epochs, self)
        track_statistics(ensemble, request.retain, self.epochs, self)
