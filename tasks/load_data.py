from typing import Any

from prefect import State

from unlearnlab.stages.data import LoadData
from unlearnlab.tasks.blocks import Block
from unlearnlab.tasks.stage_task import computed, stage_task


@stage_task
def load_data(block: Block[LoadData]) -> State[Any]:
    """Read the study's table or images."""
    return computed(block)
