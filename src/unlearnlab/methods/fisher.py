from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from unlearnlab.methods.method import Method, Range, Request, log_range
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.lazy import torch


class Fisher(Method):
    """Add noise to each weight, with variance α over its diagonal Fisher information on retain."""

    citation: ClassVar[str] = "Golatkar, Achille and Soatto 2020"
    declared: ClassVar[dict[str, Range]] = {
        "alpha": log_range(1e-9, 1e-3),
        "max_variance": log_range(1e-4, 1.0),
    }
    retain_only: ClassVar[bool] = True

    kind: Literal["fisher"] = "fisher"
    alpha: float = Field(1e-4, gt=0, description="Scales the variance.")
    max_variance: float = Field(1e-2, gt=0, description="The clamp, for weights that retain hardly uses.")

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        # Fisher information is an expectation over the model's own labels: draw one per row (Gumbel-max).
        streams = ensemble.streams("noise")
        drawn = [
            (logits + rng.gumbel(size=logits.shape)).argmax(1)
            for logits, rng in zip(ensemble.logits(request.retain), streams, strict=True)
        ]
        variance = (self.alpha / ensemble.importance(request.retain.relabelled(drawn))).clamp(max=self.max_variance)
        noise = np.stack([rng.standard_normal(variance.shape[1], np.float32) for rng in streams])
        ensemble.weights += variance.sqrt() * torch.from_numpy(noise).to(variance.device)
