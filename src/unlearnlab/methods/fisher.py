import math
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from unlearnlab.methods.method import Limits, Method, Range, Request, log_range
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.kernel.calls import Floats, Labels
from unlearnlab.models.lazy import torch


class Fisher(Method):
    """Add Gaussian noise to each weight, with variance `alpha` over its Fisher information on the retain set."""

    citation: ClassVar[str] = "Golatkar, Achille and Soatto 2020"
    declared: ClassVar[dict[str, Range]] = {
        "alpha": log_range(1e-9, 1e-3),
        "max_variance": log_range(1e-4, 1.0),
    }
    gentler: ClassVar[Limits] = {"alpha": "lower", "max_variance": "lower"}
    retain_only: ClassVar[bool] = True

    kind: Literal["fisher"] = "fisher"
    alpha: float = Field(
        1e-4, gt=0, description="Scales the noise's variance. A larger value forgets more, and damages more."
    )
    max_variance: float = Field(
        1e-2,
        gt=0,
        description="The largest variance of any weight's noise. It limits the weights that the retain set hardly "
        "uses.",
    )

    @property
    def regresses(self) -> bool:
        return True

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        streams = ensemble.streams("noise")
        drawn = [
            _own_labels(logits, rng, request.retain.examples.regression)
            for logits, rng in zip(ensemble.logits(request.retain), streams, strict=True)
        ]
        variance = (self.alpha / ensemble.importance(request.retain.relabelled(drawn))).clamp(max=self.max_variance)
        noise = np.stack([rng.standard_normal(variance.shape[1], np.float32) for rng in streams])
        ensemble.weights += variance.sqrt() * torch.from_numpy(noise).to(variance.device)


def _own_labels(outputs: Floats, rng: np.random.Generator, regression: bool) -> Labels:
    """Fisher information is an expectation over the model's own labels: draw a class for each row (Gumbel-max).

    The squared error is the negative log-likelihood of a Gaussian of variance 1/2. A label one deviation away from the
    prediction gives that expectation exactly.
    """
    if regression:
        return outputs[:, 0] + np.float32(math.sqrt(1 / 2))
    return np.asarray((outputs + rng.gumbel(size=outputs.shape)).argmax(1))
