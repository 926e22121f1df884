"""The steps of a release. They take a home and a service's name, so Prefect never sees an id or a row.

The ledger says what is done, so nothing here is cached.
"""

from prefect import task
from prefect.cache_policies import NO_CACHE

from unlearnlab.erasure import hook
from unlearnlab.store import releasing
from unlearnlab.store.home import Home


@task(task_run_name="{name}: build and gate a model", tags=["erasure"], cache_policy=NO_CACHE, persist_result=False)
def prepare_release(home: Home, name: str, command: str) -> None:
    releasing.prepare(home, name, command)


@task(task_run_name="{name}: serve and purge", tags=["erasure"], cache_policy=NO_CACHE, persist_result=False)
def publish_release(home: Home, name: str) -> None:
    releasing.publish(home, name)


@task(task_run_name="{name}: after_release", tags=["erasure"], cache_policy=NO_CACHE, persist_result=False)
def after_release(home: Home, name: str) -> None:
    hook.run_if_due(home.vault(name))
