import math
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from unlearnlab.methods.method import STEPPING, Limits, Method, Range, Request
from unlearnlab.models.accounting import Noised, Promise, epsilon_spent, noise_for
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.lazy import Tensor, torch
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.private import gaussian
from unlearnlab.models.trainer import TRACKING_STEPS, fit, gradient_of, track_statistics


class NoisyFinetune(Descent, Noised, Method):
    """Clip the weights, take clipped and noised steps on the retain set, and then fine-tune on it.

    It promises that the result is (ε, δ)-close to that of the same method on a model that never saw the forget set.
    """

    citation: ClassVar[str] = "Koloskova et al. 2025, gradient clipping"
    declared: ClassVar[dict[str, Range]] = STEPPING
    gentler: ClassVar[Limits] = {"epochs": "raise"}
    cheaper: ClassVar[Limits] = {"epochs": "lower", "steps": "lower"}
    retain_only: ClassVar[bool] = True

    kind: Literal["noisy_finetune"] = "noisy_finetune"
    epsilon: float | None = Field(
        None,
        ge=0.05,
        le=1000,
        description="The ε to promise, from which the noise follows. With neither this nor `noise`, ε is 1.",
    )
    noise: float | None = Field(
        None,
        ge=1e-12,
        description="In place of `epsilon`: σ, the standard deviation of the noise on each weight in each noisy step.",
    )
    steps: int = Field(10, ge=1, le=1_000_000, description="T, the number of noisy steps.")
    clip_weights: float = Field(1.0, gt=0, description="C₀, the norm to which the starting weights are cut.")
    clip: float | None = Field(
        None,
        gt=0,
        description="C₁, the largest norm of a noisy step's gradient. Left out, it is about 10, and more at a higher "
        "`epsilon`.",
    )
    noisy_lr: float = Field(1e-3, gt=0, description="γ, the learning rate of the noisy steps, which are plain SGD.")
    noisy_decay: float = Field(
        500.0, ge=0, description="λ, the weight decay of the noisy steps. Its product with `noisy_lr` must be under 1."
    )
    epochs: float = Field(
        5, ge=0, le=100_000, description="Passes over the retain set after the noisy steps, without noise."
    )
    lr: float = Field(1e-2, gt=0, description="The learning rate of the passes after the noisy steps.")

    @model_validator(mode="after")
    def _decay_contracts(self) -> Self:
        if self.noisy_lr * self.noisy_decay >= 1:
            raise ValueError("the promise needs noisy_lr × noisy_decay under 1; lower one of them")
        return self

    @property
    def regresses(self) -> bool:
        return True

    @property
    def gradient_limit(self) -> float:
        """The noise is also where fine-tuning starts, so by default ε changes this limit, and hardly that noise."""
        return self.clip or (10.0 if self.noise else 40 / noise_for(self.epsilon or 1.0, self.delta))

    @property
    def sensitivity(self) -> float:
        """The noisy steps hide their start as well as one draw of their noise hides a shift of this length.

        Two starts lie within 2 C₀, and each step shrinks that by 1 − γλ and adds at most 2 γ C₁. The shifted Rényi
        divergence (Feldman et al. 2018) lets each step's noise absorb a part, and this is the cheapest division.
        """
        kept = 1 - self.noisy_lr * self.noisy_decay
        powers = kept ** np.arange(self.steps, dtype=np.float64)
        apart = 2 * self.clip_weights * kept**self.steps + 2 * self.noisy_lr * self.gradient_limit * math.fsum(powers)
        return apart / math.sqrt(math.fsum(powers * powers))

    @property
    def deviation(self) -> float:
        return self.noise or self.sensitivity * noise_for(self.epsilon or 1.0, self.delta)

    def promise(self) -> Promise:
        """For the whole forget set at once."""
        return Promise(epsilon_spent(self.deviation / self.sensitivity, self.delta), self.delta)

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        _reset_buffers(ensemble)
        ensemble.weights = _clipped(ensemble.weights, self.clip_weights)
        kept = 1 - self.noisy_lr * self.noisy_decay
        deviation = self.deviation
        noise = ensemble.streams("noise")
        # The promise covers the last weights alone, so the earlier ones must leave no running statistics.
        for batch in request.retain.untracked().steps(self.steps, self.batch_size, ensemble.streams("noisy batches")):
            gradient = _clipped(gradient_of(ensemble, ensemble.loss, batch), self.gradient_limit)
            ensemble.weights = kept * ensemble.weights - self.noisy_lr * gradient + gaussian(ensemble, deviation, noise)
        fit(ensemble, request.retain, self.epochs, self)
        # An epoch has at least one step, so the statistics get all of their steps even if `self.epochs` is 0.
        track_statistics(ensemble, request.retain, epochs=TRACKING_STEPS, settings=self)


def _clipped(values: Tensor, limit: float) -> Tensor:  # both [models, size]
    return torch.stack([row * (limit / max(float(row.double().norm()), limit)) for row in values])


def _reset_buffers(ensemble: Ensemble) -> None:
    """Running statistics hold the forget rows too, and no noise reaches them."""
    layout = ensemble.network.layout
    if learnt := [name for name in layout.unfrozen if name not in layout.spans]:
        for own, new in zip(ensemble.buffers, ensemble.untrained("buffers", required=learnt).buffers, strict=True):
            own |= {name: new[name] for name in learnt}
