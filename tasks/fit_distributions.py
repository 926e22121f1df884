from typing import Any

from prefect import State

from unlearnlab.stages.data import FitDistributions
from unlearnlab.stages.twin import FitTwin
from unlearnlab.tasks.blocks import Block
from unlearnlab.tasks.stage_task import computed, stage_task


@stage_task
def fit_distributions(block: Block[FitDistributions | FitTwin]) -> State[Any]:
    """Fit the classes' Gaussians to the difficulty that the study asks for, or a twin to its table."""
    return computed(block)
