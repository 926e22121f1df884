"""Whether an attack can tell that a person is in a model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from unlearnlab._seeds import derive, stream
from unlearnlab.audit.arrays import Floats
from unlearnlab.audit.shadow import ShadowAttack, shadow_members
from unlearnlab.data.dataset import codes_of, levels_of
from unlearnlab.erasure.deployed import Deployed
from unlearnlab.erasure.people import Mask, among
from unlearnlab.erasure.vault import Files
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.trainer import fit

FALSE_ALARMS, CONTROLS = 0.05, 3_000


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


@dataclass(frozen=True)
class Finding:
    flagged: set[str]
    cleared: set[str]  # examined and not flagged. The model may not know the class of the others.
    telling: bool  # whether a flag is at least twice as likely for a member as for a stranger

    @property
    def detected(self) -> set[str]:
        return self.flagged if self.telling else set()


def examined(
    attacks: Sequence[ShadowAttack], logits: Floats, rows: pa.Table, classes: list[str], asked: Mask
) -> Finding:
    """Flag those whose mean confidence is above zero, and above that of 95% of strangers.

    Zero alone is no test: a weak attack puts half of all people above it, whether it has seen them or not. Rows
    that are not `asked` about are the controls: members if they are for training, and otherwise strangers.
    """
    known = (labels := codes_of(rows["label"], classes)) < len(classes)
    names, person = np.unique(rows["person"].to_numpy()[known].astype(str), return_inverse=True)
    trained = among(rows, "part", ["train"])
    subjects, members, strangers = (
        np.unique(person[mask[known]]) for mask in (asked, ~asked & trained, ~asked & ~trained)
    )
    if not len(strangers) or not len(members):
        return Finding(set(), set(), False)
    confidence = np.mean([attack(logits[known], labels[known]) for attack in attacks], axis=0)
    means = np.bincount(person, confidence) / np.bincount(person)
    above = means > max(np.quantile(means[strangers], 1 - FALSE_ALARMS, method="higher"), 0)
    telling = above[members].mean() >= 2 * max(FALSE_ALARMS, 1 / (len(strangers) + 2))
    flagged, cleared = (set(names[subjects[above[subjects] == side]].tolist()) for side in (True, False))
    return Finding(flagged, cleared, bool(telling))


def some_members(rows: pa.Table, among_these: Mask) -> Mask:
    """The training rows of up to `CONTROLS` identities, for `examined`."""
    trained = among_these & among(rows, "part", ["train"])
    names = levels_of(rows["identity"].filter(trained))
    return trained & among(
        rows, "identity", stream("controls").permutation(np.array(names, object))[:CONTROLS].tolist()
    )


def accuracy(logits: Floats, rows: pa.Table, classes: list[str]) -> float:
    return float(np.mean(logits.argmax(1) == codes_of(rows["label"], classes)))
