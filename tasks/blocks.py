"""A block is a stored list of recipes: the unit that a task takes, by its key, and a worker computes."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from unlearnlab.store.artifacts import Manifest, Store
from unlearnlab.store.keys import digest
from unlearnlab.study.machine import Machine
from unlearnlab.study.recipe import Recipe
from unlearnlab.tasks.made import Made

# Recipes to a block. A task costs 50 ms, so quick steps come in many; a stack gains little past 64 models.
_SIZES = {"fit": 32, "sample": 32, "split": 32, "train": 64, "train_sisa": 32, "unlearn": 64, "loss_mia": 256}
_SIZES |= {"shadow": 64, "shadow_mia": 256}
_CUDA_SIZE = 1024


def write_blocks(store: Store, recipes: Iterable[Recipe], workers: int, gpus: int = 1) -> list[str]:
    """Deal `recipes` into even blocks, so that a step's last blocks keep every worker busy."""
    groups: dict[tuple[str, str], list[Recipe]] = defaultdict(list)
    for recipe in recipes:
        groups[recipe.step, recipe.stack].append(recipe)
    keys = []
    for (step, _), group in groups.items():
        if step in _SIZES and on_cuda(group):
            count = min(len(group), max(math.ceil(len(group) / _CUDA_SIZE), math.ceil(gpus / len(groups))))
        else:
            # Only perceptrons gain from large stacks. Other models are spread over all the workers.
            looped = group[0].given.get("model", {}).get("kind", "mlp") != "mlp"
            share = workers if looped else math.ceil(workers / len(groups))
            count = min(len(group), math.ceil(len(group) / _SIZES.get(step, 1) / share) * share)
        for i in range(count):
            chosen = group[i * len(group) // count : (i + 1) * len(group) // count]
            content = json.dumps([asdict(recipe) for recipe in chosen], sort_keys=True).encode()
            keys.append(key := f"block/{digest(content)}")
            if not store.has(key):
                store.put(key, Manifest(), {"recipes.json": content})
    return keys


def read_block(store: Store, block: str) -> list[Recipe]:
    return [Recipe(**each) for each in json.loads(store.read(block, "recipes.json"))]


def on_cuda(recipes: Sequence[Recipe]) -> bool:
    return bool(recipes[0].settings.get("device") == "cuda")


def compute(address: str, block: str) -> None:
    """Make whatever the block lacks. What depends on a failure has failed too, for the same reason."""
    from unlearnlab.models.trainer import one_thread

    store, machine, ready = Store(address), Machine.here(), []
    for recipe in read_block(store, block):
        if store.has(recipe.key):
            continue
        machine.check(recipe.settings)
        failed = [manifest for manifest in map(store.manifest, recipe.needs) if manifest.failure]
        if failed:
            _put(store, recipe, Made(failure=failed[0].failure, retry=any(each.retry for each in failed)), 0)
        else:
            ready.append(recipe)
    with one_thread():
        start = time.perf_counter()
        for recipe, made in zip(ready, _made(store, ready) if ready else (), strict=True):
            _put(store, recipe, made, time.perf_counter() - start)
            start = time.perf_counter()


def _put(store: Store, recipe: Recipe, made: Made, seconds: float) -> None:
    seconds = seconds if made.seconds is None else float(made.seconds)
    store.put(recipe.key, Manifest(made.facts, {}, recipe.content, seconds, made.failure, made.retry), made.files)


def _made(store: Store, recipes: Sequence[Recipe]) -> Iterable[Made]:
    """The steps are imported here, so that only the processes that compute pay for them."""
    from unlearnlab.tasks import attacks, data, models, redactions, shadows, tuning

    stacked = {step.__name__: step for step in (models.train, models.train_sisa, models.unlearn, shadows.shadow)}
    single = (data.fit, data.sample, data.load, data.split, tuning.tune, redactions.remove, redactions.redact)
    attacking = (attacks.loss_mia, attacks.membership, attacks.utility, attacks.two_model, attacks.distance)
    if recipes[0].step in stacked:
        return stacked[recipes[0].step](store, recipes)
    step = next(
        each
        for each in (*single, *attacking, shadows.vulnerability, shadows.shadow_mia)
        if each.__name__ == recipes[0].step
    )
    return (step(store, recipe) for recipe in recipes)
