"""The flows of an erasure service. They run on the host that holds its ledger."""

from pathlib import Path

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from unlearnlab.store.home import Home
from unlearnlab.tasks import erasure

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
