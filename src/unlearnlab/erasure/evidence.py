"""Whether an attack can tell that a person is in a model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from unlearnlab._seeds import derive, stream
from unlearnlab.audit.arrays import Floats
from unlearnlab.audit.shadow import ShadowAttack, shadow_members
from unlearnlab.data.dataset import codes_of
from unlearnlab.erasure.deployed import Deployed
from unlearnlab.erasure.people import Mask, among
from unlearnlab.erasure.vault import Files
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.trainer import fit

FALSE_ALARMS = 0.05


@dataclass(frozen=True)
class Attacks:
    stop: ShadowAttack  # the only one that a method, or a re-check, may consult
    judges: list[ShadowAttack]

    @classmethod
    def trained(cls, model: Deployed, pool: pa.Table, judges: int, seed: int) -> "Attacks":
        """From shadow models, each on half of the `pool`'s identities. The shadow models are not kept."""
        pool = pool.filter(among(pool, "label", model.classes))
        like, rows = model.loaded(model.members[0], pool)
        people, attacks = pool["identity"].to_numpy(), []
        for number in range(1 + judges):
            member = shadow_members(people, stream(seed, "half", number))
            shadow = Ensemble.fresh(like.network, [derive(seed, "shadow", number)])
            fit(shadow, rows.picked([np.flatnonzero(member)]), model.training.epochs, model.training)
            attacks.append(ShadowAttack.fit(shadow.logits(rows)[0], rows.labels[0], member))
        return cls(attacks[0], attacks[1:])

    def files(self) -> Files:
        return {"attacks.json": json.dumps([each.weights.tolist() for each in (self.stop, *self.judges)]).encode()}

    @classmethod
    def of(cls, files: Files) -> "Attacks":
        stop, *judges = (ShadowAttack(np.array(each)) for each in json.loads(files["attacks.json"]))
        return cls(stop, judges)


def by_probability(classes: int) -> ShadowAttack:
    """An attack that needs no shadow model: the true class's probability, less a half."""
    return ShadowAttack(np.column_stack([np.eye(classes), np.full(classes, -0.5)]))


def detected(
    attacks: Sequence[ShadowAttack], logits: Floats, rows: pa.Table, classes: list[str], strangers: Mask
) -> set[str]:
    """The people whose mean confidence is above zero, and above that of 95% of the `strangers`' identities.

    Zero alone is no test: a weak attack puts half of all people above it, whether it has seen them or not.
    """
    known = (labels := codes_of(rows["label"], classes)) < len(classes)
    if not (known & strangers).any():
        return set()
    confidence = np.mean([attack(logits[known], labels[known]) for attack in attacks], axis=0)
    names, person = np.unique(rows["person"].to_numpy()[known].astype(str), return_inverse=True)
    means = np.bincount(person, confidence) / np.bincount(person)
    bar = np.quantile(means[np.unique(person[strangers[known]])], 1 - FALSE_ALARMS, method="higher")
    return set(names[means > max(bar, 0)].tolist())


def accuracy(logits: Floats, rows: pa.Table, classes: list[str]) -> float:
    return float(np.mean(logits.argmax(1) == codes_of(rows["label"], classes)))
