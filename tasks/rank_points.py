from typing import Any

from prefect import State

from unlearnlab.stages.redact import RankPoints
from unlearnlab.tasks.blocks import Block
from unlearnlab.tasks.stage_task import computed, stage_task


@stage_task
def rank_points(block: Block[RankPoints]) -> State[Any]:
    """Rank Full's training points by how sure the shadow attack is of them."""
    return computed(block)
