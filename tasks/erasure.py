"""The steps of a release. They take a home and a service's name, so Prefect never sees an id or a row.

The ledger says what is done, so nothing here is cached, and every step may be repeated after a crash. Each imports
what it needs when it runs, so that a scheduled run with nothing to do loads neither torch nor MLflow.
"""

import sys

from prefect import task
from prefect.cache_policies import NO_CACHE

from unlearnlab.store.home import Home


@task(task_run_name="{name}: build and gate a model", tags=["erasure"], cache_policy=NO_CACHE, persist_result=False)
def prepare_release(home: Home, name: str, command: str) -> None:
    from unlearnlab.erasure.lifecycle import prepare

    print(prepare(home.vault(name), command), end="", file=sys.stderr)  # a traceback stays out of Prefect's logs


@task(task_run_name="{name}: serve and purge", tags=["erasure"], cache_policy=NO_CACHE, persist_result=False)
def publish_release(home: Home, name: str) -> None:
    """Serve the prepared release, purge what it replaces, and only then record it."""
    from unlearnlab.store.registry import registry_of

    vault = home.vault(name)
    state = vault.state()
    release = state.prepared
    assert release
    folder = vault.checked_folder(release["model"])
    with registry_of(home, name, state.created["id"]) as registry:
        version, served = registry.publish(len(state.releases) + 1, folder, vault.scratch, release["accuracy"])
        if release["exact"]:
            registry.purge(keep=version)
    vault.keep_only(state.objects([release] if release["exact"] else [release, *state.kept]))
    purged = [each["version"] for each in state.kept] if release["exact"] else []
    vault.append("released", version=version, served=served, purged_versions=purged)
