"""How exposed retained people are, before and after others are unlearned (Hayes et al. 2024)."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from unlearnlab.audit import roc
from unlearnlab.audit.arrays import Bools, Floats, Ints
from unlearnlab.audit.attack import ANY_MODEL, Comparison, Design, Measure, ModelKind
from unlearnlab.audit.estimate import Estimate
from unlearnlab.audit.evidence import Evidence
from unlearnlab.audit.intervals import mean_and_reach
from unlearnlab.audit.levels import Scores
from unlearnlab.audit.lira import Lira
from unlearnlab.audit.questions import Answer, Answers, Context, External, Question, margins_on
from unlearnlab.models.ensemble import Ensemble


class VariedMargins(Question):
    name = "varied"

    def ask(self, models: Ensemble, context: Context) -> Sequence[Answer]:
        return [{"varied": own} for own in margins_on(models, context.rows("varied"))]

    def ask_external(self, model: External, seed: int) -> Answer:
        return {"varied": model.scores(model.part("varied"))}


class Retained(Comparison):
    """Whether unlearning some people exposes those who stay: `lira` on retained people, before and after.

    `audit.retained` adds it to an audit. It decides no verdict.
    """

    citation: ClassVar[str] = "Hayes et al. 2024"
    suits: ClassVar[tuple[ModelKind, ...]] = ANY_MODEL
    design: ClassVar[Design] = "varied"
    table: ClassVar[str] = "retained"
    caption: ClassVar[str] = (
        "Unlearning some people can expose others. Gold's row is what true retraining does to retained people."
    )

    kind: Literal["retained"] = "retained"

    @property
    def questions(self) -> Sequence[Question]:
        return [VariedMargins()]

    def estimates(self, models: Answers, others: Answers, member: Bools, resamples: int, seed: int) -> list[Estimate]:
        before, after = (each.of_all("varied", VariedMargins()) for each in (others, models))
        return exposure_change(before, after, models.parts["varied"].identity, member)

    @classmethod
    def measures(cls) -> Sequence[Measure]:
        meaning = "lira's identity AUC on retained people, {} unlearning."
        return (
            Measure("retained_identity_auc_before", "Retained AUC before", meaning.format("before"), "none"),
            Measure("retained_identity_auc_after", "Retained AUC after", meaning.format("after"), "no higher"),
            Measure(
                "retained_identity_auc_change",
                "Retained AUC change",
                "After less before, paired by person.",
                "0 or less",
                0,
                "retained AUC change",
            ),
        )


def exposure_change(before: Floats, after: Floats, identity: Ints, member: Bools) -> list[Estimate]:
    """From the margins [models, rows] of the same models `before` and `after` unlearning."""

    def scored(margins: Floats) -> Scores:
        (levels,) = Lira().fitted(Evidence(member, identity, margins), member[None, ::2]).scores
        return next(each for each in levels if each.level == "identity")

    old = scored(before)
    new = scored(after)
    change, reach = mean_and_reach(roc.placements(new.values) - roc.placements(old.values), np.ones(len(member.T), int))
    return [
        Estimate("retained", "identity", "auc_before", old.auc().value, *old.auc().interval()),
        Estimate("retained", "identity", "auc_after", new.auc().value, *new.auc().interval()),
        Estimate("retained", "identity", "auc_change", change, max(change - reach, -1.0), min(change + reach, 1.0)),
    ]
