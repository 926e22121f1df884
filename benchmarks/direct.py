"""Computing a plan in this process, as one worker would, for the benchmarks that leave Prefect out."""

from unlearnlab.models.trainer import one_thread
from unlearnlab.stages.stage import compute
from unlearnlab.tasks.blocks import dealt


def compute_all(store, plan):
    with one_thread():
        for jobs in plan.waves(plan.jobs):
            for block in dealt(jobs, 1):
                compute(store, block)
