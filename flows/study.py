"""The flow of a study."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from unlearnlab.flows.models import train, unlearn
from unlearnlab.store import record
from unlearnlab.store.home import Home
from unlearnlab.study.planner import make_plan
from unlearnlab.tasks import workers
from unlearnlab.tasks.blocks import write_blocks
from unlearnlab.tasks.cached import run_stage
from unlearnlab.tasks.publish import publish
from unlearnlab.tasks.results import record_of


@flow(name="study", flow_run_name="{name}")
def study(name: str, document: dict[str, Any], folder: Path, home: Path) -> str:
    """Make what the study lacks, and return the key of its record."""
    store, plan = Home(home).store, make_plan(document, folder)
    missing = {key for key in plan.recipes if not store.has(key)}

    def blocks(*steps: str) -> list[str]:
        """Missing artifacts are dealt apart from the others, so that they fill their stacks."""
        recipes = [recipe for recipe in plan.recipes.values() if recipe.step in steps]
        halves = ([each for each in recipes if (each.key in missing) is lacking] for lacking in (True, False))
        return [block for half in halves for block in write_blocks(store, half, workers.count())]

    def child(run: Callable[[str, list[str]], None], *steps: str) -> None:
        if keys := blocks(*steps):
            run(store.address, keys)

    with workers.workers():
        for stage in ("fit", "sample", "load", "split"):
            run_stage(stage, store.address, blocks(stage))
        child(train, "train", "shadow")
        run_stage("tune", store.address, blocks("tune"))
        run_stage("attack", store.address, blocks("vulnerability"))
        child(train, "train_sisa", "remove")  # tuning chooses the one's shards, and the attack the other's points
        child(unlearn, "redact", "unlearn")
        attacks = blocks("membership", "distance", "two_model", "utility", "loss_mia", "shadow_mia")
        run_stage("attack", store.address, attacks)
    key = record.save(store, record_of(store, plan, missing))
    task(cache_policy=NO_CACHE)(publish)(Home(home), key)
    return key
