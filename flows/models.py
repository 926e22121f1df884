"""The child flows that may need a GPU. They take a store's address and keys, so any machine can run them."""

from prefect import flow

from unlearnlab.flows.study import stored_blocks
from unlearnlab.tasks.launched import launched
from unlearnlab.tasks.refusals import log_refusals_plainly

log_refusals_plainly()


@flow(name="train")
def train(store: str, blocks: list[str]) -> None:
    """Train some of a study's models. The study starts this itself."""
    launched()
    stored_blocks(store, blocks)


@flow(name="unlearn")
def unlearn(store: str, blocks: list[str]) -> None:
    """Tune methods, apply them or observe the results, on some of a study's models. The study starts this itself."""
    launched()
    stored_blocks(store, blocks)
