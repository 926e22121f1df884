from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from unlearnlab.methods.gradients import as_modules, input_gradient
from unlearnlab.methods.method import Limits, Method, Range, Request, log_range
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.lazy import Tensor
from unlearnlab.models.optimizers import Descent, Optimizer
from unlearnlab.models.rows import Batch, Rows
from unlearnlab.models.trainer import Trainer, fit


class Unsir(Descent, Method):
    """Learn noise that the model least takes for the forgotten class, impair the model with it, and repair it.

    It is made for a whole class, and uses the forget rows' labels alone. If they are not a class, it impairs each of
    their classes for everyone, and nothing that it does is aimed at those rows.
    """

    citation: ClassVar[str] = "Tarun et al. 2023"
    declared: ClassVar[dict[str, Range]] = {
        "lr": log_range(3e-4, 5e-2),
        "repair_lr": log_range(3e-4, 5e-2),
        "repair_epochs": log_range(1.0, 10.0),
        "retain_share": Range(low=0.1, high=1.0),
    }
    gentler: ClassVar[Limits] = {"lr": "lower", "retain_share": "raise", "repair_epochs": "raise"}
    cheaper: ClassVar[Limits] = {"noise_rows": "lower", "retain_share": "lower"}

    kind: Literal["unsir"] = "unsir"
    noise_rows: int = Field(
        32,
        ge=1,
        le=65_536,
        description="How many noise inputs are learnt. They take the forget set's labels, in its proportions.",
    )
    noise_steps: int = Field(40, ge=1, le=100_000, description="The steps of Adam that learn the noise.")
    noise_lr: float = Field(0.1, gt=0, description="The learning rate of those steps.")
    penalty: float = Field(0.1, ge=0, description="The weight of the penalty on a noise input's squared norm.")
    retain_share: float = Field(
        0.5, gt=0, le=1, description="The share of the retain set that is sampled, for both impairing and repairing."
    )
    noise_share: float = Field(
        0.25, gt=0, le=100, description="While impairing, the noise inputs for each sampled retained row."
    )
    lr: float = Field(5e-3, gt=0, description="The learning rate while impairing.")
    impair_epochs: float = Field(
        1, gt=0, le=100_000, description="Passes over the noise and the sample of the retain set together."
    )
    repair_lr: float = Field(3e-3, gt=0, description="The learning rate while repairing, which has a fresh optimiser.")
    repair_epochs: float = Field(
        1, ge=0, le=100_000, description="Passes over the sample of the retain set alone, after impairing."
    )
    batch_size: int = Field(
        32, ge=1, le=65_536, description="Rows in each step. Keep it small, so that one pass has enough steps."
    )

    @property
    def moves_inputs(self) -> bool:
        return True

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        if not request.forget.sizes.any():
            return
        sizes = np.ceil(self.retain_share * request.retain.sizes).astype(np.int64) * (request.forget.sizes > 0)
        retain = request.retain.sample(sizes, ensemble.streams("sample"))
        self._impair(ensemble, retain, _evenly(request.forget, self.noise_rows))
        fit(ensemble, retain, self.repair_epochs, self.model_copy(update={"lr": self.repair_lr}))

    def noise(self, ensemble: Ensemble, labelled: Rows) -> Tensor:  # [models, rows, features]
        """For each label, an input that maximises the loss less `penalty` times its squared norm."""
        batch = next(labelled.in_order(self.noise_rows))
        drawn = [rng.standard_normal(batch.x.shape[1:], np.float32) for rng in ensemble.streams("noise")]
        noise = batch.x.new_tensor(np.stack(drawn))
        modules = as_modules(ensemble)
        optimizer = Optimizer(noise.flatten(1), Descent(lr=self.noise_lr))
        for _ in range(self.noise_steps):
            gradient = 2 * self.penalty / self.noise_rows * noise - input_gradient(modules, replace(batch, x=noise))
            optimizer.step(gradient.flatten(1), batch.count > 0, batch.progress)
        return noise

    def _impair(self, ensemble: Ensemble, retain: Rows, labelled: Rows) -> None:
        """`labelled` rows hold the noise's places in each batch, and their own inputs are overwritten."""
        noise = self.noise(ensemble, labelled)
        copies = np.ceil(self.noise_share * retain.sizes).astype(np.int64)
        rows = retain + labelled.picked([np.arange(count) % self.noise_rows for count in copies])

        def with_noise(batch: Batch) -> Batch:
            x = batch.x.clone()
            place = batch.positions - retain.sizes[:, None]
            for model, own in enumerate(place):
                x[model, np.flatnonzero(own >= 0).tolist()] = noise[model, (own[own >= 0] % self.noise_rows).tolist()]
            return replace(batch, x=x)

        batches = rows.epochs(self.impair_epochs, self.batch_size, ensemble.streams("impair"))
        Trainer(ensemble, self).descend(ensemble.loss, map(with_noise, batches))


def _evenly(rows: Rows, count: int) -> Rows:
    """So many of each model's rows, repeated if need be, with their classes in the same proportions."""
    middles = (np.arange(count) + 0.5) / count
    return rows.picked(
        [
            np.argsort(own, kind="stable")[(middles * len(own)).astype(np.int64)] if len(own) else own
            for own in rows.labels
        ]
    )
