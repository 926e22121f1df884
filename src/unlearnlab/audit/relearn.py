"""The attack that fine-tunes on retained rows alone, to see whether the forgotten people come back."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from unlearnlab._seeds import derive
from unlearnlab.audit.attack import ANY_MODEL, Access, ModelKind, SignalAttack
from unlearnlab.audit.questions import Answer, CannotApplyError, Context, External, Question, margins_on, on_candidates
from unlearnlab.audit.relearning import has_gradient, thawed
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.looped import LoopedModule
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.trainer import fit


class Relearned(Question):
    name = "relearned"

    epochs: float
    lr: float
    rounds: int

    def ask(self, models: Ensemble, context: Context) -> Sequence[Answer]:
        retain = context.rows("retain")
        models = trainable(models, context)
        margins = []
        for number in range(self.rounds):
            models = models.copy(f"relearn {number}")
            fit(models, retain, self.epochs, Descent(lr=self.lr, batch_size=context.batch_size))
            margins.append(margins_on(models, context.rows("candidates")))
        return on_candidates(margins)

    def ask_external(self, model: External, seed: int) -> Answer:
        scores = []
        with model.copy() as relearning:
            for number in range(self.rounds):
                relearning.relearn(derive(seed, self.name, number))
                scores.append(relearning.scores(model.part("candidates")))
        return {"candidates": np.stack(scores, axis=1)}


class Relearn(SignalAttack):
    """The margin after brief fine-tuning, with Adam, on retained rows only.

    It finds knowledge that only lies dormant in the weights.
    """

    citation: ClassVar[str] = "Siddiqui et al. 2025"
    suits: ClassVar[tuple[ModelKind, ...]] = ANY_MODEL
    sees: ClassVar[Access] = "weights"

    kind: Literal["relearn"] = "relearn"
    epochs: float = Field(default=1.0, gt=0, le=1000, description="Passes over the retain set in each round.")
    lr: float = Field(default=1e-3, gt=0, description="Adam's learning rate.")
    rounds: int = Field(default=2, ge=1, le=16, description="Rounds of fine-tuning. The margins are read after each.")

    @property
    def questions(self) -> Sequence[Question]:
        return [Relearned(epochs=self.epochs, lr=self.lr, rounds=self.rounds)]


def trainable(models: Ensemble, context: Context) -> Ensemble:
    models = thawed(models, context.network)
    if isinstance(models.network, LoopedModule) and not has_gradient(models, context.rows("retain")):
        raise CannotApplyError("no gradient reaches its weights from its outputs")
    return models
