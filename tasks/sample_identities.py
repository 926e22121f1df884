from typing import Any

from prefect import State

from unlearnlab.stages.data import SampleIdentities
from unlearnlab.stages.twin import DrawTwin
from unlearnlab.tasks.blocks import Block
from unlearnlab.tasks.stage_task import computed, stage_task


@stage_task
def sample_identities(block: Block[SampleIdentities | DrawTwin]) -> State[Any]:
    """Draw synthetic people, and their rows."""
    return computed(block)
