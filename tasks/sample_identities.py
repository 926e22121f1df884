from typing import Any

from prefect import State

from unlearnlab.stages.data import SampleIdentities
from unlearnlab.tasks.blocks import Block
from unlearnlab.tasks.stage_task import computed, stage_task


@stage_task
def sample_identities(block: Block[SampleIdentities]) -> State[Any]:
    """Draw synthetic people, and their rows."""
    return computed(block)
