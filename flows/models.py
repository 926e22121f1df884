"""The child flows that may need a GPU. They take a store's address and keys, so any machine can run them."""

from prefect import flow

from unlearnlab.tasks.cached import run_stage
from unlearnlab.tasks.workers import workers


@flow(name="train")
def train(store: str, blocks: list[str]) -> None:
    with workers():
        run_stage("train", store, blocks)


@flow(name="unlearn")
def unlearn(store: str, blocks: list[str]) -> None:
    with workers():
        run_stage("unlearn", store, blocks)
