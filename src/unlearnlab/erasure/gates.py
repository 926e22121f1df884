"""What a release must pass: the audit of its method, its accuracy, and an attack on those who asked.

A gate that refuses raises `HeldError`.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from unlearnlab.data.dataset import codes_of
from unlearnlab.erasure import audits
from unlearnlab.erasure.evidence import Comparison, Scores, margins_over_next, some_members
from unlearnlab.erasure.own_model import OwnModel
from unlearnlab.erasure.people import among, in_parts, of_classes, people_in
from unlearnlab.erasure.release import IDLE, HeldError, Proposal, Start, StoredModel
from unlearnlab.erasure.state import OPEN

_LISTED = 20  # requests in one message
_RESTORED = {
    "evidence": "unverified",
    "doubt": "The service was restored from a backup, so there was no earlier model for an attack to compare with.",
    "taken": True,
    "attack": "none",
    "detected_before": False,
    "detected_after": False,
}
_Outcomes = dict[str, dict[str, Any]]  # by request


def checked_audit(start: Start) -> dict[str, Any] | None:
    """The newest audit of the method as it is now, if there is one."""
    audit = audits.newest_matching(start.state, start.policy, start.model)
    if start.policy.require_audit and not start.exact and (objection := audits.objection(start.state, audit)):
        raise HeldError(objection)
    return audit


def checked_accuracy(start: Start, proposal: Proposal) -> float:
    measure = "utility" if isinstance(proposal.model, OwnModel) else "accuracy"
    rows = in_parts(proposal.kept, "test")
    reached = accuracy_of(proposal.model, rows)
    baseline = reached if start.exact else accuracy_of(start.baseline, rows)
    if (least := start.policy.min_accuracy) and reached < least:  # a utility may be negative, and 0 is no gate
        raise HeldError(
            f"test {measure} would be {reached:.3f}, below min_accuracy {least:g}; change the method or that gate"
        )
    if reached < baseline - (drop := start.policy.max_drop):
        raise HeldError(
            f"test {measure} would fall from {baseline:.3f} to {reached:.3f}, by more than max_drop {drop:g}; "
            "run `erasure retrain`, or change the method"
        )
    return reached


def accuracy_of(model: StoredModel, rows: pa.Table) -> float:
    """For an external model, its utility."""
    if isinstance(model, OwnModel):
        return float(model.utilities(rows).mean())
    if not np.isfinite(logits := model.logits(rows)).all():
        raise HeldError("the model diverged; lower the learning rate")
    return float(np.mean(logits.argmax(1) == codes_of(rows["label"], model.classes)))


def checked_evidence(start: Start, proposal: Proposal) -> tuple[_Outcomes, list[str]]:
    """Each open request's evidence, and any notes on it. An exact model is never held by an attack."""
    if not (tickets := start.state.having(*OPEN)):
        return {}, []
    if start.state.restoring:
        return {each.request: _RESTORED | {"steps": proposal.steps[each.person]} for each in tickets}, []
    expected = proposal.attacks.expected if proposal.attacks else {}
    before = _scores(start, start.model, start.kept).calibrated(expected)
    plain = _scores(start, proposal.model, proposal.kept)
    seen = people_in(start.seen)
    suspects = {each.person for each in tickets if each.was_detected}
    suspects |= before.detected & seen & {each.person for each in tickets if each.evidence is None}
    comparison = Comparison(before, plain.calibrated(expected), plain, [seen & start.taken, seen], suspects)
    exposed = [each.request for each in tickets if each.person in comparison.exposed]
    listed = ", ".join(exposed[:_LISTED]) + ", …" * (len(exposed) > _LISTED)
    if comparison.refutes and not start.exact:
        raise HeldError(
            f"an independent attack still detects {listed}; run `erasure retrain`, or choose a stronger method"
        )
    notes = [f"The attack still flags {listed}, which may be chance. They are unverified."] if exposed else []
    attack = f"their {'score' if isinstance(proposal.model, OwnModel) else 'margin'}, ranked among held-out people's"
    attack += " and calibrated by shadow models" * bool(expected)
    outcomes = {}
    for ticket in tickets:
        person = ticket.person
        taken = person in start.taken
        flagged = person in (comparison.exposed if person in suspects else comparison.after.detected)
        doubt = comparison.doubt(person) if taken or flagged else ticket.doubt
        doubt = IDLE if proposal.idle and taken else doubt
        # A routine re-check is recorded once, on the release, unless it found or did something.
        if flagged or person in proposal.steps:
            outcomes[ticket.request] = {
                "evidence": "unverified" if doubt else "passed",
                "doubt": doubt,
                "steps": proposal.steps.get(person, []),
                "taken": taken,
                "attack": attack,
                "detected_before": person in suspects,
                "detected_after": flagged,
            }
    return outcomes, notes


def _scores(start: Start, model: StoredModel, kept: pa.Table) -> Scores:
    """Of everyone in quarantine, everyone who is held out, and some of those on whom the `model` trained."""
    members = some_members(kept, kept["batch"].to_numpy() <= model.batch)
    rows = pa.concat_tables([start.quarantined, kept.filter(members | ~among(kept, "part", ["train"]))])
    if isinstance(model, OwnModel):
        return Scores.of(rows, model.scores(rows), start.quarantine)
    rows = of_classes(rows, model.classes)
    margins = margins_over_next(model.logits(rows), codes_of(rows["label"], model.classes))
    return Scores.of(rows, margins, start.quarantine)
