"""Deciding a release: make the next model, pass it through the gates, and write the outcome to the ledger."""

import time
import traceback
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from unlearnlab._seeds import derive
from unlearnlab.data.dataset import codes_of, levels_of
from unlearnlab.erasure import building
from unlearnlab.erasure.attacks import Attacks
from unlearnlab.erasure.deployed import Deployed
from unlearnlab.erasure.evidence import Comparison, Scores, margins_over_next, some_members
from unlearnlab.erasure.ledger import AlteredError
from unlearnlab.erasure.people import PARTS, among, drawn_parts, people_in
from unlearnlab.erasure.settings import HeldOut, Policy
from unlearnlab.erasure.state import OPEN, State
from unlearnlab.erasure.suppressing import Suppressor
from unlearnlab.erasure.vault import Vault
from unlearnlab.methods.sisa import Sisa
from unlearnlab.models.trainer import one_thread

_IDLE = (
    "The method changed nothing, so the model holds what it held before. Run `erasure retrain`, or change the method."
)
_REBUILT = "A model and its encoders were built from other people's rows alone."
_REBUILT_ON_TOP = (
    "A model and its encoders were trained on other people's rows alone. Its frozen layers, and the files that its "
    "factory reads, were kept with whatever they had learnt."
)


class HeldError(Exception):
    """A gate refuses the release. The message says why, and names no person and no value of theirs."""


def prepare(vault: Vault, command: str) -> str:
    """Append `prepared` or `held`, unless there is nothing to do. Returns any traceback of users' code."""
    state = vault.state()
    requests = [each.request for each in state.taken_by(command)]
    if not requests and command == "process":
        return ""
    trace = ""
    try:
        with one_thread():
            kind = "prepared"
            body = _Release(vault, state, command).decided()
    except HeldError as error:
        kind = "held"
        body = {"requests": requests, "reason": str(error)}
        trace = "".join(traceback.format_exception(error.__cause__)) if error.__cause__ else ""
    vault.append(kind, command=command, method=state.method_for(command), **body)
    return trace


class _Release:
    def __init__(self, vault: Vault, state: State, command: str) -> None:
        self._vault = vault
        self._state = state
        self._command = command
        self._exact = state.is_exact(command)
        self._policy = Policy.model_validate(state.settings)
        self._seed = derive(state.created["seed"], len(state.releases))
        start: dict[str, Any] = {"model": state.created["start"], "attacks": None}
        self._last = state.production if state.releases else start
        self._old = self._loaded(self._last["model"])
        self._attacks = Attacks.of(vault.get(self._last["attacks"])) if self._last["attacks"] else None
        self._taken = {each.person for each in state.taken_by(command)}
        self._quarantine = {each.person for each in state.having(*OPEN)}
        rows = vault.rows(state.data)
        self._theirs = rows.filter(among(rows, "person", self._quarantine))
        self._kept = self._kept_before = rows.filter(~among(rows, "person", self._quarantine))
        self._steps: dict[str, list[str]] = {}  # person → what was done for them
        self._notes: list[str] = []
        self._idle = False

    def decided(self) -> dict[str, Any]:
        start = time.perf_counter()
        exact = self._exact
        try:
            model = self._rebuilt() if exact else self._suppressed()
            accuracy = self._checked_accuracy(model)
            outcomes = self._outcomes(model) if self._quarantine else {}
            if exact:  # the earlier attacks know the people who go, so they go too
                self._attacks = None if self._policy.exact else self._new_attacks(model, self._kept)
        except (HeldError, AlteredError):
            raise
        except (Exception, SystemExit) as error:  # its message could quote a row, so only its type is recorded
            raise HeldError(f"the method or the model raised {type(error).__name__}; correct it") from error
        method = self._policy.method
        ran_method = self._command == "process" and self._state.method_for("process") == method.label
        return {
            "model": self._vault.put(model.files()),
            "attacks": self._attacks and self._vault.put(self._attacks.files()),
            "data": self._vault.put_rows(self._kept) if exact else self._state.data,
            "model_before": self._last["model"],
            "data_before": self._state.data,
            "batch": self._state.batch,
            "exact": exact,
            "sharded": bool(model.sisa),
            "accuracy": accuracy,
            "settings": method.content() if ran_method else {},
            "notes": self._notes,
            "seconds": round(time.perf_counter() - start, 2),
            "outcomes": outcomes,
        }

    @cached_property
    def _baseline(self) -> Deployed:
        """The last exact model. It is scored afresh, since the held-out people change."""
        return self._loaded(self._state.kept[0]["model"])

    @cached_property
    def _seen(self) -> pa.Table:
        """The rows in quarantine that the old model may have trained on."""
        seen = among(self._theirs, "part", ["train"]) & (self._theirs["batch"].to_numpy() <= self._last["batch"])
        if self._state.kept[0]["number"] == 1 and not self._state.created["held_out_unseen"]:
            seen |= among(self._theirs, "batch", [0])  # no one knows whom an adopted model saw
        return self._theirs.filter(seen)

    def _loaded(self, digest: str) -> Deployed:
        return Deployed.load(self._vault.checked_folder(digest))

    def _part(self, *parts: str) -> pa.Table:
        return self._kept.filter(among(self._kept, "part", parts))

    def _rebuilt(self) -> Deployed:
        method = self._policy.method
        seed = self._state.created["seed"]
        if redrawn := set(levels_of(self._kept["part"])) != set(PARTS):
            parts = drawn_parts(self._kept, HeldOut(**self._state.created["split"]), self._seed, at_least=1)
            self._kept = self._kept.set_column(self._kept.column_names.index("part"), "part", pa.array(parts))
            self._notes.append("A part had no one left, so people were dealt anew to training, validation and test.")
        if len(levels_of((rows := self._part("train"))["label"])) < 2:
            raise HeldError("fewer than two classes would be left to train on; add data, or retire the model")
        if self._command == "init" and self._old.members:
            model = self._old
        elif self._command == "process" and not redrawn and building.can_patch(self._old, rows, method):
            assert isinstance(method, Sisa)
            gone = self._theirs.filter(among(self._theirs, "part", ["train"]))
            model = building.patched(self._old, rows, gone, method, seed)
        else:
            model = building.built(self._old, rows, method, seed if isinstance(method, Sisa) else self._seed)
        if self._old.members and (lost := len(set(self._old.classes) - set(model.classes))):
            self._notes.append(f"{lost} class(es) had no training row left, and the model no longer predicts them.")
        if model.sisa and (empty := model.sisa["shards"] - len(model.members)):
            self._notes.append(f"{empty} of {model.sisa['shards']} shards have no rows, and do not vote.")
        step = _REBUILT_ON_TOP if model.is_pretrained(rows) else _REBUILT
        self._steps = {person: [step] for person in self._taken}
        return model

    def _suppressed(self) -> Deployed:
        if set(levels_of(self._kept["part"])) != set(PARTS):
            raise HeldError("no one would be left in training, validation or test; run `erasure retrain`, or add data")
        rows = pa.concat_tables([self._kept, self._seen])
        if not self._attacks or self._attacks.judges != self._policy.attacks:
            self._attacks = self._new_attacks(self._old, rows)
        watched = self._part("validation")
        baseline = self._accuracy(self._baseline, watched.filter(among(watched, "label", self._old.classes)))
        floor = max(baseline - self._policy.recovery.drop, self._policy.min_accuracy)
        suppressor = Suppressor(self._old, rows, people_in(self._seen), self._attacks.stop, self._seed)
        model = suppressor.run(self._taken, self._policy, floor)
        self._idle = suppressor.idle
        self._notes += [_IDLE] * self._idle
        if suppressor.recoveries:
            self._notes.append(f"Accuracy fell, so the model trained on retained rows {suppressor.recoveries} time(s).")
        if lost := len(set(self._old.classes) - set(levels_of(self._part("train")["label"]))):
            self._notes.append(f"{lost} class(es) have no retained training row, and will go at the next retraining.")
        self._steps = suppressor.steps
        for person in self._taken:
            self._steps.setdefault(person, ["Their rows were held out of training, so no method ran for them."])
            self._steps[person].append("Their rows were quarantined.")
        return model

    def _new_attacks(self, model: Deployed, rows: pa.Table) -> Attacks:
        pool = people_in(self._part("train", "validation"))
        return Attacks.trained(model, rows, pool, self._policy.attacks, self._seed)

    def _accuracy(self, model: Deployed, rows: pa.Table) -> float:
        if not np.isfinite(logits := model.logits(rows)).all():
            raise HeldError("the model diverged; lower the learning rate")
        return float(np.mean(logits.argmax(1) == codes_of(rows["label"], model.classes)))

    def _checked_accuracy(self, model: Deployed) -> float:
        reached = self._accuracy(model, self._part("test"))
        baseline = reached if self._exact else self._accuracy(self._baseline, self._part("test"))
        if reached < (least := self._policy.min_accuracy):
            raise HeldError(
                f"test accuracy would be {reached:.3f}, below min_accuracy {least:g}; change the method or that gate"
            )
        if reached < baseline - (drop := self._policy.max_drop):
            raise HeldError(
                f"test accuracy would fall from {baseline:.3f} to {reached:.3f}, by more than max_drop {drop:g}; "
                "run `erasure retrain`, or change the method"
            )
        return reached

    def _outcomes(self, model: Deployed) -> dict[str, dict[str, Any]]:
        """Each open request's evidence. An exact model is never held by an attack."""
        tickets = self._state.having(*OPEN)
        expected = self._attacks.expected if self._attacks else {}
        before = self._scores(self._old, self._kept_before).calibrated(expected)
        plain = self._scores(model, self._kept)
        seen = people_in(self._seen)
        suspects = {each.person for each in tickets if each.was_detected}
        suspects |= before.detected & seen & {each.person for each in tickets if each.evidence is None}
        comparison = Comparison(before, plain.calibrated(expected), plain, [seen & self._taken, seen], suspects)
        exposed = [each.request for each in tickets if each.person in comparison.exposed]
        listed = ", ".join(exposed[:20]) + ", …" * (len(exposed) > 20)
        if comparison.refutes and not self._exact:
            raise HeldError(
                f"an independent attack still detects {listed}; run `erasure retrain`, or choose a stronger method"
            )
        if exposed:
            self._notes.append(f"The attack still flags {listed}, which may be chance. They are unverified.")
        attack = "their margin, ranked among held-out people's" + " and calibrated by shadow models" * bool(expected)
        outcomes = {}
        for ticket in tickets:
            person = ticket.person
            flagged = person in (comparison.exposed if person in suspects else comparison.after.detected)
            doubt = comparison.doubt(person) if person in self._taken or flagged else ticket.doubt
            doubt = _IDLE if self._idle and person in self._taken else doubt
            # A routine re-check is recorded once, on the release, unless it found or did something.
            if flagged or person in self._steps:
                outcomes[ticket.request] = {
                    "evidence": "unverified" if doubt else "passed",
                    "doubt": doubt,
                    "steps": self._steps.get(person, []),
                    "taken": person in self._taken,
                    "attack": attack,
                    "detected_before": person in suspects,
                    "detected_after": flagged,
                }
        return outcomes

    def _scores(self, model: Deployed, kept: pa.Table) -> Scores:
        members = some_members(kept, kept["batch"].to_numpy() <= model.batch)
        rows = pa.concat_tables([self._theirs, kept.filter(members | ~among(kept, "part", ["train"]))])
        rows = rows.filter(among(rows, "label", model.classes))
        margins = margins_over_next(model.logits(rows), codes_of(rows["label"], model.classes))
        return Scores.of(rows, margins, self._quarantine)
