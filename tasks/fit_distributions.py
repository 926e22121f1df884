from typing import Any

from prefect import State

from unlearnlab.stages.data import FitDistributions
from unlearnlab.tasks.blocks import Block
from unlearnlab.tasks.stage_task import computed, stage_task


@stage_task
def fit_distributions(block: Block[FitDistributions]) -> State[Any]:
    """Fit the classes' Gaussians to the difficulty that the study asks for."""
    return computed(block)
