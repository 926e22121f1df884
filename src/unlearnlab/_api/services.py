"""The erasure commands that read a service file or start a flow."""

import warnings

from unlearnlab._errors import InputError
from unlearnlab.deployments.embedded import connected, standing
from unlearnlab.erasure import loading
from unlearnlab.erasure.adopting import starting_model
from unlearnlab.erasure.ledger import Event
from unlearnlab.erasure.people import first_rows
from unlearnlab.erasure.settings import Service
from unlearnlab.erasure.state import State
from unlearnlab.erasure.vault import Vault
from unlearnlab.store.home import Home
from unlearnlab.study import document
from unlearnlab.study.checks import check_code
from unlearnlab.study.errors import validated


def service_of(source: document.Source) -> Service:
    service = validated(Service, *document.read(source))
    check_code(service.model, {"method": service.method})
    return service


def initialise(source: document.Source, home: Home) -> str:
    service = service_of(source)
    vault = home.vault(service.name)
    if vault.exists and (state := vault.state()).releases:
        raise vault.taken(state)
    rows, notes = first_rows(service)
    start = starting_model(service, rows)
    for note in notes:
        warnings.warn(note, stacklevel=1)
    from unlearnlab.store.registry import registry_of

    with vault.lock():
        if not (vault.exists and ((state := vault.state()).prepared or state.releases)):
            with registry_of(home, service.name, "") as registry:
                registry.check_name()
            loading.create(vault, service, rows, start, home.registry)
    for event in release(home, service.name, "init"):
        if event.kind == "held":
            vault.destroy()
            raise InputError(f"no first model was released: {event.body['reason']}")
    return service.name


def update(source: document.Source, vault: Vault, state: State) -> None:
    service = service_of(source)
    values, folder = document.read(source)
    fixed = {key: state.created[key] for key in ("name", "seed", "split", "model")}
    created = validated(Service, values | fixed, folder)  # which fills in any setting that is newer than the service
    for key in fixed:
        if getattr(service, key) != getattr(created, key):
            raise InputError(
                f"{key}: it is fixed when a service is made; put it back, or make a service with another name"
            )
    vault.append("updated", policy=service.policy)


def release(home: Home, name: str, command: str) -> list[Event]:
    """Run the flow, and return the events of the ledger that were written meanwhile."""
    announce = standing(home) is not None  # an embedded server notifies no one, and the event would be used up
    with connected(home):
        from unlearnlab.flows.erasure import release as flow

        return flow(name, command, home.path, announce=announce)
