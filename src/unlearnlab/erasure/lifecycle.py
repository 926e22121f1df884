"""Deciding a release: make the next model, pass it through the gates, and write the outcome to the ledger."""

import time
import traceback
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from unlearnlab._seeds import derive
from unlearnlab.audit.shadow import ShadowAttack
from unlearnlab.data.dataset import levels_of
from unlearnlab.erasure import building
from unlearnlab.erasure.deployed import Deployed
from unlearnlab.erasure.evidence import Attacks, Finding, accuracy, by_probability, examined, some_members
from unlearnlab.erasure.ledger import AlteredError
from unlearnlab.erasure.people import PARTS, among, dealt
from unlearnlab.erasure.settings import HeldOut, Policy
from unlearnlab.erasure.state import OPEN, State, Ticket
from unlearnlab.erasure.suppressing import Suppressor
from unlearnlab.erasure.vault import Vault
from unlearnlab.methods.sisa import Sisa
from unlearnlab.models.trainer import one_thread

_SHADOW = "the mean of {} shadow attack(s), none of which the method stopped on"
_PROBABILITY = "the probability of the true class"


class HeldError(Exception):
    """A gate refuses the release. The message says why, and names no person and no value of theirs."""


def prepare(vault: Vault, command: str) -> str:
    """Append `prepared` or `held`, unless there is nothing to do. Returns any traceback of users' code."""
    state, trace = vault.state(), ""
    if not (tickets := state.taken_by(command)) and command == "process":
        return trace
    policy = Policy.model_validate(state.settings)
    method = {"command": command, "method": state.method_for(command)}
    try:
        with one_thread():
            kind, body = "prepared", _Release(vault, state, tickets, policy).decided(command)
    except HeldError as error:
        kind, body = "held", {"requests": [each.request for each in tickets], "reason": str(error)}
        trace = "".join(traceback.format_exception(error.__cause__)) if error.__cause__ else ""
    with vault.ledger() as ledger:
        ledger.append(kind, **method, **body)
    return trace


@dataclass(frozen=True)
class _Candidate:
    model: Deployed
    attacks: Attacks | None
    steps: dict[str, list[str]]  # person → what was done for them
    notes: list[str]


class _Release:
    def __init__(self, vault: Vault, state: State, tickets: list[Ticket], policy: Policy) -> None:
        self._vault, self._state, self._tickets, self._policy = vault, state, tickets, policy
        start: dict[str, Any] = {"model": state.created["start"], "attacks": None}
        self._last = state.production if state.releases else start
        self._old, self._all = self._loaded(self._last["model"]), vault.rows(state.data)
        self._attacks = Attacks.of(vault.get(self._last["attacks"])) if self._last["attacks"] else None
        self._quarantine = {each.person for each in state.having(*OPEN)}
        self._theirs = self._all.filter(among(self._all, "person", self._quarantine))
        self._kept = self._all.filter(~among(self._all, "person", self._quarantine))
        self._seed = derive(state.created["seed"], len(state.releases))

    def decided(self, command: str) -> dict[str, Any]:
        start, exact = time.perf_counter(), self._state.is_exact(command)
        try:
            new = self._exact(command) if exact else self._approximate()
            reached = self._accuracy(new.model, self._part("test"))
            self._check_accuracy(reached, reached if exact else self._accuracy(self._baseline, self._part("test")))
            outcomes = self._outcomes(new, exact)
        except (HeldError, AlteredError):
            raise
        except (Exception, SystemExit) as error:  # its message could quote a row, so only its type is recorded
            raise HeldError(f"the method or the model raised {type(error).__name__}; correct it") from error
        own = self._state.method_for(command) == self._policy.method.label and command == "process"
        return {
            "model": self._vault.put(new.model.files()),
            "attacks": new.attacks and self._vault.put(new.attacks.files()),
            "data": self._vault.put_rows(self._kept) if exact else self._state.data,
            "model_before": self._last["model"],
            "data_before": self._state.data,
            "batch": self._state.batch,
            "exact": exact,
            "sharded": bool(new.model.sisa),
            "accuracy": reached,
            "settings": self._policy.method.content() if own else {},
            "notes": new.notes,
            "seconds": round(time.perf_counter() - start, 2),
            "outcomes": outcomes,
        }

    @cached_property
    def _baseline(self) -> Deployed:
        """The last exact model. It is scored afresh, since the held-out people change."""
        return self._loaded(self._state.kept[0]["model"])

    def _loaded(self, digest: str) -> Deployed:
        self._vault.get(digest)  # which checks it
        return Deployed.load(self._vault.folder(digest))

    def _part(self, *parts: str) -> pa.Table:
        return self._kept.filter(among(self._kept, "part", parts))

    def _exact(self, command: str) -> _Candidate:
        notes, method, seed = [], self._policy.method, self._state.created["seed"]
        if redealt := set(levels_of(self._kept["part"])) != set(PARTS):
            parts = dealt(self._kept, HeldOut(**self._state.created["split"]), self._seed, at_least=1)
            self._kept = self._kept.set_column(
                self._kept.column_names.index("part"), "part", pa.array(parts, pa.string())
            )
            notes.append("A part had no one left, so people were dealt anew to training, validation and test.")
        if len(levels_of((rows := self._part("train"))["label"])) < 2:
            raise HeldError("fewer than two classes would be left to train on; add data, or retire the model")
        if command == "init" and self._old.members:
            model = self._old
        elif command == "process" and not redealt and building.can_patch(self._old, rows, method):
            assert isinstance(method, Sisa)
            gone = self._theirs.filter(among(self._theirs, "part", ["train"]))
            model = building.patched(self._old, rows, gone, method, seed)
        else:
            model = building.built(self._old, rows, method, seed if isinstance(method, Sisa) else self._seed)
        if self._old.members and (lost := len(set(self._old.classes) - set(model.classes))):
            notes.append(f"{lost} class(es) had no training row left, and the model no longer predicts them.")
        if model.sisa and (empty := model.sisa["shards"] - len(model.members)):
            notes.append(f"{empty} of {model.sisa['shards']} shards have no rows, and do not vote.")
        step = "A model and its encoders were built from other people's rows alone."
        attacks = None if self._policy.exact else self._new_attacks(model)
        return _Candidate(model, attacks, {each.person: [step] for each in self._tickets}, notes)

    def _approximate(self) -> _Candidate:
        if set(levels_of(self._kept["part"])) != set(PARTS):
            raise HeldError("no one would be left in training, validation or test; run `erasure retrain`, or add data")
        if not self._attacks or len(self._attacks.judges) != self._policy.attacks:
            self._attacks = self._new_attacks(self._old)
        seen = among(self._theirs, "part", ["train"]) & (self._theirs["batch"].to_numpy() <= self._last["batch"])
        if self._state.kept[0]["number"] == 1 and not self._state.created["held_out_unseen"]:
            seen |= among(self._theirs, "batch", [0])  # no one knows whom an adopted model saw
        rows = pa.concat_tables([self._kept, self._theirs.filter(seen)])
        quarantine, watched = set(self._theirs["person"].filter(seen).to_pylist()), self._part("validation")
        baseline = self._accuracy(self._baseline, watched.filter(among(watched, "label", self._old.classes)))
        floor = max(baseline - self._policy.recovery.drop, self._policy.min_accuracy)
        suppressor = Suppressor(self._old, rows, quarantine, self._attacks.stop, self._seed)
        done = suppressor.run({each.person for each in self._tickets}, self._policy, floor)
        notes = [f"Accuracy fell, so the model trained on retained rows {done.recoveries} time(s)."] * bool(
            done.recoveries
        )
        if lost := len(set(self._old.classes) - set(levels_of(self._part("train")["label"]))):
            notes.append(f"{lost} class(es) have no retained training row, and will go at the next retraining.")
        for ticket in self._tickets:
            steps = done.steps.setdefault(
                ticket.person, ["Their rows were held out of training, so no method ran for them."]
            )
            steps.append("Their rows were quarantined.")
        return _Candidate(done.model, self._attacks, done.steps, notes)

    def _new_attacks(self, model: Deployed) -> Attacks:
        return Attacks.trained(model, self._part("train", "validation"), self._policy.attacks, self._seed)

    def _accuracy(self, model: Deployed, rows: pa.Table) -> float:
        if not np.isfinite(logits := model.logits(rows)).all():
            raise HeldError("the model diverged; lower the learning rate")
        return accuracy(logits, rows, model.classes)

    def _check_accuracy(self, reached: float, baseline: float) -> None:
        if reached < (least := self._policy.min_accuracy):
            raise HeldError(
                f"test accuracy would be {reached:.3f}, below min_accuracy {least:g}; change the method or that gate"
            )
        if reached < baseline - (drop := self._policy.max_drop):
            raise HeldError(
                f"test accuracy would fall from {baseline:.3f} to {reached:.3f}, by more than max_drop {drop:g}; "
                "run `erasure retrain`, or change the method"
            )

    def _outcomes(self, new: _Candidate, exact: bool) -> dict[str, dict[str, Any]]:
        """Finding no one counts only for those who were found before. An exact model is never held by an attack."""
        if not self._quarantine:
            return {}
        before, after = self._examined(self._old, self._attacks), self._examined(new.model, new.attacks)
        attack = _SHADOW.format(len(new.attacks.judges)) if new.attacks else _PROBABILITY
        outcomes, exposed = {}, []
        for ticket in self._state.having(*OPEN):
            was = ticket.evidence == "passed" if ticket.evidence else ticket.person in before.detected
            now = ticket.person in (after.flagged if was else after.detected)
            exposed += [ticket.request] * (was and now)
            # A routine re-check is recorded once, on the release, unless it found or did something.
            if (taken := exact or ticket.state != "suppressed") or now or ticket.person in new.steps:
                result = {"taken": taken, "attack": attack, "detected_before": was, "detected_after": now}
                evidence = "passed" if was and ticket.person in after.cleared else "unverified"
                outcomes[ticket.request] = {"evidence": evidence, "steps": new.steps.get(ticket.person, []), **result}
        if exposed and not exact:
            raise HeldError(
                f"an independent attack still detects {', '.join(exposed[:20])}{', …' * (len(exposed) > 20)}; "
                "run `erasure retrain`, or choose a stronger method"
            )
        return outcomes

    def _examined(self, model: Deployed, attacks: Attacks | None) -> Finding:
        judges: list[ShadowAttack] = attacks.judges if attacks else [by_probability(len(model.classes))]
        members = self._kept.filter(some_members(self._kept, self._kept["batch"].to_numpy() <= model.batch))
        rows = pa.concat_tables([self._theirs, members, self._part("validation", "test")])
        return examined(judges, model.logits(rows), rows, model.classes, np.arange(len(rows)) < len(self._theirs))
