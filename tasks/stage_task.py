"""What the tasks of all stages share: their options in Prefect, and the state in which they end."""

from collections.abc import Callable
from typing import Any, get_args, get_type_hints

from prefect import State, Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import TaskRun
from prefect.states import Completed, Failed

from unlearnlab.stages.keys import Key
from unlearnlab.stages.stage import Stage, failed_inputs
from unlearnlab.store.artifacts import UnreachableError
from unlearnlab.tasks.blocks import Block
from unlearnlab.tasks.workers import KilledError, workers

StageTask = Task[[Block[Any]], State[Any]]

TASKS: dict[type[Stage[Key]], StageTask] = {}


class JobFailedError(Exception):
    """A method or a model failed. That is one of the study's results, and the study goes on."""


def stage_task(function: Callable[[Block[Any]], State[Any]]) -> StageTask:
    """The task of the stages that the annotation of its `block` names.

    Prefect's own cache is off. It would report a hit for an artifact that is gone, so the store is the only cache.
    """
    (jobs,) = get_args(get_type_hints(function)["block"])
    stages = get_args(jobs) or (jobs,)
    made = task(
        task_run_name="{block.title}",
        tags=[stages[0].name, "gpu" if stages[0].child_flow else "cpu"],
        retries=2,
        retry_delay_seconds=[0.5, 3],
        retry_condition_fn=_may_pass,
        cache_policy=NO_CACHE,
        persist_result=False,
    )(function)
    TASKS.update(dict.fromkeys(stages, made))
    return made


def computed(block: Block[Stage[Key]]) -> State[Any]:
    """Have a worker make what the block lacks, and say what became of it."""
    store = block.store
    with workers() as pool:
        early = pool.take_over(block.jobs)
        if lacking := [job for job in block.jobs if job.key not in early and not store.has(job.key)]:
            pool.compute(store, lacking)
    failures = {job: reason for job in block.jobs if (reason := store.manifest(job.key).failure)}
    if own := [reason for job, reason in failures.items() if not failed_inputs(store, job)]:
        message = f"{len(own)} of {len(block.jobs)} failed: {own[0]}"
        return Failed(message=message, data=JobFailedError(message))
    if len(failures) == len(block.jobs):
        return Completed(name="Skipped", message="What it needs has failed.")
    count = len(early) + len(lacking)
    return Completed(message=f"Computed {count}.") if count else Completed(name="Cached")


def _may_pass(task: Task[..., Any], run: TaskRun, state: State[Any]) -> bool:
    """A worker may have been killed for its neighbours' memory, so its block gets one more try."""
    return isinstance(state.data, UnreachableError) or (isinstance(state.data, KilledError) and run.run_count < 2)
