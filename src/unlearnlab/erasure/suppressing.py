"""An approximate method on a deployed model, with recovery, and re-checks of everyone in quarantine."""

import math
from dataclasses import replace

import numpy as np
import pyarrow as pa

from unlearnlab._words import counted
from unlearnlab.audit.arrays import Floats
from unlearnlab.audit.shadow import ShadowAttack
from unlearnlab.erasure.evidence import Scores, some_members
from unlearnlab.erasure.people import Mask, among
from unlearnlab.erasure.settings import Policy
from unlearnlab.methods.catalog import Chain, runs_own_code
from unlearnlab.methods.method import Request
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.rows import Rows
from unlearnlab.models.settings import Training
from unlearnlab.models.trainer import fit

VERSION = 1  # of what `Suppressor` does with a method. Raise it with a change, and earlier audits no longer count.


class Suppressor:
    """Rows in `quarantine` reach the method as rows to forget, and reach nothing else that takes a gradient."""

    def __init__(
        self,
        ensemble: Ensemble,
        rows: Rows,
        table: pa.Table,
        training: Training,
        quarantine: set[str],
        stop: ShadowAttack,
    ) -> None:
        """`table` has the `person`, `identity` and `part` of each of the `rows`."""
        self.steps: dict[str, list[str]] = {}  # person → what was done for them
        self.recoveries = 0
        self.idle = False  # whether the method ran, and never changed a weight
        self._turns = 0
        self._ensemble = ensemble
        self._rows = rows
        self._table = table
        self._training = training
        self._stop = stop
        self._quarantine = quarantine
        free = ~among(table, "person", quarantine)
        self._retain = free & among(table, "part", ["train"])
        self._validation = free & among(table, "part", ["validation"])

    def run(self, new: set[str], policy: Policy, baseline: float) -> Ensemble:
        """Unlearn the `new` people. Then recover, and unlearn again whoever is detected, in rounds.

        `baseline` is the last exact model's validation accuracy.
        """
        floor = max(baseline - policy.recovery.drop, policy.min_accuracy)
        self._unlearn(new, policy, "ran on")
        for _ in range(policy.recovery.rounds):
            if low := bool(self._ensemble.accuracy(self._picked(self._validation))[0] < floor):
                self._recover(policy)
            if back := self._detected():
                self._unlearn(back, policy, "ran again, after a re-check found them, on")
            elif not low:
                break
        return self._ensemble

    def _picked(self, mask: Mask) -> Rows:
        return self._rows.picked([np.flatnonzero(mask)])

    def _unlearn(self, people: set[str], policy: Policy, verb: str) -> None:
        if not (theirs := among(self._table, "person", people)).any():
            return
        self._turns += 1
        network = self._ensemble.network
        models = self._ensemble.copy(f"turn {self._turns}")
        retain, forget, validation = map(self._picked, (self._retain, theirs, self._validation))
        before = self._confidence(theirs) >= 0
        policy.method.unlearn(models, Request(retain, forget, validation, network, self._training, [self._stop]))
        old = self._ensemble.state(0)
        new = models.state(0)
        if old.keys() != new.keys() or any(old[name].shape != each.shape for name, each in new.items()):
            raise TypeError("a service cannot deploy another architecture; change the model in place")
        changed = models.changed_from([old])[0]
        self.idle = not changed and (self.idle or self._turns == 1)
        self._ensemble = type(models).of(network, [new], self._ensemble.seeds)
        after = self._confidence(theirs) >= 0
        person = self._table["person"].to_numpy()[theirs]
        for name in np.unique(person):
            own = person == name
            self.steps.setdefault(name, []).append(
                f"{policy.method.label} {verb} a batch with their {counted(own.sum(), 'row')}, and changed "
                f"{'the weights' if changed else 'no weight'}. The stopping attack detected {before[own].sum()} of "
                f"those rows before, and {after[own].sum()} after."
            )

    def _confidence(self, mask: Mask) -> Floats:
        rows = self._picked(mask)
        return self._stop(self._ensemble.logits(rows)[0], rows.labels[0])

    def _recover(self, policy: Policy) -> None:
        self.recoveries += 1
        training = self._training
        models = self._ensemble.copy(f"recovery {self.recoveries}")
        gentle = training.model_copy(update={"lr": policy.recovery.lr or training.lr, "schedule": "linear"})
        epochs = policy.recovery.steps / math.ceil(self._retain.sum() / training.batch_size)
        fit(models, self._picked(self._retain), epochs, gentle)
        self._ensemble.adopt(models)

    def _detected(self) -> set[str]:
        asked = among(self._table, "person", self._quarantine)
        watched = asked | self._validation | some_members(self._table, self._retain)
        scores = Scores.of(self._table.filter(watched), self._confidence(watched), self._quarantine)
        return replace(scores, floor=0).detected & self._quarantine


class AsServed(Chain):
    """For an audit: the policy's method with its recovery and re-checks. Its `steps` say what it needs of a study."""

    policy: Policy

    @property
    def stacks(self) -> bool:
        return False

    @property
    def attacked(self) -> bool:
        return True

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        rows = request.retain + request.forget + request.validation
        people = pa.array(rows.examples.identity[rows.index[0]], pa.string())
        trained = request.retain.sizes[0] + request.forget.sizes[0]
        parts = np.where(np.arange(len(people)) < trained, "train", "validation")
        table = pa.table({"person": people, "identity": people, "part": parts})
        asked = set(rows.examples.identity[request.forget.index[0]])
        (stop,) = request.attacks
        assert isinstance(stop, ShadowAttack)
        baseline = float(ensemble.accuracy(request.validation)[0])
        ensemble.adopt(
            Suppressor(ensemble, rows, table, request.training, asked, stop).run(asked, self.policy, baseline)
        )
        if runs_own_code(self):  # a study expects that such a method leaves a module
            ensemble.become(ensemble.module(0), rows.examples.classes)
