"""Training a model on its forget rows again, to count the steps until it knows them as Full did."""

from typing import Literal

import numpy as np
from pydantic import Field

from unlearnlab._settings import Settings
from unlearnlab.audit.arrays import Bools, Floats
from unlearnlab.audit.evaluated import Relearnt
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.lazy import torch
from unlearnlab.models.looped import LoopedModule
from unlearnlab.models.network import Network
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.rows import Rows
from unlearnlab.models.settings import Training
from unlearnlab.models.trainer import Trainer

SHARE_OF_FULL = 0.95


class Relearning(Settings):
    """How many steps of training bring the forget set back, and the anamnesis index (Chundawat et al. 2023)."""

    kind: Literal["relearning"] = "relearning"
    steps: int = Field(
        500,
        ge=1,
        le=1_000_000,
        description="The most steps of training. A model that needs more counts with this many, and is marked in "
        "`relearning_censored`.",
    )
    lr: float = Field(1e-3, gt=0, description="Adam's learning rate. The batch size is the model's.")
    rows: Literal["all", "forget"] = Field(
        "all",
        description="`all` trains on the retain set and the forget set together, and `forget` on the forget set alone.",
    )
    check_rows: int = Field(1_000, ge=1, description="The most forget rows on which accuracy is measured.")
    every: int = Field(1, ge=1, description="Steps from one measurement of accuracy to the next.")

    def counted(
        self, models: Ensemble, retain: Rows, forget: Rows, checked: Rows, full_accuracy: Floats, training: Training
    ) -> list[Relearnt]:
        """For each model, until its accuracy on `checked` is near `full_accuracy`. `models` stay as they are."""
        models = models.copy("relearning")
        steps = np.full(len(models), self.steps)
        there = np.zeros(len(models), bool)
        taken = 0

        def arrived(among: Bools) -> Bools:
            # Accuracies are ratios of counts, and 0.95 × 20/20 must not miss 19/20 by a rounding.
            now = among & (models.accuracy(checked, among) >= SHARE_OF_FULL * full_accuracy - 1e-12)
            steps[now] = taken
            there[now] = True
            return now

        def stop(moved: Bools) -> Bools:
            nonlocal taken
            taken += 1
            return arrived(moved) if taken % self.every == 0 or taken == self.steps else there

        arrived(~there)
        rows = training.as_trained(retain + forget if self.rows == "all" else forget)
        if not there.all() and (not isinstance(models.network, LoopedModule) or has_gradient(models, rows)):
            batches = rows.steps(np.where(there, 0, self.steps), training.batch_size, models.streams("batches"))
            Trainer(models, Descent(lr=self.lr)).descend(models.loss, batches, stop=stop)
        return [Relearnt(count, not done) for count, done in zip(steps.tolist(), there.tolist(), strict=True)]


def thawed(models: Ensemble, network: Network) -> Ensemble:
    """Whatever a method froze trains again. What the study's own `network` has frozen never saw its data, and stays."""
    if models.network is network:
        return models
    module = models.module(0)
    frozen = {
        name for name, each in module.named_parameters() if each.dtype == torch.float32 and not each.requires_grad
    }
    if frozen:
        original = network.module(network.initial(0))
        frozen -= {name for name, each in original.named_parameters() if not each.requires_grad}
    if frozen:
        for name in frozen:
            module.get_parameter(name).requires_grad_()
        models = models.copy("thawed")
        models.become(module, network.classes)
    return models


def has_gradient(models: Ensemble, rows: Rows) -> bool:
    trial = models.copy("gradient")
    trial.weights.requires_grad_()
    with torch.enable_grad():
        logits = trial.forward(next(rows.in_order(16)))
    return logits.requires_grad and torch.autograd.grad(logits.sum(), trial.weights, allow_unused=True)[0] is not None
