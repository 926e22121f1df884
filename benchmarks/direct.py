"""Computing a plan in this process, as one worker would, for the benchmarks that leave Prefect out."""

from unlearnlab.models.trainer import one_thread
from unlearnlab.stages.stage import compute
from unlearnlab.study import document
from unlearnlab.study.planner import make_plan
from unlearnlab.study.results import record_of
from unlearnlab.tasks.blocks import dealt


def compute_all(store, plan):
    with one_thread():
        for jobs in plan.waves(plan.jobs):
            for block in dealt(jobs, 1):
                compute(store, block)


def recorded(store, study, overrides=None):
    """The record of a study, which is a file, a preset's name or a dict."""
    plan = make_plan(*document.read(study, overrides))
    compute_all(store, plan)
    return record_of(store, plan, ())
