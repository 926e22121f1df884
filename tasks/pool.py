"""Child runs on the gpu pool. Prefect leaves it to a parent to notice that one has failed."""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from uuid import UUID

from prefect import get_client, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import FlowRun, WorkerStatus, WorkQueueStatus
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Cancelled, Cancelling

from unlearnlab._errors import InputError
from unlearnlab.stages.machine import Machine
from unlearnlab.tasks.graph import Blocks, progress

_POOL = "gpu"
_ATTEMPTS = 3
_BLOCKS = 16  # to a child at most: one costs seconds to start, and a long one keeps other studies waiting


@dataclass(frozen=True)
class Pool:
    """Workers wait on a queue named after their kind of machine, so a study can be planned for where it will train."""

    machine: Machine
    queue: str

    @classmethod
    def found(cls) -> "Pool":
        """Of the queues that have a worker: one with a GPU, then the one polled last, then one with the kernel.

        The last settles a tie, since a worker polls all of its queues at the same moment.
        """
        with get_client(sync_client=True) as client:
            try:
                queues = client.request(
                    "POST", "/work_pools/{work_pool_name}/queues/filter", path_params={"work_pool_name": _POOL}
                ).json()
                client.read_deployment_by_name("train/blocks")
            except ObjectNotFound:
                raise InputError("Prefect has no deployments of unlearnlab; run `unlearnlab deploy` first") from None
        live = [
            (machine.cuda, queue["last_polled"], machine.kernel or 0, machine.name)
            for queue in queues
            if queue["status"] == WorkQueueStatus.READY and (machine := Machine.named(queue["name"]))
        ]
        machine = Machine.named(max(live)[-1]) if live else None
        return cls(machine, machine.name) if machine else cls(Machine.here(), "default")

    def slots(self) -> int:
        """How many child runs can work at once."""
        with get_client(sync_client=True) as client:
            online = sum(each.status == WorkerStatus.ONLINE for each in client.read_workers_for_work_pool(_POOL))
        if not online:
            get_run_logger().warning(waiting := "Waiting for a worker; start one with `unlearnlab worker --pool gpu`.")
            print(waiting, file=sys.stderr)
        return max(online, 1)

    def run(self, flow: str, store: str, blocks: list[str], slots: int, finished: Callable[[list[str]], None]) -> None:
        """Deal the stored blocks to child runs. `finished` gets the blocks of each child that completes."""
        with get_client(sync_client=True) as client:  # the run's own context has the name that it began with
            study = client.read_flow_run(UUID(flow_run.id)).name
        count = min(len(blocks), max(slots, math.ceil(len(blocks) / _BLOCKS)))
        running: dict[UUID, tuple[int, int]] = {}  # a child run → its part of the blocks, and which attempt it is

        def send(part: int, attempt: int) -> None:
            name = f"{flow} {part + 1} of {count} for {study}" + f", attempt {attempt}" * (attempt > 1)
            parameters = {"store": store, "blocks": blocks[part::count]}
            run = run_deployment(
                f"{flow}/blocks", parameters=parameters, flow_run_name=name, work_queue_name=self.queue, timeout=0
            )
            assert isinstance(run, FlowRun)
            running[run.id] = part, attempt

        with get_client(sync_client=True) as client:
            try:
                for part in range(count):
                    send(part, 1)
                while running:
                    time.sleep(1)
                    for run in map(client.read_flow_run, list(running)):
                        if not (run.state and run.state.is_final()):
                            continue
                        part, attempt = running.pop(run.id)
                        if run.state.is_completed():
                            finished(blocks[part::count])
                            continue
                        cause = f"{run.name} ended as {run.state.name}: {run.state.message}"
                        if run.state.is_cancelled() or attempt == _ATTEMPTS:
                            raise ChildProcessError(cause)
                        get_run_logger().warning(f"{cause}\nTrying again.")
                        send(part, attempt + 1)
            finally:  # on a failure, a cancellation or Ctrl-C
                for run in map(client.read_flow_run, running):
                    waiting = run.state and run.state.is_scheduled()
                    client.set_flow_run_state(
                        run.id, (Cancelled if waiting else Cancelling)(message="Its study ended.")
                    )


@task(task_run_name="{title}", tags=["gpu"], cache_policy=NO_CACHE, persist_result=False)
def on_gpu_pool(title: str, pool: Pool, blocks: Blocks, slots: int) -> None:
    """Send one stage's blocks to child flows, and wait for them."""
    store = blocks[0].store
    sizes = {block.save(): len(block.jobs) for block in blocks}
    try:
        with progress(blocks, sum(sizes.values())) as advance:
            flow = str(blocks[0].jobs[0].child_flow)
            pool.run(flow, store.address, list(sizes), slots, lambda keys: advance(sum(map(sizes.__getitem__, keys))))
    finally:
        for file in store.files("block"):
            if file.path.replace("+", ".").partition(".")[0] in sizes:
                store.delete(file.path)
