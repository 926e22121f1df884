"""Deciding a release: have the next model made, pass it through the gates, and write the outcome to the ledger."""

import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from unlearnlab.erasure import approximate, exact, gates
from unlearnlab.erasure.deployed import Deployed
from unlearnlab.erasure.ledger import AlteredError
from unlearnlab.erasure.own_model import OwnModel
from unlearnlab.erasure.people import in_parts
from unlearnlab.erasure.release import HeldError, Start
from unlearnlab.erasure.vault import Vault
from unlearnlab.models.external import WrongResultError
from unlearnlab.models.trainer import one_thread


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
            body = _decided(vault, Start(vault, state, command))
    except HeldError as error:
        kind = "held"
        body = {"requests": requests, "reason": str(error)}
        trace = "".join(traceback.format_exception(error.__cause__)) if error.__cause__ else ""
    vault.append(kind, command=command, method=state.method_for(command), **body)
    return trace


def _decided(vault: Vault, start: Start) -> dict[str, Any]:
    """The body of the event `prepared`, whose files are stored when this returns."""
    began = time.perf_counter()
    state = start.state
    method = start.policy.method
    ran_method = start.command == "process" and state.method_for("process") == method.label
    with _holding_on_failure():
        audit = gates.checked_audit(start) if start.command != "init" and (ran_method or start.policy.exact) else None
        proposal = exact.proposal(start) if start.exact else approximate.proposal(start)
        accuracy = gates.checked_accuracy(start, proposal)
        if isinstance(proposal.model, OwnModel):
            proposal = replace(proposal, model=proposal.model.tried(in_parts(proposal.kept, "test")))
        outcomes, notes = gates.checked_evidence(start, proposal)
    model = proposal.model
    # The earlier attacks know the people who go, so they go too. The next approximate release makes new ones.
    attacks = None if start.exact else proposal.attacks
    return {
        "model": vault.put(model.files()),
        "attacks": attacks and vault.put(attacks.files()),
        "data": vault.put_rows(proposal.kept) if start.exact else state.data,
        "model_before": start.last["model"],
        "data_before": state.data,
        "batch": state.batch,
        "exact": start.exact,
        "sharded": isinstance(model, Deployed) and bool(model.sisa),
        "accuracy": accuracy,
        "settings": method.content() if ran_method else {},
        "notes": [*proposal.notes, *notes],
        "seconds": round(time.perf_counter() - began, 2),
        "outcomes": outcomes,
        **({"left": start.left} if start.exact and start.left else {}),
        **({"audit": audit} if audit else {}),
        **({"measure": "utility"} if isinstance(model, OwnModel) else {}),
    }


@contextmanager
def _holding_on_failure() -> Iterator[None]:
    """A method or a model that fails holds the release, as a gate does."""
    try:
        yield
    except (HeldError, AlteredError):
        raise
    except WrongResultError as error:
        raise HeldError(str(error)) from None
    except (Exception, SystemExit) as error:  # its message could quote a row, so only its type is recorded
        raise HeldError(f"the method or the model raised {type(error).__name__}; correct it") from error
