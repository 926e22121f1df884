from typing import Any

from prefect import State

from unlearnlab.stages.redact import TrainRemove
from unlearnlab.stages.unlearn import TrainSisa
from unlearnlab.tasks.blocks import Block
from unlearnlab.tasks.stage_task import computed, stage_task


@stage_task
def train_references(block: Block[TrainSisa | TrainRemove]) -> State[Any]:
    """Train SISA's shards, whose number tuning may have chosen, and Remove, which leaves out the ranked points."""
    return computed(block)
