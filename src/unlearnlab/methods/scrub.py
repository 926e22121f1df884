from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from unlearnlab.methods.distil import divergence, teaching
from unlearnlab.methods.method import STEPPING, Limits, Method, Range, Request, log_range
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.lazy import Tensor
from unlearnlab.models.losses import cross_entropy
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.rows import Batch, Rows
from unlearnlab.models.trainer import Trainer

_AUTHORS_DECAYS = (3, 5, 9)  # after so many epochs, the rate falls to a tenth


class Scrub(Descent, Method):
    """With Full as the teacher, move away from it on the forget set at first, and stay near it on the retain set."""

    citation: ClassVar[str] = "Kurmanji et al. 2023"
    declared: ClassVar[dict[str, Range]] = STEPPING | {
        "epochs": log_range(1, 100),
        "forget_epochs": log_range(1, 8),
        "alpha": log_range(1e-3, 1.0),
    }
    gentler: ClassVar[Limits] = {"lr": "lower", "forget_epochs": "lower"}
    cheaper: ClassVar[Limits] = {"epochs": "lower"}

    kind: Literal["scrub"] = "scrub"
    epochs: int = Field(5, ge=1, le=10_000, description="Passes over the retain set.")
    forget_epochs: int = Field(
        2, ge=0, description="How many of the first `epochs` begin with a pass over the forget set."
    )
    lr: float = Field(3e-3, gt=0, description="The learning rate.")
    alpha: float = Field(0.1, ge=0, description="The weight of the divergence from Full on the retain set.")
    gamma: float = Field(1.0, ge=0, description="The weight of the cross-entropy on the retain set.")
    temperature: float = Field(
        4.0, gt=0, description="Divides the logits of the model and of Full, which softens their outputs."
    )
    rewind: bool = Field(
        False,
        description="Whether to go back to the epoch whose error on the forget set is nearest the final validation "
        "error.",
    )
    forget_batch_size: int | None = Field(
        None, ge=1, le=65_536, description="Rows in each step on the forget set. Left out, it is `batch_size`."
    )
    variant: Literal["default", "authors"] = Field(
        "default",
        description="`authors` follows the authors' code: `lr` falls tenfold after epochs 3, 5 and 9, and `rewind` "
        "validates on the forget set's classes.",
    )

    def rates(self, progress: NDArray[np.float64]) -> NDArray[np.float64]:
        rates = super().rates(progress)
        if self.variant == "default":
            return rates
        return rates / 10 ** np.searchsorted(_AUTHORS_DECAYS, progress * self.epochs + 1e-9)

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        on_forget = teaching((ensemble, request.forget))
        on_retain = teaching((ensemble, request.retain))

        def away(batch: Batch) -> Tensor:
            return -divergence(ensemble.forward(batch), on_forget(batch), batch, self.temperature, ensemble.kernel)

        def near(batch: Batch) -> Tensor:
            logits = ensemble.forward(batch)
            distance = divergence(logits, on_retain(batch), batch, self.temperature, ensemble.kernel)
            return self.gamma * cross_entropy(logits, batch, ensemble.kernel) + self.alpha * distance

        def one_pass(rows: Rows, part: str, epoch: int) -> Iterator[Batch]:
            size = self.forget_batch_size if part == "forget" else None
            for batch in rows.epochs(1, size or self.batch_size, ensemble.streams(part, epoch)):
                yield replace(batch, progress=(epoch + batch.progress * (part == "retain")) / self.epochs)

        trainer = Trainer(ensemble, self)
        checkpoints = []
        for epoch in range(self.epochs):
            if epoch < self.forget_epochs:
                trainer.descend(away, one_pass(request.forget.untracked(), "forget", epoch))
            trainer.descend(near, one_pass(request.retain, "retain", epoch))
            if self.rewind:
                checkpoints.append(ensemble.copy("checkpoint"))
        if self.rewind:
            self._rewind(ensemble, checkpoints, request)

    def _rewind(self, ensemble: Ensemble, checkpoints: list[Ensemble], request: Request) -> None:
        """The reference is the final model's accuracy on rows that it never saw.

        Ties go to the later epoch, and in the authors' variant to the earlier.
        """
        authors = self.variant == "authors"
        unseen = _of_classes(request.validation, request.forget) if authors else request.validation
        if (request.forget.sizes[unseen.sizes == 0]).any() or not request.validation.sizes.all():
            which = " of the forget set's classes" if authors else ""
            raise ValueError(f"rewind needs validation rows{which}; raise split.validation, or set rewind: false")
        reference = ensemble.accuracy(unseen)
        preferred = checkpoints if authors else checkpoints[::-1]
        nearest = np.argmin([abs(each.accuracy(request.forget) - reference) for each in preferred], axis=0)
        for place, checkpoint in enumerate(preferred):
            ensemble.adopt(checkpoint, nearest == place)


def _of_classes(rows: Rows, others: Rows) -> Rows:
    """Each model's `rows` whose class is among its `others`."""
    return rows.picked([np.flatnonzero(np.isin(*labels)) for labels in zip(rows.labels, others.labels, strict=True)])
