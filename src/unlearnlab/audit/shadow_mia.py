"""Judging a model with shadow attacks that no method stopped on."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from unlearnlab.audit.attack import AS_GOLD, Measure, SeedAttack
from unlearnlab.audit.questions import Answers
from unlearnlab.audit.shadow import ShadowAttack


class Shadow(SeedAttack):
    """A logistic regression for each class, fitted on a shadow model's probabilities. It decides no verdict."""

    citation: ClassVar[str] = "Shokri et al. 2017, as in Felps et al. 2020"

    kind: Literal["shadow"] = "shadow"
    models: int = Field(
        default=3,
        ge=1,
        le=1000,
        description="How many independent attacks are fitted, each on a shadow model of its own. No method stops on "
        "any of them.",
    )

    @property
    def shadows(self) -> int:
        return self.models

    def score(self, model: Answers, shadows: Sequence[ShadowAttack], seed: int) -> dict[str, float]:
        def confidences(part: str) -> np.ndarray:  # [attacks, rows]
            logits = model.of(0, part)
            return np.array([attack(logits, model.parts[part].labels) for attack in shadows])

        forget = confidences("forget")
        detected = float((forget > 0).mean())
        false_alarms = float((confidences("test") > 0).mean())
        return {
            "shadow_confidence": float(forget.mean()),
            "shadow_detected": detected,
            "shadow_accuracy": (detected + 1 - false_alarms) / 2,
        }

    @classmethod
    def measures(cls) -> Sequence[Measure]:
        detected = "The share of forget rows that independent shadow attacks call in."
        confidence = "Their mean log-odds that a forget row is in."
        accuracy = "Their balanced accuracy on forget and test rows."
        return (
            Measure("shadow_detected", "Detected", detected, AS_GOLD, column="shadow detected"),
            Measure("shadow_confidence", "Shadow confidence", confidence, AS_GOLD, 0, further=True),
            Measure("shadow_accuracy", "Shadow accuracy", accuracy, AS_GOLD, 0.5, further=True),
        )
