"""DP-SGD (Abadi et al. 2016): `model.private`, and the gradient that each of its steps takes.

Nothing here but the sum of clipped gradients depends on which rows a model has, or on how many.
"""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from unlearnlab._errors import InputError
from unlearnlab.models.accounting import LEAST_NOISE, Noised, Promise, epsilon_spent, noise_for
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.lazy import Module, Tensor, torch
from unlearnlab.models.modules import unfrozen
from unlearnlab.models.rows import Rows, Streams


class Private(Noised):
    """Training by DP-SGD, which bounds what any one row can do to the model. Give `epsilon` or `noise`."""

    noise: float | None = Field(
        None,
        ge=LEAST_NOISE,
        le=1e4,
        description="In place of `epsilon`: the noise's standard deviation, as a multiple of `clip`.",
    )
    clip: float = Field(1.0, gt=0, description="The largest norm of one row's gradient.")
    sample_rate: float = Field(0.02, ge=1e-6, le=1, description="Each row's chance of joining each step.")

    @model_validator(mode="after")
    def _has_a_size(self) -> Self:
        if not (self.epsilon or self.noise):
            raise ValueError("give epsilon or noise, as in {epsilon: 8}")
        return self

    def steps(self, epochs: float) -> int:
        """In so many, a row is sampled `epochs` times on average."""
        return max(1, math.ceil(epochs / self.sample_rate - 1e-9))

    def multiplier(self, epochs: float) -> float:
        if self.noise:
            return self.noise
        assert self.epsilon
        return noise_for(self.epsilon, self.delta, self.sample_rate, self.steps(epochs))

    def promise(self, epochs: float) -> Promise:
        """For adding or removing one row."""
        epsilon = epsilon_spent(self.multiplier(epochs), self.delta, self.sample_rate, self.steps(epochs))
        return Promise(epsilon, self.delta)

    def gradients(
        self, ensemble: Ensemble, rows: Rows, epochs: float, batch_size: int
    ) -> Iterator[tuple[Tensor, NDArray[np.float64]]]:
        """Each step's gradient [models, size] and progress. A step that samples no row is noise alone."""
        steps = self.steps(epochs)
        deviation = self.multiplier(epochs) * self.clip
        sampling, dropout, noise = (ensemble.streams("private", each) for each in ("sampling", "dropout", "noise"))
        for step in range(steps):
            total = gaussian(ensemble, deviation, noise)
            for batch in rows.poisson(self.sample_rate, batch_size, sampling):
                ensemble.processed += batch.count
                total += ensemble.network.clipped_gradients(
                    ensemble.weights, ensemble.buffers, batch, self.clip, dropout
                )
            yield total / batch_size, np.full(len(ensemble), step / steps)


def gaussian(ensemble: Ensemble, deviation: float, streams: Streams) -> Tensor:  # [models, size]
    """Noise for each weight, from its own model's stream."""
    noise = np.zeros(ensemble.weights.shape, np.float32)
    for own, rng in zip(noise, streams, strict=True):
        rng.standard_normal(dtype=np.float32, out=own[: ensemble.network.layout.parameters])
    return torch.from_numpy(noise).to(ensemble.weights.device) * deviation


def refuse_batch_norm(module: Module) -> None:
    """A frozen one only applies the statistics that it came with, and may stay."""
    trained = unfrozen(module)
    for path, layer in module.named_modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm) and (
            layer.running_mean is None or f"{path}.running_mean".lstrip(".") in trained
        ):
            raise InputError(
                f"model.private: the layer {path!r} is a {type(layer).__name__}, which mixes the rows of a batch, "
                "so DP-SGD cannot bound one row's effect; use GroupNorm or LayerNorm"
            )
