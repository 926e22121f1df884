"""An approximate method on a deployed model, with recovery, and re-checks of everyone in quarantine."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from unlearnlab.audit.shadow import ShadowAttack
from unlearnlab.erasure.deployed import Deployed, Member
from unlearnlab.erasure.evidence import examined, some_members
from unlearnlab.erasure.people import Mask, among
from unlearnlab.erasure.settings import Policy
from unlearnlab.methods.method import Request
from unlearnlab.models.rows import Rows
from unlearnlab.models.trainer import fit


@dataclass
class Suppression:
    model: Deployed
    steps: dict[str, list[str]] = field(default_factory=dict)  # person → what was done for them
    recoveries: int = 0


class Suppressor:
    """Rows in `quarantine` reach the method as rows to forget, and reach nothing else that takes a gradient."""

    def __init__(self, model: Deployed, rows: pa.Table, quarantine: set[str], stop: ShadowAttack, seed: int) -> None:
        self._model, self._stop, self._quarantine = model, stop, quarantine
        self._table = rows = rows.filter(among(rows, "label", model.classes))  # a new class waits for a retraining
        self._ensemble, self._rows = model.loaded(model.members[0], rows, seed)
        free = ~among(rows, "person", quarantine)
        self._retain, self._validation = (free & among(rows, "part", [part]) for part in ("train", "validation"))
        self._done, self._turns = Suppression(model), 0

    def run(self, new: set[str], policy: Policy, floor: float) -> Suppression:
        """Unlearn the `new` people. Then recover to the `floor`, and unlearn again whoever is detected, in rounds."""
        self._unlearn(new, policy, "ran on")
        for _ in range(policy.recovery.rounds):
            if low := bool(self._ensemble.accuracy(self._picked(self._validation))[0] < floor):
                self._recover(policy)
            if back := self._detected():
                self._unlearn(back, policy, "ran again, after a re-check found them, on")
            elif not low:
                break
        member = Member(self._model.members[0].encoder, [self._ensemble.state(0)])
        return replace(self._done, model=replace(self._model, members={0: member}))

    def _picked(self, mask: Mask) -> Rows:
        return self._rows.picked([np.flatnonzero(mask)])

    def _unlearn(self, people: set[str], policy: Policy, verb: str) -> None:
        if not (theirs := among(self._table, "person", people)).any():
            return
        self._turns += 1
        network, forget, models = (
            self._ensemble.network,
            self._picked(theirs),
            self._ensemble.copy(f"turn {self._turns}"),
        )
        retain, validation = self._picked(self._retain), self._picked(self._validation)
        before = self._called_in(forget)
        policy.method.unlearn(models, Request(retain, forget, validation, network, self._model.training, [self._stop]))
        ours, theirs_state = self._ensemble.state(0), models.state(0)
        if {name: each.shape for name, each in ours.items()} != {
            name: each.shape for name, each in theirs_state.items()
        }:
            raise TypeError("a service cannot deploy another architecture; change the model in place")
        changed = any(not ours[name].equal(each) for name, each in theirs_state.items())
        self._ensemble = type(models).of(network, [theirs_state], self._ensemble.seeds)
        after, person = self._called_in(forget), self._table["person"].to_numpy()[theirs]
        for name in np.unique(person):
            own = person == name
            self._done.steps.setdefault(name, []).append(
                f"{policy.method.label} {verb} a batch with their {own.sum()} row(s), and changed "
                f"{'the weights' if changed else 'no weight'}. The stopping attack called {before[own].sum()} of "
                f"those rows in before, and {after[own].sum()} after."
            )

    def _called_in(self, rows: Rows) -> Mask:
        return np.asarray(self._stop(self._ensemble.logits(rows)[0], rows.labels[0]) >= 0)

    def _recover(self, policy: Policy) -> None:
        self._done.recoveries += 1
        training, models = self._model.training, self._ensemble.copy(f"recovery {self._done.recoveries}")
        gentle = training.model_copy(update={"lr": policy.recovery.lr or training.lr, "schedule": "linear"})
        epochs = policy.recovery.steps / math.ceil(self._retain.sum() / training.batch_size)
        fit(models, self._picked(self._retain), epochs, gentle)
        self._ensemble.adopt(models)

    def _detected(self) -> set[str]:
        asked = among(self._table, "person", self._quarantine)
        watched = asked | self._validation | some_members(self._table, self._retain)
        logits, rows = self._ensemble.logits(self._picked(watched))[0], self._table.filter(watched)
        return examined([self._stop], logits, rows, self._model.classes, asked[watched]).detected
