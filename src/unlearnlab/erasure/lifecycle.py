"""Deciding a release: make the next model, pass it through the gates, and write the outcome to the ledger."""

import time
import traceback
from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from unlearnlab._seeds import derive
from unlearnlab.data.dataset import codes_of, levels_of
from unlearnlab.erasure import advice, audits, building
from unlearnlab.erasure.attacks import Attacks
from unlearnlab.erasure.deployed import Deployed, Member
from unlearnlab.erasure.evidence import Comparison, Scores, margins_over_next, some_members
from unlearnlab.erasure.external import ABOUT, is_external
from unlearnlab.erasure.ledger import AlteredError
from unlearnlab.erasure.own_model import OwnModel
from unlearnlab.erasure.people import PARTS, among, drawn_parts, has_left, people_in
from unlearnlab.erasure.settings import HeldOut, Policy
from unlearnlab.erasure.state import OPEN, State
from unlearnlab.erasure.suppressing import Suppressor
from unlearnlab.erasure.vault import Vault
from unlearnlab.methods.sisa import Sisa
from unlearnlab.models.external import WrongResultError
from unlearnlab.models.trainer import one_thread

_IDLE = (
    "The method changed nothing, so the model holds what it held before. Run `erasure retrain`, or change the method."
)
_REBUILT = "A model and its encoders were built from other people's rows alone."
_REBUILT_ON_TOP = (
    "A model and its encoders were trained on other people's rows alone. Its frozen layers, and the files that its "
    "factory reads, were kept with whatever they had learnt."
)
_TRAINED = "The service's own code trained a new model on other people's rows alone, starting from an empty folder."
_TRAINED_ON_TOP = f"{_TRAINED} The files that the code reads were kept with whatever they had learnt."
_RESTORED = {
    "evidence": "unverified",
    "doubt": "The service was restored from a backup, so there was no earlier model for an attack to compare with.",
    "taken": True,
    "attack": "none",
    "detected_before": False,
    "detected_after": False,
}
Served = Deployed | OwnModel


class HeldError(Exception):
    """A gate refuses the release. The message says why, and names no person and no value of theirs."""


def prepare(vault: Vault, command: str) -> str:
    """Append `prepared` or `held`, unless there is nothing to do. Returns any traceback of users' code."""
    state = vault.state()
    requests = [each.request for each in state.taken_by(command)]
    if not requests and command == "process" and not state.restoring:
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


def stored_model(vault: Vault, digest: str) -> Served:
    files = vault.get(digest)
    return OwnModel.of(files, vault.scratch) if is_external(files[ABOUT]) else Deployed.load(vault.folder(digest))


class _Release:
    def __init__(self, vault: Vault, state: State, command: str) -> None:
        self._vault = vault
        self._state = state
        self._command = command
        self._exact = state.is_exact(command)
        self._policy = Policy.model_validate(state.settings)
        self._seed = derive(state.created["seed"], len(state.releases))
        start: dict[str, Any] = {"model": state.created["start"], "attacks": None}
        self._last = state.restoring or (state.production if state.releases else start)
        self._old = stored_model(vault, self._last["model"])
        self._attacks = Attacks.of(vault.get(self._last["attacks"])) if self._last["attacks"] else None
        self._taken = {each.person for each in state.taken_by(command)}
        self._quarantine = {each.person for each in state.having(*OPEN)}
        rows = vault.rows(state.data)
        asked = among(rows, "person", self._quarantine)
        left = has_left(rows) & ~asked
        self._left = int(left.sum())
        self._theirs = rows.filter(asked)
        self._kept = self._kept_before = rows.filter(~asked & ~left)
        self._steps: dict[str, list[str]] = {}  # person → what was done for them
        self._notes: list[str] = []
        self._idle = False

    def decided(self) -> dict[str, Any]:
        start = time.perf_counter()
        exact = self._exact
        method = self._policy.method
        ran_method = self._command == "process" and self._state.method_for("process") == method.label
        try:
            audit = self._audit() if self._command != "init" and (ran_method or self._policy.exact) else None
            model = self._rebuilt() if exact else self._suppressed()
            accuracy = self._checked_accuracy(model)
            if isinstance(model, OwnModel):
                model = model.tried(self._part("test"))
            outcomes = self._outcomes(model) if self._quarantine else {}
        except (HeldError, AlteredError):
            raise
        except WrongResultError as error:
            raise HeldError(str(error)) from None
        except (Exception, SystemExit) as error:  # its message could quote a row, so only its type is recorded
            raise HeldError(f"the method or the model raised {type(error).__name__}; correct it") from error
        # The earlier attacks know the people who go, so they go too. The next approximate release makes new ones.
        attacks = None if exact else self._attacks
        return {
            "model": self._vault.put(model.files()),
            "attacks": attacks and self._vault.put(attacks.files()),
            "data": self._vault.put_rows(self._kept) if exact else self._state.data,
            "model_before": self._last["model"],
            "data_before": self._state.data,
            "batch": self._state.batch,
            "exact": exact,
            "sharded": isinstance(model, Deployed) and bool(model.sisa),
            "accuracy": accuracy,
            "settings": method.content() if ran_method else {},
            "notes": self._notes,
            "seconds": round(time.perf_counter() - start, 2),
            "outcomes": outcomes,
            **({"left": self._left} if exact and self._left else {}),
            **({"audit": audit} if audit else {}),
            **({"measure": "utility"} if isinstance(model, OwnModel) else {}),
        }

    @cached_property
    def _baseline(self) -> Served:
        """The last exact model. It is scored afresh, since the held-out people change."""
        return stored_model(self._vault, self._state.kept[0]["model"])

    @cached_property
    def _seen(self) -> pa.Table:
        """The rows in quarantine that the old model may have trained on."""
        seen = among(self._theirs, "part", ["train"]) & (self._theirs["batch"].to_numpy() <= self._last["batch"])
        first = self._state.kept[0]["model"] == self._state.releases[0]["model"]
        if first and not self._state.created["held_out_unseen"]:
            seen |= among(self._theirs, "batch", [0])  # no one knows whom an adopted model saw
        return self._theirs.filter(seen)

    def _audit(self) -> dict[str, Any] | None:
        audit = audits.newest_matching(self._state, self._policy, self._old)
        if self._policy.require_audit and not self._exact and (objection := audits.objection(self._state, audit)):
            raise HeldError(objection)
        return audit

    def _part(self, *parts: str) -> pa.Table:
        return self._kept.filter(among(self._kept, "part", parts))

    def _rebuilt(self) -> Served:
        if redrawn := set(levels_of(self._kept["part"])) != set(PARTS):
            parts = drawn_parts(self._kept, HeldOut(**self._state.created["split"]), self._seed, at_least=1)
            self._kept = self._kept.set_column(self._kept.column_names.index("part"), "part", pa.array(parts))
            self._notes.append("A part had no one left, so people were dealt anew to training, validation and test.")
        old = self._old
        rows = self._part("train")
        if isinstance(old, Deployed) and len(levels_of(rows["label"])) < 2:
            raise HeldError("fewer than two classes would be left to train on; add data, or retire the model")
        if not len(rows):
            raise HeldError("no one would be left to train on; add data, or retire the model")
        if self._command == "init":
            model = self._first(rows)
        elif self._command == "process" and not (redrawn or self._left or self._state.restoring):
            model = self._patched(rows) or self._built(rows)
        else:
            model = self._built(rows)
        if self._left:
            self._notes.append(f"{self._left:,} row(s) that the source no longer has were deleted.")
        if isinstance(model, OwnModel):
            step = _TRAINED_ON_TOP if model.settings.get("files") else _TRAINED
        else:
            self._note_losses(model)
            step = _REBUILT_ON_TOP if model.is_pretrained(rows) else _REBUILT
        self._steps = {person: [step] for person in self._taken}
        return model

    def _first(self, rows: pa.Table) -> Served:
        """The adopted model or a new one, with a note on what retraining costs."""
        old = self._old
        if not (old.saved if isinstance(old, OwnModel) else old.members):
            start = time.perf_counter()
            model = self._built(rows)
            self._notes.append(advice.advice(time.perf_counter() - start, False, self._policy))
            return model
        try:
            self._notes.append(advice.advice(advice.estimated_seconds(self._built, rows), True, self._policy))
        except (Exception, SystemExit) as error:  # the adopted model serves all the same
            self._notes.append(
                f"Retraining could not be timed, since training on a sample raised {type(error).__name__}."
            )
        return old

    def _built(self, rows: pa.Table) -> Served:
        if isinstance(self._old, OwnModel):
            return self._old.trained(rows, self._seed)
        method = self._policy.method
        seed = self._state.created["seed"] if isinstance(method, Sisa) else self._seed
        return building.built(self._old, rows, method, seed)

    def _patched(self, rows: pa.Table) -> Deployed | None:
        """None, unless only some of SISA's shards need training."""
        old = self._old
        method = self._policy.method
        if not (isinstance(old, Deployed) and isinstance(method, Sisa) and building.can_patch(old, rows, method)):
            return None
        gone = self._theirs.filter(among(self._theirs, "part", ["train"]))
        return building.patched(old, rows, gone, method, self._state.created["seed"])

    def _note_losses(self, model: Deployed) -> None:
        old = self._old
        if isinstance(old, Deployed) and old.members and (lost := len(set(old.classes) - set(model.classes))):
            self._notes.append(f"{lost} class(es) had no training row left, and the model no longer predicts them.")
        if model.sisa and (empty := model.sisa["shards"] - len(model.members)):
            self._notes.append(f"{empty} of {model.sisa['shards']} shards have no rows, and do not vote.")

    def _suppressed(self) -> Served:
        if set(levels_of(self._kept["part"])) != set(PARTS):
            raise HeldError("no one would be left in training, validation or test; run `erasure retrain`, or add data")
        rows = pa.concat_tables([self._kept, self._seen])
        if not self._attacks or self._attacks.judges != self._policy.attacks:
            pool = people_in(self._part("train", "validation"))
            self._attacks = Attacks.trained(self._old, rows, pool, self._policy.attacks, self._seed)
        old = self._old
        model = self._by_own_code(old) if isinstance(old, OwnModel) else self._by_suppressor(old, rows, self._attacks)
        with_rows = people_in(self._theirs)
        for person in self._taken - with_rows:  # they asked while an exact release was deleting what left the source
            self._steps[person] = ["The service no longer held a row of theirs, so no method ran for them."]
        for person in self._taken & with_rows:
            self._steps.setdefault(person, ["Their rows were held out of training, so no method ran for them."])
            self._steps[person].append("Their rows were quarantined.")
        return model

    def _by_suppressor(self, old: Deployed, rows: pa.Table, attacks: Attacks) -> Deployed:
        assert attacks.stop
        baseline = self._accuracy(self._baseline, _known(old, self._part("validation")))
        rows = _known(old, rows)  # a new class waits for a retraining
        member = old.members[0]
        ensemble, encoded = old.loaded(member, rows, self._seed)
        suppressor = Suppressor(ensemble, encoded, rows, old.training, people_in(self._seen), attacks.stop)
        state = suppressor.run(self._taken, self._policy, baseline).state(0)
        self._idle = suppressor.idle
        self._notes += [_IDLE] * self._idle
        if suppressor.recoveries:
            self._notes.append(f"Accuracy fell, so the model trained on retained rows {suppressor.recoveries} time(s).")
        if lost := len(set(old.classes) - set(levels_of(self._part("train")["label"]))):
            self._notes.append(f"{lost} class(es) have no retained training row, and will go at the next retraining.")
        self._steps = suppressor.steps
        return replace(old, members={0: Member(member.encoder, [state])})

    def _by_own_code(self, old: OwnModel) -> OwnModel:
        """The method runs once. Nothing of ours can train such a model, so there is no recovery."""
        if not len(forget := self._seen.filter(among(self._seen, "person", self._taken))):
            return old
        method = self._policy.method
        model = old.unlearned(method, self._part("train"), forget, self._seed)
        self._idle = model.saved == old.saved
        self._notes += [_IDLE] * self._idle
        changed = "no file of the model" if self._idle else "the model's files"
        for person, count in Counter(forget["person"].to_pylist()).items():
            self._steps[person] = [f"{method.label} ran on a batch with their {count} row(s), and changed {changed}."]
        return model

    def _accuracy(self, model: Served, rows: pa.Table) -> float:
        """For an external model, its utility."""
        if isinstance(model, OwnModel):
            return float(model.utilities(rows).mean())
        if not np.isfinite(logits := model.logits(rows)).all():
            raise HeldError("the model diverged; lower the learning rate")
        return float(np.mean(logits.argmax(1) == codes_of(rows["label"], model.classes)))

    def _checked_accuracy(self, model: Served) -> float:
        measure = "utility" if isinstance(model, OwnModel) else "accuracy"
        reached = self._accuracy(model, self._part("test"))
        baseline = reached if self._exact else self._accuracy(self._baseline, self._part("test"))
        if (least := self._policy.min_accuracy) and reached < least:  # a utility may be negative, and 0 is no gate
            raise HeldError(
                f"test {measure} would be {reached:.3f}, below min_accuracy {least:g}; change the method or that gate"
            )
        if reached < baseline - (drop := self._policy.max_drop):
            raise HeldError(
                f"test {measure} would fall from {baseline:.3f} to {reached:.3f}, by more than max_drop {drop:g}; "
                "run `erasure retrain`, or change the method"
            )
        return reached

    def _outcomes(self, model: Served) -> dict[str, dict[str, Any]]:
        """Each open request's evidence. An exact model is never held by an attack."""
        tickets = self._state.having(*OPEN)
        if self._state.restoring:
            return {each.request: _RESTORED | {"steps": self._steps[each.person]} for each in tickets}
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
        attack = f"their {'score' if isinstance(model, OwnModel) else 'margin'}, ranked among held-out people's"
        attack += " and calibrated by shadow models" * bool(expected)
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

    def _scores(self, model: Served, kept: pa.Table) -> Scores:
        members = some_members(kept, kept["batch"].to_numpy() <= model.batch)
        rows = pa.concat_tables([self._theirs, kept.filter(members | ~among(kept, "part", ["train"]))])
        if isinstance(model, OwnModel):
            return Scores.of(rows, model.scores(rows), self._quarantine)
        rows = _known(model, rows)
        margins = margins_over_next(model.logits(rows), codes_of(rows["label"], model.classes))
        return Scores.of(rows, margins, self._quarantine)


def _known(model: Deployed, rows: pa.Table) -> pa.Table:
    """The rows of the classes that the model predicts."""
    return rows if (known := among(rows, "label", model.classes)).all() else rows.filter(known)
