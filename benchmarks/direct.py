"""Computing a plan in this process, as one worker would, for the benchmarks that leave Prefect out."""

from unlearnlab.study.recipe import STEPS
from unlearnlab.tasks.blocks import compute, write_blocks


def compute_all(store, plan):
    for step in STEPS:
        for block in write_blocks(store, [each for each in plan.recipes.values() if each.step == step], 1):
            compute(store.address, block)
