"""The ratio of Kolmogorov-Smirnov distances by which Liu and Tsaftaris (2020) judge forgetting."""

import math
from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from unlearnlab.audit.arrays import Floats
from unlearnlab.audit.attack import ANY_MODEL, CalibratedAttack, Measure, ModelKind
from unlearnlab.audit.questions import Answers


class KsRatio(CalibratedAttack):
    """How far a model's confidence on the forget rows lies from that of a model trained on them alone.

    The distance is divided by Gold's, so 1 or more counts as forgotten. It decides no verdict.
    """

    citation: ClassVar[str] = "Liu and Tsaftaris 2020"
    suits: ClassVar[tuple[ModelKind, ...]] = ANY_MODEL

    kind: Literal["ks_ratio"] = "ks_ratio"

    def score_beside(self, model: Answers, gold: Answers, forget_alone: Answers) -> dict[str, float]:
        # Margins order rows as the true class's probability does, which is all that the distance reads.
        own, calibration, query = (each.margins("forget")[0] for each in (model, gold, forget_alone))
        scale = ks_distance(query, calibration)
        return {"ks_ratio": ks_distance(query, own) / scale if scale else math.nan}

    @classmethod
    def measures(cls) -> Sequence[Measure]:
        meaning = (
            "On the forget rows, the Kolmogorov-Smirnov distance of its confidence from that of a model trained on "
            "them alone, over Gold's. It has no chance level, and decides no verdict."
        )
        return [Measure("ks_ratio", "KS ratio", meaning, "1 or more", 1, "KS ratio")]


def ks_distance(left: Floats, right: Floats) -> float:
    """The largest gap between two samples' distribution functions."""
    points = np.concatenate([left, right])
    first, second = (np.sort(sample).searchsorted(points, side="right") / len(sample) for sample in (left, right))
    return float(np.abs(first - second).max())
