"""The attack on rows near a person's own. A filter on the exact rows hides nothing from it."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from unlearnlab.audit.attack import SignalAttack
from unlearnlab.audit.perturbing import Copies, Perturbed, Sizes
from unlearnlab.audit.questions import Answer, Context, Question, margins_on, on_candidates
from unlearnlab.models.ensemble import Ensemble


class NearbyMargins(Perturbed):
    name = "nearby"

    def ask(self, models: Ensemble, context: Context) -> Sequence[Answer]:
        perturbed = [
            np.mean([margins_on(models, rows) for rows in self.perturbed(context, size)], axis=0) for size in self.sizes
        ]
        return on_candidates([*perturbed, margins_on(models, context.as_rows(context.unseen_rows()))])


class Nearby(SignalAttack):
    """The margin at small perturbations of each row, and on rows of the same person that no model trained on."""

    citation: ClassVar[str] = "Hsu et al. 2026"

    kind: Literal["nearby"] = "nearby"
    sizes: Sizes = [0.001, 0.03, 0.3, 1.0]  # noqa: RUF012
    copies: Copies = 2

    @property
    def questions(self) -> Sequence[Question]:
        return [NearbyMargins(sizes=self.sizes, copies=self.copies)]
