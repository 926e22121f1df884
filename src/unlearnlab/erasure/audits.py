"""Which of a service's audits speaks for the method that it has now."""

import json
from typing import Any

from unlearnlab.erasure import suppressing
from unlearnlab.erasure.deployed import Deployed
from unlearnlab.erasure.own_model import OwnModel
from unlearnlab.erasure.settings import Policy
from unlearnlab.erasure.state import State
from unlearnlab.erasure.vault import sha256

CLEAR = "no_leak_found"


def digest_of(policy: Policy, model: Deployed | OwnModel) -> str:
    """Of all that decides what a release does to a model: the method's settings and code, and the model's."""
    named: dict[str, Any] = {"method": policy.method.content()}
    if isinstance(model, OwnModel):
        with model.opened() as (functions, _):
            named["model"] = functions.content()
    else:
        named["model"] = model.training.content()
        if not policy.exact:  # `min_accuracy` may start a recovery
            named |= policy.model_dump(include={"recovery", "min_accuracy"}) | {"version": suppressing.VERSION}
    return sha256(json.dumps(named, sort_keys=True).encode())


def newest_matching(state: State, policy: Policy, model: Deployed | OwnModel) -> dict[str, Any] | None:
    """As a release records it."""
    digest = digest_of(policy, model) if state.audits else None
    if not (found := next((each for each in reversed(state.audits) if each["policy"] == digest), None)):
        return None
    return {key: value for key, value in found.items() if key != "time"} | {"date": found["time"][:10]}


def objection(state: State, audit: dict[str, Any] | None) -> str | None:
    """Why `require_audit` holds an approximate release. None, if the `audit` lets it go."""
    if audit and audit["verdict"] == CLEAR:
        return None
    command = f"`erasure audit {state.created['name']}`"
    if not audit:
        changed = ", with its settings and code as they are now," * bool(state.audits)
        return f"require_audit is set, and the method{changed} has had no audit; run {command}, or `erasure retrain`"
    fix = "change the method" if audit["verdict"] == "leaks" else f"run {command} with more models or stand-ins"
    return (
        f"require_audit is set, and the method's audit of {audit['date']} says {audit['verdict']}; "
        f"run `erasure retrain`, or {fix}"
    )
