"""The steps of a release, in their order. The ledger says what is done, so each may be repeated after a crash.

Each imports what it needs when it runs, so that a scheduled run with nothing to do loads neither torch nor MLflow.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass

from unlearnlab.erasure import hook
from unlearnlab.erasure.ledger import Event
from unlearnlab.erasure.state import State, Ticket
from unlearnlab.store.home import Home


@dataclass(frozen=True)
class Turn:
    """What happened to a service while one command held its lock."""

    events: list[Event]
    state: State  # afterwards

    @property
    def moved(self) -> list[Ticket]:
        """The requests that it released or held, the earliest deadline first."""
        names = [name for event in self.events if event.kind == "held" for name in event.body["requests"]]
        for release in self.state.releases[::-1][: sum(event.kind == "released" for event in self.events)]:
            names += release["outcomes"]
        return sorted(map(self.state.tickets.__getitem__, dict.fromkeys(names)), key=lambda each: each.due)


def prepare(home: Home, name: str, command: str) -> None:
    """Build the next model and gate it."""
    from unlearnlab.erasure import lifecycle

    print(lifecycle.prepare(home.vault(name), command), end="", file=sys.stderr)  # so it stays out of Prefect's logs


def publish(home: Home, name: str) -> None:
    """Serve the prepared release, purge what it replaces, and only then record it."""
    from unlearnlab.store.registry import registry_of

    vault = home.vault(name)
    state = vault.state()
    state.check_active()
    release = state.prepared
    assert release
    folder = vault.checked_folder(release["model"])
    metrics = {f"{release.get('measure', 'accuracy')}_test": release["accuracy"]}
    with registry_of(home, name, state.created["id"]) as registry:
        version, served = registry.publish(len(state.releases) + 1, folder, vault.scratch, metrics)
        if release["exact"]:
            registry.purge(keep=version)
    vault.keep_only(state.objects([release] if release["exact"] else [release, *state.kept]))
    purged = [each["version"] for each in state.kept] if release["exact"] else []
    vault.append("released", version=version, served=served, purged_versions=purged)


def take_turn(
    home: Home,
    name: str,
    command: str,
    prepare: Callable[[Home, str, str], object] = prepare,
    publish: Callable[[Home, str], object] = publish,
) -> Turn:
    """`command` is init, process, retrain or restore. A flow gives its tasks for the two steps."""
    from unlearnlab.store.registry import claim_registry

    with (vault := home.vault(name)).releasing(command):
        state = vault.state()
        state.check_active()
        state.check_model()
        claim_registry(home, vault, state)
        events: list[Event] = []
        if interrupted := state.prepared:
            publish(home, name)
            events += vault.catch_up(state)
        # An interrupted release of the same kind was this command's work, unless more requests have come since.
        done = state.releases if command == "init" else interrupted and interrupted["command"] == command
        if not done or (command != "init" and state.having("pending")):
            prepare(home, name, command)
            events += vault.catch_up(state)
            if state.prepared:
                publish(home, name)
        events += vault.catch_up(state)
        if state.releases:  # a held or killed attempt may have left files
            vault.keep_only(state.objects(state.kept))
        return Turn(events, state)


def release(home: Home, name: str, command: str) -> list[Event]:
    """A whole release with no Prefect, and then the operator's hook."""
    turn = take_turn(home, name, command)
    hook.run_if_due(home.vault(name), turn.state)
    return turn.events
