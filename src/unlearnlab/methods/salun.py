import math
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Literal

from pydantic import Field

from unlearnlab.methods.gradients import summed_gradient
from unlearnlab.methods.method import STEPPING, Limits, Method, Range, Request
from unlearnlab.methods.mislabel import mislabelled
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.lazy import torch
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.rows import Batch, Rows
from unlearnlab.models.trainer import Trainer, fit, track_statistics


class SalUn(Descent, Method):
    """Train as `random_labels` does, but move only the weights with the largest gradient on the forget set."""

    citation: ClassVar[str] = "Fan et al. 2024"
    declared: ClassVar[dict[str, Range]] = STEPPING | {"share": Range(low=0.1, high=0.9)}
    gentler: ClassVar[Limits] = {"lr": "lower", "share": "lower"}
    cheaper: ClassVar[Limits] = {"epochs": "lower"}

    kind: Literal["salun"] = "salun"
    share: float = Field(0.5, gt=0, le=1, description="The share of the weights that may move.")
    epochs: float = Field(1, gt=0, le=100_000, description="Passes over the retain set and the forget set.")
    variant: Literal["default", "authors"] = Field(
        "default",
        description="`authors` follows the authors' code: each epoch passes over the forget set under new labels of "
        "any class, and then over the retain set.",
    )

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        gradient = summed_gradient(ensemble, request.forget, self.batch_size)
        ranked = gradient.abs().argsort(dim=1, descending=True, stable=True)
        top = ranked[:, : math.ceil(self.share * ensemble.network.layout.parameters)]
        salient = torch.zeros_like(gradient, dtype=torch.bool).scatter_(1, top, True)
        if self.variant == "authors":
            trainer = Trainer(ensemble, self, salient)
            for one_pass in self._authors_passes(ensemble, request):
                trainer.descend(ensemble.loss, one_pass)
            return
        rows = request.retain + mislabelled(request.forget.untracked(), ensemble.streams("labels"))
        fit(ensemble, rows, self.epochs, self, trainable=salient)
        track_statistics(ensemble, request.retain, self.epochs, self)

    def _authors_passes(self, ensemble: Ensemble, request: Request) -> Iterator[Iterator[Batch]]:
        """A fraction of an epoch takes that fraction of both passes."""

        def one_pass(rows: Rows, part: str, epoch: int) -> Iterator[Batch]:
            length = min(self.epochs - epoch, 1)
            for batch in rows.epochs(length, self.batch_size, ensemble.streams(part, epoch)):
                yield replace(batch, progress=(epoch + length * batch.progress * (part == "retain")) / self.epochs)

        forget = request.forget.untracked()
        for epoch in range(math.ceil(self.epochs)):
            streams = zip(ensemble.streams("labels", epoch), forget.sizes, strict=True)
            labels = [rng.integers(forget.examples.classes, size=size) for rng, size in streams]
            yield one_pass(forget.relabelled(labels), "forget", epoch)
            yield one_pass(request.retain, "retain", epoch)
