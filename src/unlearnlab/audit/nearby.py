"""The attack on rows near a person's own. A filter on the exact rows hides nothing from it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import ClassVar, Literal

import numpy as np

from unlearnlab._seeds import derive
from unlearnlab.audit.arrays import Floats
from unlearnlab.audit.attack import ANY_MODEL, ModelKind, SignalAttack
from unlearnlab.audit.margins import bounded_margins
from unlearnlab.audit.perturbing import Copies, Perturbed, Sizes
from unlearnlab.audit.questions import Answer, Context, External, Question, margins_on, on_candidates
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.lazy import Module, Tensor, torch
from unlearnlab.models.looped import seeded
from unlearnlab.models.rows import Rows

SPOT_CHECKS = 8  # rows on which a method's module must answer a user as it answers the audit


class NearbyMargins(Perturbed):
    name = "nearby"
    version = 3

    def ask(self, models: Ensemble, context: Context) -> Sequence[Answer]:
        perturbed = [
            np.mean([margins_on(models, rows) for rows in self.perturbed(context, size)], axis=0) for size in self.sizes
        ]
        unseen = margins_on(models, context.as_rows(context.unseen_rows()))
        as_served = [] if models.network is context.network else _as_served(models, context.rows("candidates"))
        return on_candidates([*perturbed, unseen, *as_served])

    def ask_external(self, model: External, seed: int) -> Answer:
        rows = model.part("candidates")
        copies = [model.scores(model.nearby(rows, derive(seed, self.name, copy))) for copy in range(self.copies)]
        return {"candidates": np.mean(copies, axis=0)[:, None]}


class Nearby(SignalAttack):
    """The margin at small perturbations of each row, and on rows of the same person that no model trained on.

    It finds a leak behind a filter on the exact rows to forget.
    """

    citation: ClassVar[str] = "Hsu et al. 2026"
    suits: ClassVar[tuple[ModelKind, ...]] = ANY_MODEL

    kind: Literal["nearby"] = "nearby"
    sizes: Sizes = [0.001, 0.03, 0.3, 1.0]  # noqa: RUF012
    copies: Copies = 2

    @property
    def questions(self) -> Sequence[Question]:
        return [NearbyMargins(sizes=self.sizes, copies=self.copies)]


def _as_served(models: Ensemble, rows: Rows) -> list[Floats]:  # none, or one [1, rows]
    """The margins that a user gets, if a method's module tells a user's calls from the audit's."""
    module = models.module(0).eval()
    index = rows.index[0]
    classes = rows.examples.classes
    with suppress(Exception), seeded(0):  # a module need not run on one row, or with gradients
        if _tells_apart(module, rows.examples.inputs(index[:: -(-len(index) // SPOT_CHECKS)]), classes):
            logits = torch.cat([_served(module, rows.examples.inputs(row), classes) for row in index[:, None]])
            return [bounded_margins(logits.nan_to_num().cpu().numpy(), rows.labels[0])[None]]
    return []


def _tells_apart(module: Module, x: Tensor, classes: int) -> bool:
    from unlearnlab.models.logits import logits_of  # it imports torch

    with torch.no_grad():
        audited = logits_of(module, x, classes)
    served = torch.cat([_served(module, row, classes) for row in x.split(1)])
    if classes > 1:  # logits that differ by a constant are the same answer, but a regression's predictions are not
        served = served.log_softmax(1)
        audited = audited.log_softmax(1)
    return not torch.allclose(served, audited, rtol=1e-3, atol=1e-3)


def _served(module: Module, row: Tensor, classes: int) -> Tensor:  # [1, classes]
    """Called as a user calls it: on one row, with gradients on and nothing watching."""
    from unlearnlab.models.logits import logits_of  # it imports torch

    with torch.enable_grad():
        output = module(row.clone())
    values = logits_of(lambda _: output, row, classes).detach()
    are_probabilities = classes > 1 and bool((values >= 0).all() and (values.sum() - 1).abs() < 1e-5)
    return values.clamp(min=torch.finfo(values.dtype).tiny).log() if are_probabilities else values
