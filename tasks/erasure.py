"""The steps of a release. They take a home and a service's name, so Prefect never sees an id or a row.

The ledger says what is done, so nothing here is cached, and every step may be repeated after a crash.
"""

import sys

from unlearnlab._errors import InputError
from unlearnlab.store.home import Home


def check_registry(home: Home, name: str) -> None:
    """A purge of another registry would find nothing to delete, while the old models went on serving."""
    if (made := home.vault(name).state().created["registry"]) != home.registry:
        raise InputError(
            f"the models of {name} are in MLflow at {made}, and this command would use {home.registry}; "
            "set MLFLOW_TRACKING_URI and the home as they were at `init`"
        )


def decide(home: Home, name: str, command: str) -> None:
    from unlearnlab.erasure.lifecycle import prepare  # a run with nothing to do need not import torch

    print(prepare(home.vault(name), command), end="", file=sys.stderr)  # a traceback stays out of Prefect's logs


def finish(home: Home, name: str) -> None:
    """Serve the prepared release, if there is one, purge what it replaces, and record that."""
    from unlearnlab.store.registry import Registry, reachable

    vault = home.vault(name)
    state = vault.state()
    if release := state.prepared:
        number, purged = len(state.releases) + 1, [each["version"] for each in state.kept] * release["exact"]
        with reachable():
            registry = Registry(home, name, state.created["id"])
            vault.get(release["model"])  # which checks it
            version, served = registry.publish(
                number, vault.folder(release["model"]), vault.scratch, release["accuracy"]
            )
            if release["exact"]:
                registry.purge(keep=version)
        vault.keep_only(state.objects([release, *([] if release["exact"] else state.kept)]))
        with vault.ledger() as ledger:
            ledger.append("released", version=version, served=served, purged_versions=purged)
    elif state.releases:
        vault.keep_only(state.objects(state.kept))
