"""What a service can say about one request, and what it does not say."""

import re
from typing import Any

from unlearnlab.erasure.signing import signed
from unlearnlab.erasure.state import State, Ticket
from unlearnlab.erasure.vault import Vault

FORMAT = 2  # the first that is signed
# A release is for many people, so a receipt takes only these of its fields.
_OF_A_STEP = {
    *("time", "outcome", "number", "command", "method", "settings", "exact", "sharded", "seconds", "reason", "notes"),
    *("model", "model_before", "attacks", "data", "data_before", "batch", "version", "served", "purged_versions"),
    *("accuracy", "measure", "audit", "checked", "stated"),
    *("evidence", "doubt", "steps", "taken", "attack", "detected_before", "detected_after"),
}
_REQUESTS = re.compile(r"request-\d+(?:, request-\d+)*(?:, …)?")
_STATEMENTS = {
    "pending": "The request is recorded. Nothing has been done about it yet.",
    "not_found": "The service held no row with this id. Any that is added later will be left out.",
    "held": "A gate refused the release. The model in production still includes this person, if it ever did.",
    "suppressed": (
        "This person is suppressed, not erased. The model in production descends from one that may have trained on "
        "their rows. Those rows are kept in quarantine, for re-checks, until a retraining."
    ),
    "erased": (
        "The model in production, and its encoders, were built without this person's rows. Their rows, their id and "
        "the models that came before it were deleted from the service's files and from MLflow. A keyed pseudonym is "
        "kept, to leave them out of new data."
    ),
}
_WITH_NO_MODEL = {
    "pending": _STATEMENTS["pending"],
    "excluded": (
        "The operator recorded a model whose training ids, as they gave them, do not include this person. An earlier "
        "model that may include them has not been retired."
    ),
    "erased": (
        "The operator recorded a model whose training ids, as they gave them, do not include this person, and stated "
        "that every model that was not checked against this request is retired. The service saw neither the models "
        "nor the data."
    ),
}
_SCRUBBED = {
    "files": "and was then wiped from that run and from the files of Prefect's database.",
    "record": "and then deleted from that run. It may still be in the files, logs and backups of Prefect's database.",
    "nowhere": "and may still be there. Delete that run, and see to the files and backups of Prefect's database.",
}
_NOT_CLAIMED = (
    "That no other attack could detect this person, or that anything here meets a law.",
    "That the source file, any study of it, or any backup was changed: the service does not touch them.",
    "That a copy of an earlier model is gone if it was exported, downloaded or is still loaded in a running server.",
    "That deleted files cannot be recovered from the disk itself, or from a bucket that keeps old versions.",
)
_NOT_CLAIMED_WITH_NO_MODEL = (
    "That the ids which the operator gave are those that the model was really trained on.",
    "That the model was not started from an earlier one, or that retired models and their copies were deleted.",
    "That this person's rows were deleted from the operator's data or backups.",
    "That no attack could detect this person, or that anything here meets a law.",
)


def receipt(vault: Vault, state: State, ticket: Ticket) -> dict[str, Any]:
    """Signed, as of the last event that the `state` follows from. It names no other request."""
    head = state.head
    assert head
    first = next((each["number"] for each in ticket.history if "number" in each), None)
    erasure = next((each for each in ticket.history if each["outcome"] == "erased"), None)
    erased = erasure["number"] if erasure else len(state.releases) + 1
    backups = [time for time in state.backups if not erasure or time <= erasure["time"]]
    ever_held = ticket.rows or state.refreshed  # someone may have left the source, and the service, before they asked
    production = (
        {key: state.production[key] for key in ("version", "model", "data", "accuracy")} if state.releases else None
    )
    content = {
        "format": FORMAT,
        "service": state.created["name"],
        **{key: getattr(ticket, key) for key in ("request", "person", "received", "due", "rows", "state", "evidence")},
        "reason": ticket.reason and _of_one(ticket.reason, ticket),
        "history": [_step(each, ticket) for each in ticket.history],
        "statement": (_STATEMENTS if state.holds_model else _WITH_NO_MODEL)[ticket.state],
        "evidence_statement": _evidence_statement(ticket),
        "audit_statement": _audit_statement(state, ticket),
        "forms": [
            f"The id was typed into the form of Prefect's run {run}, {_SCRUBBED[form['reached']]}"
            for run, form in state.forms.items()
            if ticket.request in form["requests"]
        ],
        "rechecks": max(0, erased - first - 1) if first and state.holds_model else 0,
        "exports_of_earlier_models": sum(number < erased for number in state.exports) if ever_held else 0,
        "backups_before_erasure": len(backups) if ever_held else 0,
        "production": production,
        "not_claimed": _not_claimed(state),
        "ledger": {"event": head.number, "time": head.time, "hash": head.hash},
    }
    return signed(vault, content)


def _step(step: dict[str, Any], ticket: Ticket) -> dict[str, Any]:
    """A note on other requests is left out, and any other list of requests becomes words."""
    own = {key: value for key, value in step.items() if key in _OF_A_STEP}
    if "reason" in own:
        own["reason"] = _of_one(own["reason"], ticket)
    if "notes" in own:
        notes = [note for note in own["notes"] if not _REQUESTS.search(note) or _names(note, ticket)]
        own["notes"] = [_of_one(note, ticket) for note in notes]
    return own


def _names(text: str, ticket: Ticket) -> bool:
    return any(ticket.request in each.split(", ") for each in _REQUESTS.findall(text))


def _of_one(text: str, ticket: Ticket) -> str:
    return _REQUESTS.sub("this person" if _names(text, ticket) else "one or more of those who asked", text)


def _audit_statement(state: State, ticket: Ticket) -> str | None:
    """Of the last method that ran for this request. A later audit is quoted too, if it gave another verdict."""
    ran = [each for each in ticket.history if each["outcome"] in ("suppressed", "erased")]
    if not (ran and state.holds_model):
        return None
    method = ran[-1]["method"]
    sentences = []
    if audit := ran[-1].get("audit"):
        sentences += [_verdict(audit, f"An audit of {method} on {audit['date']},"), *audit.get("differences", ())]
    later = [each for each in state.audits if each["method"] == method and each["time"] >= ran[-1]["time"]]
    if later and not (audit and audit["verdict"] == later[-1]["verdict"]):
        subject = f"A later audit of {method} on {later[-1]['time'][:10]}, perhaps with other settings,"
        sentences.append(_verdict(later[-1], subject))
    if not sentences:
        return f"No audit of {method}, as it ran for this request, is on record."
    return " ".join([*sentences, "An audit speaks of the method, and not of this person."])


def _verdict(audit: dict[str, Any], subject: str) -> str:
    verdict = audit["verdict"].replace("_", " ")
    return f'{subject} with {audit["stand_ins"]:,} stand-in people and {audit["models"]:,} models, gave "{verdict}".'


def _not_claimed(state: State) -> list[str]:
    left = [
        f"That the models in MLflow at {each['address']}, which this service used before it was restored on "
        f"{each['time'][:10]}, were deleted."
        for each in state.left_behind
    ]
    return [*(_NOT_CLAIMED if state.holds_model else _NOT_CLAIMED_WITH_NO_MODEL), *left]


def _evidence_statement(ticket: Ticket) -> str:
    if ticket.evidence is None:
        return "No attack has judged a release for this request."
    passed = "An attack detected this person before, and did not afterwards."
    if any("doubt" in each for each in ticket.history):
        return ticket.doubt or f"{passed} It still told retained people from strangers."
    return ticket.doubt or f"{passed} An earlier gate judged this, and a merely less confident model could pass that."
