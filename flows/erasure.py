"""The flows of an erasure service. They run on the host that holds its ledger."""

import os
from datetime import date
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import flow, get_run_logger
from prefect.runtime import flow_run

from unlearnlab._errors import InputError
from unlearnlab.erasure import intake
from unlearnlab.erasure.ledger import Event
from unlearnlab.erasure.vault import Vault
from unlearnlab.store.home import Home
from unlearnlab.tasks.erasure import prepare_release, publish_release
from unlearnlab.tasks.scrubbing import scrub


@flow(name="erasure", flow_run_name="{name}: {command}", persist_result=False)
def release(name: str, command: str, home: Path) -> list[Event]:
    """`command` is init, process or retrain. Returns the ledger's events during this run's turn."""
    from unlearnlab.store.registry import claim_registry

    place = Home(home)
    with (vault := place.vault(name)).lock():
        claim_registry(place, vault)
        first = len(vault.events())
        if interrupted := vault.state().prepared:
            publish_release(place, name)
        # An interrupted release of the same kind was this command's work, unless more requests have come since.
        state = vault.state()
        done = state.releases if command == "init" else interrupted and interrupted["command"] == command
        if not done or (command != "init" and state.having("pending")):
            prepared = prepare_release(place, name, command, return_state=True)
            prepared.result()
            if vault.state().prepared:
                publish_release(place, name, wait_for=[prepared])
        if (state := vault.state()).releases:  # a held or killed attempt may have left files
            vault.keep_only(state.objects(state.kept))
        return vault.events()[first:]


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
        vault.ready()
        tickets = intake.request(vault, _lines(ids), _day(received), form=flow_run.id).values()
    finally:  # a request that failed must be typed again
        reached = scrub(home, UUID(flow_run.id), kept)
        if reached == "nowhere":
            get_run_logger().warning("The ids could not be deleted from this run's parameters. Delete the run.")
    vault.append("scrubbed", run=flow_run.id, reached=reached)
    for place, (ticket, new) in enumerate(tickets, start=1):
        say = get_run_logger().warning if ticket.state == "not_found" else get_run_logger().info
        say(f"Id {place} is {ticket.request}{'' if new else ', made earlier'}: {ticket.state}, due {ticket.due}.")


request.parameters.required = ["service", "ids"]  # as the form shows them


@flow(name="erasure", flow_run_name="erasure process", persist_result=False)
def process(service: str = "") -> None:
    """Apply a service's method to its waiting requests. The run fails if a gate holds the release.

    Args:
        service: The service's name. Left empty, every service in the worker's home.
    """
    _for_each(service, "process")


@flow(name="erasure", flow_run_name="erasure retrain", persist_result=False)
def retrain(service: str = "") -> None:
    """Build a service's model without anyone who has asked, and purge their rows and the earlier models.

    Args:
        service: The service's name. Left empty, every service in the worker's home that has an open request.
    """
    _for_each(service, "retrain")


def _for_each(service: str, command: str) -> None:
    """One service's trouble does not keep the others' requests waiting."""
    os.environ.pop("UNLEARNLAB_ALLOW_CODE", None)  # a service's code was named by its operator, not in this run
    home = Home.at(None)
    troubles = []
    for vault in [home.service(service)] if service else home.vaults():
        try:
            troubles += _release_if_due(home, vault, command, named=bool(service))
        except Exception as error:  # the message of an unforeseen one could quote a row
            cause = error if isinstance(error, InputError | OSError) else f"{type(error).__name__} was raised"
            troubles.append(f"{service or vault.name}: {cause}")
    if troubles:
        raise RuntimeError("\n".join(troubles))


def _release_if_due(home: Home, vault: Vault, command: str, named: bool) -> list[str]:
    """Returns why the release was held, if it was."""
    state = vault.state()
    if state.created and not state.releases and not named:  # its `init` is still running
        return []
    name = vault.ready().created["name"]
    if not (state.prepared or state.taken_by(command) or (named and command == "retrain")):
        get_run_logger().info(f"{name}: no request is waiting.")
        return []
    events = release(name, command, home.path)
    for event in events:
        if event.kind == "released":
            get_run_logger().info(f"{name}: released version {event.body['version']}.")
    return [f"{name}: held, because {event.body['reason']}" for event in events if event.kind == "held"]


def _lines(boxes: object) -> list[str]:
    if not isinstance(boxes, list) or not all(type(each) in (str, int) for each in boxes):
        raise InputError('ids: give a list, as in ["12", "57"]')
    return [line for box in boxes for line in str(box).splitlines() if line.strip()]


def _day(given: date | str | None) -> date | None:
    try:
        return date.fromisoformat(str(given)) if given else None
    except ValueError:
        raise InputError("received: write the day as YYYY-MM-DD") from None
