"""The attack that sees predicted labels and nothing else (Choquette-Choo et al. 2021)."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, Literal

import numpy as np

from unlearnlab.audit.arrays import Floats
from unlearnlab.audit.attack import Access, SignalAttack
from unlearnlab.audit.perturbing import Copies, Perturbed, Sizes
from unlearnlab.audit.questions import Answer, Context, Question, on_candidates
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.rows import Rows


class LabelsKept(Perturbed):
    name = "labels_kept"

    def ask(self, models: Ensemble, context: Context) -> Sequence[Answer]:
        def kept(copies: Iterable[Rows]) -> Floats:  # [models, rows]
            hits = [np.stack(models.logits(rows)).argmax(axis=2) == np.stack(rows.labels) for rows in copies]
            shares: Floats = np.mean(hits, axis=0)
            return shares

        perturbed = [kept(self.perturbed(context, size)) for size in self.sizes]
        return on_candidates([kept([context.rows("candidates")]), *perturbed])


class LabelOnly(SignalAttack):
    """Whether a row gets its true label, and the share of its perturbed copies that keep it.

    It finds a leak behind rounded or rescaled confidences.
    """

    citation: ClassVar[str] = "Choquette-Choo et al. 2021"
    sees: ClassVar[Access] = "labels"

    kind: Literal["label_only"] = "label_only"
    sizes: Sizes = [0.03, 0.3, 1.0]  # noqa: RUF012
    copies: Copies = 4

    @property
    def questions(self) -> Sequence[Question]:
        return [LabelsKept(sizes=self.sizes, copies=self.copies)]
