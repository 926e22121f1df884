"""The flow of a study."""

from typing import Any

from prefect import Flow, flow, task
from prefect.cache_policies import NO_CACHE

from unlearnlab.flows.models import train, unlearn
from unlearnlab.store import record
from unlearnlab.store.home import Home
from unlearnlab.study.plan import Plan
from unlearnlab.tasks import workers
from unlearnlab.tasks.blocks import write_blocks
from unlearnlab.tasks.cached import run_blocks
from unlearnlab.tasks.pool import Pool
from unlearnlab.tasks.publish import publish
from unlearnlab.tasks.results import record_of


def run_here(plan: Plan, missing: set[str], home: Home, pool: Pool | None) -> str:
    """As a flow run of this process, for a plan that is made already."""

    @flow(name="study", flow_run_name="{name}", validate_parameters=False)
    def study(name: str, document: dict[str, Any]) -> str:
        return stages(plan, missing, home, pool)

    return study(plan.name, plan.document)


def stages(plan: Plan, missing: set[str], home: Home, pool: Pool | None) -> str:
    """Make the `missing` artifacts, and return the key of the study's record. Without a `pool`, children run here."""
    store = home.store

    def make(*steps: str, child: Flow[[str, list[str]], None] | None = None) -> None:
        """Missing artifacts are dealt apart from the others, so that they fill their stacks."""
        recipes = [recipe for recipe in plan.recipes.values() if recipe.step in steps]
        stored, lacking = ([each for each in recipes if (each.key in missing) is lacks] for lacks in (False, True))
        run_blocks(store.address, write_blocks(store, stored, workers.count()), checked=True)
        slots = pool.slots() if pool and child and lacking else 1
        if not (blocks := write_blocks(store, lacking, workers.count() * slots, slots)):
            return
        if pool and child:
            pool.run(child.name, store.address, blocks, slots)
        else:
            (child or run_blocks)(store.address, blocks)

    with workers.workers():
        for step in ("fit", "sample", "load", "split"):
            make(step)
        make("train", "shadow", child=train)
        make("tune", "vulnerability", child=unlearn)
        make("train_sisa", "remove", child=train)  # tuning chooses the one's shards, and the attack the other's points
        make("redact", "unlearn", child=unlearn)
        make("membership", "distance", "two_model", "utility", "loss_mia", "shadow_mia")
        key = record.save(store, record_of(store, plan, missing))
        task(cache_policy=NO_CACHE)(publish)(home, key)
    return key
