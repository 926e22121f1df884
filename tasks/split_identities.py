from typing import Any

from prefect import State

from unlearnlab.stages.data import SplitIdentities
from unlearnlab.tasks.blocks import Block
from unlearnlab.tasks.stage_task import computed, stage_task


@stage_task
def split_identities(block: Block[SplitIdentities]) -> State[Any]:
    """Put each person in retain, forget, validation or test."""
    return computed(block)
