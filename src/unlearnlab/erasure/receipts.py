"""What a service can say about one request, and what it does not say."""

from collections.abc import Sequence
from typing import Any

from unlearnlab.erasure.ledger import Event
from unlearnlab.erasure.state import State, Ticket

FORMAT = 1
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


def receipt(events: Sequence[Event], ticket: Ticket) -> dict[str, Any]:
    state = State.of(events)
    first = next((each["number"] for each in ticket.history if "number" in each), None)
    erased = next((each["number"] for each in ticket.history if each["outcome"] == "erased"), len(state.releases) + 1)
    return {
        "format": FORMAT,
        "service": state.created["name"],
        **vars(ticket),
        "statement": _STATEMENTS[ticket.state],
        "evidence_statement": _evidence_statement(ticket),
        "forms": [
            f"The id was typed into the form of Prefect's run {run}, {_SCRUBBED[form['reached']]}"
            for run, form in state.forms.items()
            if ticket.request in form["requests"]
        ],
        "rechecks": 0 if first is None else max(0, erased - first - 1),
        "exports_of_earlier_models": sum(number < erased for number in state.exports) if ticket.rows else 0,
        "production": {key: state.production[key] for key in ("version", "model", "data", "accuracy")},
        "not_claimed": _NOT_CLAIMED,
        "ledger": {"event": events[-1].number, "time": events[-1].time, "hash": events[-1].hash},
    }


def _evidence_statement(ticket: Ticket) -> str:
    if ticket.evidence is None:
        return "No attack has judged a release for this request."
    passed = "An attack detected this person before, and did not afterwards."
    if any("doubt" in each for each in ticket.history):
        return ticket.doubt or f"{passed} It still told retained people from strangers."
    return ticket.doubt or f"{passed} An earlier gate judged this, and a merely less confident model could pass that."
