"""The child flows that may need a GPU. They take a store's address and keys, so any machine can run them."""

from prefect import flow

from unlearnlab.tasks.cached import run_blocks
from unlearnlab.tasks.launched import launched
from unlearnlab.tasks.workers import workers


@flow(name="train")
def train(store: str, blocks: list[str]) -> None:
    """Train some of a study's models. The study starts this itself."""
    launched()
    with workers():
        run_blocks(store, blocks)


@flow(name="unlearn")
def unlearn(store: str, blocks: list[str]) -> None:
    """Tune or apply methods on some of a study's models. The study starts this itself."""
    launched()
    with workers():
        run_blocks(store, blocks)
