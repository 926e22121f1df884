"""The Prefect tasks, one per stage. A task's cache key is its block's key."""

import sys
from collections.abc import Sequence
from typing import Any

from prefect import Task, task
from prefect.futures import as_completed
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from unlearnlab._errors import InputError
from unlearnlab.store.artifacts import Store
from unlearnlab.study.recipe import STEPS
from unlearnlab.tasks.blocks import compute, on_cuda, read_block
from unlearnlab.tasks.workers import workers


def _make(store: str, block: str) -> list[str]:
    recipes = read_block(Store(store), block)
    if not all(Store(store).has(recipe.key) for recipe in recipes):
        with workers() as pool:
            pool.submit(on_cuda(recipes), compute, store, block).result()
    return [recipe.key for recipe in recipes]


def _block_key(context: object, arguments: dict[str, Any]) -> str:
    return str(arguments["block"]).replace("/", "-")


TASKS: dict[str, Task[[str, str], list[str]]] = {
    stage: task(name=stage, cache_key_fn=_block_key, persist_result=True, result_serializer="json")(_make)
    for stage, _ in STEPS.values()
}


def run_blocks(store: str, blocks: Sequence[str], checked: bool = False) -> None:
    """Run its stage's task on every block, and raise if one fails. `checked` blocks are known to lack nothing."""
    if not blocks:
        return
    if not Store(store).has(blocks[0]):
        raise InputError(f"this machine cannot see the study in {store}; share the store, as UNLEARNLAB_STORE says")
    futures = {}
    for block in blocks:
        recipes = read_block(Store(store), block)
        stage, lacking = recipes[0].stage, 0 if checked else sum(not Store(store).has(each.key) for each in recipes)
        # Prefect would report a hit for a result whose artifact is gone, so the store has the last word.
        futures[TASKS[stage].with_options(refresh_cache=lacking > 0).submit(store, block)] = lacking
    columns = ("{task.description:<8}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    console = Console(file=sys.stderr)
    with Progress(*columns, console=console, redirect_stdout=False, disable=not any(futures.values())) as progress:
        bar = progress.add_task(stage, total=sum(futures.values()))
        try:
            for future in as_completed(list(futures)):
                future.result()
                progress.advance(bar, futures[future])
        except BaseException:  # Ctrl-C too. Prefect would otherwise wait for every block to finish.
            with workers() as pool:
                pool.stop()
            raise
