"""The flows of an erasure service. They run on the host that holds its ledger."""

import os
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import flow, get_run_logger
from prefect.runtime import flow_run

from unlearnlab._errors import InputError
from unlearnlab.erasure import hook, intake
from unlearnlab.erasure.ledger import Event
from unlearnlab.erasure.vault import Vault
from unlearnlab.store.home import Home
from unlearnlab.store.releasing import take_turn
from unlearnlab.tasks.alerts import send_alerts
from unlearnlab.tasks.erasure import after_release, prepare_release, publish_release
from unlearnlab.tasks.refusals import NoResultError, log_refusals_plainly
from unlearnlab.tasks.scrubbing import scrub
from unlearnlab.tasks.showing_requests import ROWS, show_receipt, show_requests

log_refusals_plainly()


@flow(name="erasure", flow_run_name="{name}: {command}", persist_result=False)
def release(name: str, command: str, home: Path, announce: bool = False) -> list[Event]:
    """`command` is init, process or retrain. Returns this turn's `released` and `held` events.

    `announce` says that the server stays up, and so can act on an event.
    """
    return _release(Home(home), name, command, announce)


# Whatever the form sends must reach the body, which deletes the ids. So nothing is required or validated here.
@flow(name="erasure", flow_run_name="erasure request", persist_result=False, validate_parameters=False)
def request(service: str = "", ids: list[str] = [], received: date | None = None) -> None:  # noqa: B006
    """Queue people for erasure.

    The ids are deleted from this run as it starts its work. With the database of `unlearnlab serve`, they are also
    wiped from its files. **On any other server they may stay in the database's files, logs and backups**, and the
    receipt says so; `unlearnlab erasure request` never shows Prefect an id. Do not save ids as this deployment's
    defaults, and delete a run that never started.

    Args:
        service: The service's name.
        ids: One to a box or to a line. They are deleted from this run once it has read them. Unless the server is
            that of `unlearnlab serve`, they may stay in its database's files and backups.
        received: The day on which the deadline began; by default today.
    """
    home = Home.at(None)
    kept: dict[str, Any] = {"service": "", "ids": []}  # a name that is no service's may be an id in the wrong box
    try:
        if not (vault := home.vault(str(service))).exists:
            raise InputError(f"service: no request was made; give the name of a service in {home.path}, and the ids")
        kept["service"] = service
        tickets = list(intake.request(vault, _lines(ids), _day(received), form=flow_run.id).values())
    finally:  # a request that failed must be typed again
        reached = _scrubbed(home, kept)
    vault.append("scrubbed", run=flow_run.id, reached=reached)
    for place, (ticket, new) in enumerate(tickets[:ROWS], start=1):
        say = get_run_logger().warning if ticket.state == "not_found" else get_run_logger().info
        say(f"Id {place} is {ticket.request}{'' if new else ', made earlier'}: {ticket.state}, due {ticket.due}.")
    state = vault.state_for({ticket.request for ticket, _ in tickets[:ROWS]})
    show_requests(vault, state, [state.tickets.get(ticket.request, ticket) for ticket, _ in tickets], typed=True)


request.parameters.required = ["service", "ids"]  # as the form shows them


@flow(name="erasure", flow_run_name="erasure process", persist_result=False)
def process(service: str = "") -> None:
    """Apply a service's method to its waiting requests. The run fails if a gate holds the release.

    Args:
        service: The service's name. Left empty, every service in the worker's home.
    """
    _for_each(service, partial(_release_if_due, command="process", named=bool(service)))


@flow(name="erasure", flow_run_name="erasure retrain", persist_result=False)
def retrain(service: str = "") -> None:
    """Build a service's model without anyone who has asked, and purge their rows and the earlier models.

    Args:
        service: The service's name. Left empty, every service in the worker's home that has an open request.
    """
    _for_each(service, partial(_release_if_due, command="retrain", named=bool(service)))


@flow(name="erasure", flow_run_name="erasure deadlines", persist_result=False)
def deadlines(service: str = "") -> None:
    """Send an event for the requests that have become due soon, overdue or held. Nothing is released.

    Args:
        service: The service's name. Left empty, every service in the worker's home.
    """
    _for_each(service, _check_deadlines)


# As in `request`, an id that was typed here by mistake must reach the body.
@flow(name="erasure", flow_run_name="erasure receipt", persist_result=False, validate_parameters=False)
def receipt(service: str = "", request: str = "") -> None:
    """Show a request's signed receipt, under this run's Artifacts.

    Args:
        service: The service's name.
        request: The request's name, such as request-12. Never the person's id.
    """
    home = Home.at(None)
    try:
        if not (vault := home.vault(str(service))).exists:
            raise InputError(f"service: give the name of a service in {home.path}")
        name = str(request).strip().lower()
        state = vault.state_for([name])
        if not (ticket := state.tickets.get(name)):
            raise InputError("request: give a request's name, such as request-12, and never a person's id")
    except Exception:
        _scrubbed(home, {"service": "", "request": ""})
        raise
    state.check_serving()
    show_receipt(vault, state, ticket)


receipt.parameters.required = ["service", "request"]


def _release(home: Home, name: str, command: str, announce: bool) -> list[Event]:
    vault = home.vault(name)
    turn = take_turn(home, name, command, prepare_release, publish_release)
    for event in turn.events:
        if event.kind == "released":
            get_run_logger().info(f"{name}: released version {event.body['version']}.")
    try:
        if hook.is_due(turn.state):
            after_release(home, name)
    finally:
        if moved := turn.moved:
            show_requests(vault, turn.state, moved)
        if announce:
            send_alerts(vault, turn.state)
    return [each for each in turn.events if each.kind in ("released", "held")]  # Prefect walks through all of a result


def _for_each(service: str, work: Callable[[Home, Vault], list[str]]) -> None:
    """`work` returns what is amiss. One service's trouble does not keep the others' requests waiting."""
    os.environ.pop("UNLEARNLAB_ALLOW_CODE", None)  # a service's code was named by its operator, not in this run
    home = Home.at(None)
    troubles = []
    for vault in [home.service(service)] if service else home.vaults():
        try:
            troubles += work(home, vault)
        except Exception as error:  # the message of an unforeseen one could quote a row
            cause = error if isinstance(error, InputError | OSError) else f"{type(error).__name__} was raised"
            troubles.append(f"{service or vault.name}: {cause}")
    if troubles:
        raise NoResultError("\n".join(troubles))


def _release_if_due(home: Home, vault: Vault, command: str, named: bool) -> list[str]:
    """Returns why the release was held, if it was."""
    state = vault.state()
    starting = state.created and state.holds_model and not state.releases  # its `init` is still running
    if (starting or state.moved) and not named:
        return []
    vault.check_ready(state, len(state.releases))
    state.check_active()
    name = state.created["name"]
    if state.has_work(command) or (named and command == "retrain"):
        events = _release(home, name, command, announce=True)
        return [f"{name}: held, because {event.body['reason']}" for event in events if event.kind == "held"]
    get_run_logger().info(f"{name}: " + ("no request is waiting." if state.holds_model else "it holds no model."))
    send_alerts(vault, state)
    if hook.is_due(state):
        after_release(home, name)
    return []


def _check_deadlines(home: Home, vault: Vault) -> list[str]:
    if (state := vault.state()).created and not state.moved:
        send_alerts(vault, state)
    return []


def _scrubbed(home: Home, kept: dict[str, Any]) -> str:
    if (reached := scrub(home, UUID(flow_run.id), kept)) == "nowhere":
        get_run_logger().warning("What was typed could not be deleted from this run's parameters. Delete the run.")
    return reached


def _lines(boxes: object) -> list[str]:
    if not isinstance(boxes, list) or not all(type(each) in (str, int) for each in boxes):
        raise InputError('ids: give a list, as in ["12", "57"]')
    return [line for box in boxes for line in str(box).splitlines() if line.strip()]


def _day(given: date | str | None) -> date | None:
    try:
        return date.fromisoformat(str(given)) if given else None
    except ValueError:
        raise InputError("received: write the day as YYYY-MM-DD") from None
