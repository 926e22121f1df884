from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from unlearnlab.methods.distil import divergence, teaching
from unlearnlab.methods.method import STEPPING, Limits, Method, Range, Request
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.trainer import Trainer, track_statistics


class BadTeacher(Descent, Method):
    """Train the model to imitate an untrained network on the forget set, and Full on a sample of the retain set."""

    citation: ClassVar[str] = "Chundawat et al. 2023"
    declared: ClassVar[dict[str, Range]] = STEPPING | {"retain_share": Range(low=0.1, high=1.0)}
    gentler: ClassVar[Limits] = {"lr": "lower", "retain_share": "raise"}
    cheaper: ClassVar[Limits] = {"epochs": "lower", "retain_share": "lower"}

    kind: Literal["bad_teacher"] = "bad_teacher"
    epochs: float = Field(
        2, gt=0, le=100_000, description="Passes over the forget set and the sample of the retain set."
    )
    retain_share: float = Field(0.3, gt=0, le=1, description="The share of the retain set that is sampled.")
    temperature: float = Field(
        1.0, gt=0, description="Divides the logits of the model and of both teachers, which softens their outputs."
    )

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        sizes = np.ceil(self.retain_share * request.retain.sizes).astype(np.int64)
        retain = request.retain.sample(sizes, ensemble.streams("sample"))
        incompetent = ensemble.untrained("bad teacher", required=(), pretrained=False)
        teachers = teaching((ensemble, retain), (incompetent, request.forget))
        Trainer(ensemble, self).descend(
            lambda batch: divergence(
                ensemble.forward(batch), teachers(batch), batch, self.temperature, ensemble.kernel
            ),
            (retain + request.forget.untracked()).epochs(self.epochs, self.batch_size, ensemble.streams("batches")),
        )
        track_statistics(ensemble, request.retain, self.epochs, self)
