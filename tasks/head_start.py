"""Keeping the workers busy while Prefect's server starts, which takes longer than many studies do."""

import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager

from unlearnlab.tasks.blocks import dealt
from unlearnlab.tasks.run import Run


@contextmanager
def head_start(run: Run) -> Iterator[None]:
    """Hand missing jobs to the workers until the block ends. The flow's tasks then take over those that are running.

    An error only ends the head start. The task that meets it again reports it.
    """
    over = threading.Event()

    def feed() -> None:
        for jobs in run.plan.waves(run.missing):
            running: set[Future[object]] = set()
            blocks = list(dealt(jobs, run.workers.size))
            while blocks or running:
                if over.is_set():
                    return
                while blocks and len(running) < run.workers.size:
                    running.add(run.workers.begin(run.home.store, blocks.pop(0)))
                done, running = wait(running, 0.05, FIRST_COMPLETED)
                if any(each.exception() for each in done):
                    return

    feeder = threading.Thread(target=feed, name="head start", daemon=True)
    feeder.start()
    try:
        yield
    finally:
        over.set()
        feeder.join()
