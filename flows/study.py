"""The flow of a study."""

import json
from typing import Any

from prefect import flow

from unlearnlab.stages.keys import Key
from unlearnlab.stages.stage import Stage
from unlearnlab.store import record
from unlearnlab.store.artifacts import DamagedError, Store
from unlearnlab.tasks.attack import attack
from unlearnlab.tasks.blocks import Block, dealt, title_of
from unlearnlab.tasks.check_code import check_code
from unlearnlab.tasks.examine_classes import examine_classes
from unlearnlab.tasks.fit_distributions import fit_distributions
from unlearnlab.tasks.graph import Graph
from unlearnlab.tasks.load_data import load_data
from unlearnlab.tasks.observe import observe
from unlearnlab.tasks.pool import Pool, on_gpu_pool
from unlearnlab.tasks.publish import publish
from unlearnlab.tasks.rank_people import rank_people
from unlearnlab.tasks.rank_points import rank_points
from unlearnlab.tasks.run import Run
from unlearnlab.tasks.sample_identities import sample_identities
from unlearnlab.tasks.score_models import score_models
from unlearnlab.tasks.split_identities import split_identities
from unlearnlab.tasks.stage_task import TASKS, StageTask
from unlearnlab.tasks.train_models import train_models
from unlearnlab.tasks.train_references import train_references
from unlearnlab.tasks.tune_methods import tune_methods
from unlearnlab.tasks.unlearn_models import unlearn_models
from unlearnlab.tasks.workers import workers

_SHOWN_BYTES = 100_000  # of a study among its run's parameters, which Prefect limits to 512 KB


def study(run: Run, pool: Pool | None) -> str:
    """Make what the run is missing, publish its record, and return the record's key."""
    results, graph = recorded(run, pool)
    key = record.save(run.home.store, results)
    publish(run.home, key, run.plan.name, wait_for=graph.last())
    return key


def recorded(run: Run, pool: Pool | None) -> tuple[record.Record, Graph]:
    """A file that turns out damaged when it is read is a cache miss, so the stages then run once more."""
    try:
        graph = _stages(run, pool)
        return run.results(), graph
    except (DamagedError, ChildProcessError):
        if not run.found_damage():
            raise
    graph = _stages(run, pool)
    return run.results(), graph


def _stages(run: Run, pool: Pool | None) -> Graph:
    """Pilot models, whose ranking chooses whom to forget, pass through all the stages before the rest do."""
    graph = Graph()
    if pilots := run.plan.before_splits:
        _in_order([job for job in run.plan.jobs.values() if job.key in pilots], run, graph, pool)
    _in_order([job for job in run.plan.jobs.values() if job.key not in pilots], run, graph, pool)
    return graph


def _in_order(jobs: list[Stage[Key]], run: Run, graph: Graph, pool: Pool | None) -> None:
    def submit(*tasks: StageTask) -> None:
        _submit([job for job in jobs if TASKS[type(job)] in tasks], run, graph, pool)

    submit(fit_distributions)
    submit(sample_identities, load_data)
    submit(split_identities)
    submit(check_code)
    run.plan.require_working_code(run.home.store)
    submit(train_models)
    submit(tune_methods, rank_points)
    submit(train_references)
    submit(unlearn_models)
    submit(score_models)
    submit(observe)
    submit(attack, examine_classes, rank_people)


def _submit(jobs: list[Stage[Key]], run: Run, graph: Graph, pool: Pool | None) -> None:
    """Missing artifacts are dealt apart from the cached ones, so that they fill their stacks."""

    def blocks(missing: bool, workers: int, gpus: int = 1) -> list[Block[Stage[Key]]]:
        chosen = (job for job in jobs if (job.key in run.missing) == missing)
        return [Block(run.home.store, title_of(each, run.plan.places), each) for each in dealt(chosen, workers, gpus)]

    graph.submit(blocks(False, 1), ())
    if pool and any(job.child_flow and job.key in run.missing for job in jobs):
        slots = pool.slots()
        remote = blocks(True, run.workers.size * slots, slots)
        title = f"{remote[0].jobs[0].name} on the gpu pool"
        state = on_gpu_pool(title, pool, remote, slots, wait_for=graph.upstream(remote), return_state=True)
        graph.ended(remote, state)
    else:
        graph.submit(blocks(True, run.workers.size), run.missing)


def study_here(run: Run, pool: Pool | None) -> str:
    """As a flow run of this process."""

    @flow(name="study", flow_run_name="{name}", validate_parameters=False)
    def here(name: str, document: dict[str, Any] | None) -> str:
        return study(run, pool)

    return here(run.plan.name, run.plan.document if len(json.dumps(run.plan.document)) < _SHOWN_BYTES else None)


def stored_blocks(store: str, keys: list[str]) -> None:
    """A child flow's share of a stage."""
    blocks = [Block.load(Store(store), key) for key in keys]
    with workers():
        Graph().submit(blocks, {job.key for block in blocks for job in block.jobs})
