"""Computing a plan in this process, as one worker would, for the benchmarks that leave Prefect out."""

from graphlib import TopologicalSorter

from unlearnlab.models.trainer import one_thread
from unlearnlab.stages.stage import compute
from unlearnlab.tasks.blocks import dealt


def waves(plan):
    """Lists of jobs, each of which needs only those before it."""
    order = TopologicalSorter({key: job.needs for key, job in plan.jobs.items()})
    order.prepare()
    while ready := order.get_ready():
        yield [plan.jobs[key] for key in ready]
        order.done(*ready)


def compute_all(store, plan):
    with one_thread():
        for jobs in waves(plan):
            for block in dealt(jobs, 1):
                compute(store, block)
