"""The flows of an erasure service. They run on the host that holds its ledger."""

import os
from datetime import UTC, date, datetime
from pathlib import Path
from uuid import UUID

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

from unlearnlab._errors import InputError
from unlearnlab.erasure import intake
from unlearnlab.store.home import Home
from unlearnlab.tasks import erasure
from unlearnlab.tasks.scrubbing import scrub

_decide = task(name="decide", cache_policy=NO_CACHE, persist_result=False)(erasure.decide)
_finish = task(name="release", cache_policy=NO_CACHE, persist_result=False)(erasure.finish)


@flow(name="erasure", flow_run_name="{name}: {command}", persist_result=False)
def release(name: str, command: str, home: Path) -> list[int]:
    """`command` is init, process or retrain. Returns the numbers of the ledger's events during this run's turn."""
    place = Home(home)
    with (vault := place.vault(name)).lock():
        interrupted, first = vault.state().prepared, vault.length() + 1
        _finish(place, name)
        # An interrupted release of the same kind was this command's work, unless more requests have come since.
        state = vault.state()
        done = state.releases if command == "init" else interrupted and interrupted["command"] == command
        if not done or (command != "init" and state.having("pending")):
            _decide(place, name, command)
            _finish(place, name)
        return list(range(first, vault.length() + 1))


@flow(name="erasure", persist_result=False, validate_parameters=False)  # a failed check would quote the ids
def request(service: str, ids: list[str], received: date | None = None) -> None:
    """Queue people for erasure.

    The ids are deleted from this run as it starts its work. With the database of `unlearnlab serve`, they are also
    wiped from its files. **On any other server they may stay in the database's files, logs and backups**, and the
    receipt says so; `unlearnlab erasure request` never shows Prefect an id. Do not save ids as this deployment's
    defaults, and delete a run that never started.

    Args:
        service: The service's name.
        ids: Deleted from this run once it has read them. Unless the server is that of `unlearnlab serve`, they may
            stay in its database's files and backups.
        received: The day on which the deadline began; by default today.
    """
    home, tickets = Home.at(None), []
    try:
        vault = home.service(str(service))
        if not isinstance(ids, list) or not all(type(each) in (str, int) for each in ids):
            raise InputError('ids: give a list, as in ["12", "57"]')
        tickets = list(intake.request(vault, map(str, ids), _day(received), form=flow_run.id).values())
    finally:  # a request that failed must be typed again
        reached = scrub(home, UUID(flow_run.id), {"service": service, "ids": []})
    with vault.ledger() as ledger:
        ledger.append("scrubbed", run=flow_run.id, reached=reached)
    for place, (ticket, new) in enumerate(tickets, start=1):
        say = get_run_logger().warning if ticket.state == "not_found" else get_run_logger().info
        say(f"Id {place} is {ticket.request}{'' if new else ', made earlier'}: {ticket.state}, due {ticket.due}.")


@flow(name="erasure", persist_result=False)
def process(service: str = "") -> None:
    """Apply a service's method to its waiting requests. The run fails if a gate holds the release.

    Args:
        service: The service's name. Left empty, every service in the worker's home.
    """
    _for_each(service, "process")


@flow(name="erasure", persist_result=False)
def retrain(service: str = "") -> None:
    """Build a service's model without anyone who has asked, and purge their rows and the earlier models.

    Args:
        service: The service's name. Left empty, every service in the worker's home that has an open request.
    """
    _for_each(service, "retrain")


def _for_each(service: str, command: str) -> None:
    """One service's trouble does not keep the others' requests waiting."""
    os.environ.pop("UNLEARNLAB_ALLOW_CODE", None)  # a service's code was named by its operator, not in this run
    home, log, troubles = Home.at(None), get_run_logger(), []
    for name in [service] if service else home.services():
        try:
            state = home.service(name).state()
            if not (state.prepared or state.taken_by(command) or (service and command == "retrain")):
                log.info(f"{name}: no request is waiting.")
                continue
            erasure.check_registry(home, name)
            numbers = release(name, command, home.path)
            with home.vault(name).ledger() as ledger:
                events = [ledger.events[number - 1] for number in numbers]
        except (InputError, OSError) as error:
            troubles.append(f"{name}: {error}")
            continue
        troubles += [f"{name}: held, because {event.body['reason']}" for event in events if event.kind == "held"]
        for event in events:
            if event.kind == "released":
                log.info(f"{name}: released version {event.body['version']}.")
    if troubles:
        raise RuntimeError("\n".join(troubles))


def _day(given: date | str | None) -> date:
    try:
        return date.fromisoformat(str(given)) if given else datetime.now(UTC).date()
    except ValueError:
        raise InputError("received: write the day as YYYY-MM-DD") from None
