"""What a service learns from shadow models, at the first approximate release after an exact one.

The shadow models themselves are not kept.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from unlearnlab._seeds import derive, stream
from unlearnlab.audit.arrays import Floats
from unlearnlab.audit.shadow import ShadowAttack, shadow_attacks, shadow_members
from unlearnlab.erasure.deployed import Deployed
from unlearnlab.erasure.evidence import by_person, margins_over_next
from unlearnlab.erasure.own_model import OwnModel
from unlearnlab.erasure.people import Mask, among, of_classes
from unlearnlab.erasure.vault import Files
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.rows import Rows


@dataclass(frozen=True)
class Attacks:
    stop: ShadowAttack | None  # the only attack that a method, or a re-check, may consult. An external model has none.
    judges: int  # shadow models besides the one that `stop` was fitted on
    expected: dict[str, float]  # person → their mean margin under the shadow models that did not train on them

    @classmethod
    def trained(cls, model: Deployed | OwnModel, rows: pa.Table, pool: set[str], judges: int, seed: int) -> "Attacks":
        """Each shadow model trains on half of the people in the `pool`, and the next one on the other half."""
        if isinstance(model, Deployed):
            rows = of_classes(rows, model.classes)
        identities = rows["identity"].to_numpy()
        pooled = among(rows, "person", pool)
        halves = np.zeros((1 + judges, len(rows)), bool)
        for number in range(0, len(halves), 2):
            rng = stream(seed, "half", number)
            for side in (pooled, ~pooled):  # all are halved, so that everyone's mean is over as many models
                halves[number, side] = shadow_members(identities[side], rng)
        halves[1::2] = ~halves[:-1:2]
        seeds = [derive(seed, "shadow", number) for number in range(len(halves))]
        if isinstance(model, Deployed):
            stop, margins = _shadows(model, rows, pooled, halves, seeds)
        else:
            shadows = (model.trained(rows.filter(half & pooled), own) for half, own in zip(halves, seeds, strict=True))
            stop, margins = None, [each.scores(rows) for each in shadows]
        return cls(stop, judges, by_person(rows, np.mean(margins, axis=0, where=~halves)))

    def files(self) -> Files:
        return {
            "attacks.json": json.dumps([self.stop.weights.tolist()] if self.stop else []).encode(),
            "expected.json": json.dumps([self.judges, self.expected]).encode(),
        }

    @classmethod
    def of(cls, files: Files) -> "Attacks":
        """Files with no expected margins count as having no judge, so the next release trains new shadow models."""
        judges, expected = json.loads(files.get("expected.json", b"[0, {}]"))
        weights = json.loads(files["attacks.json"])
        return cls(ShadowAttack(np.array(weights[0])) if weights else None, judges, expected)


def _shadows(
    model: Deployed, rows: pa.Table, pooled: Mask, halves: Mask, seeds: list[int]
) -> tuple[ShadowAttack, list[Floats]]:
    """The first shadow model's attack, and each one's margins on all the `rows`."""
    network, encoded = model.encoded(model.members[0].encoder, rows)

    def chosen(masks: Iterable[Mask]) -> Rows:
        return Rows.of(encoded.examples, [np.flatnonzero(mask) for mask in masks])

    shadows = Ensemble.fresh(network, seeds)
    stop, *others = shadow_attacks(shadows, chosen([pooled] * len(halves)), chosen(halves & pooled), model.training)
    if stop is None or not all(others):
        raise FloatingPointError("a shadow model diverged")
    return stop, [margins_over_next(each, encoded.labels[0]) for each in shadows.logits(chosen(np.ones_like(halves)))]
