"""The child process that takes runs from a work pool: python -m ... POOL LIMIT QUEUE..."""

import asyncio
import os
import signal
import socket
import sys
from functools import cache

from prefect import get_client
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.workers.process import ProcessWorker

from unlearnlab._errors import InputError
from unlearnlab.deployments import child
from unlearnlab.deployments.embedded import check_server


async def work(pool: str, limit: int, queues: list[str]) -> None:
    await _join(pool, queues)
    name = f"{pool} on {socket.gethostname()} ({os.getpid()})"
    worker = ProcessWorker(pool, queues, name, prefetch_seconds=0, create_pool_if_not_found=False, limit=limit)
    answer_once = cache(child.answer)  # the worker prints as it starts, and again as it stops
    working = asyncio.create_task(worker.start(printer=lambda _: answer_once()))
    for number in (signal.SIGINT, signal.SIGTERM):  # which also undoes an inherited "ignore"
        asyncio.get_running_loop().add_signal_handler(number, working.cancel)
    await asyncio.wait([working])
    if not working.cancelled():
        working.result()


async def _join(pool: str, queues: list[str]) -> None:
    async with get_client() as client:
        try:
            kind = (await client.read_work_pool(pool)).type
        except ObjectNotFound:
            raise InputError(f"Prefect has no work pool {pool!r}; run `unlearnlab deploy` first") from None
        if kind != ProcessWorker.type:
            raise InputError(f"the pool {pool!r} is of type {kind}; start Prefect's own {kind} worker for it")
        for queue in set(queues) - {each.name for each in await client.read_work_queues(pool)}:
            try:
                await client.create_work_queue(queue, work_pool_name=pool)
            except ObjectAlreadyExists:
                continue


if __name__ == "__main__":
    child.on_release(lambda: os.killpg(0, signal.SIGTERM))  # its runs too, which then report that they crashed
    try:
        check_server()
        asyncio.run(work(sys.argv[1], int(sys.argv[2]), sys.argv[3:]))
    except InputError as error:
        child.answer(error)
