"""This machine's workers for a pool, and keeping them up."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from unlearnlab._errors import InputError
from unlearnlab.deployments.child import Child, command_of
from unlearnlab.deployments.embedded import HEARTBEAT
from unlearnlab.models.kernel.choice import warn_if_absent
from unlearnlab.stages.machine import Machine
from unlearnlab.store.home import Home

ERASURE_QUEUE = "erasure"
_CPU_RUNS = 4  # at once: a study mostly waits for its children


@dataclass(frozen=True)
class LocalWorkers:
    home: Home
    folder: Path  # what the paths in a run's parameters are relative to
    allowed: Sequence[Path]  # the folders from which runs may load users' code

    def __post_init__(self) -> None:
        if missing := next((each for each in (self.folder, *self.allowed) if not each.is_dir()), None):
            raise InputError(f"there is no folder {missing}; create it, or correct the path")
        self.home.store  # noqa: B018 (which checks its address)

    @cached_property
    def machine(self) -> tuple[str, int]:
        """Its name, and its number of GPUs."""
        name, gpus = subprocess.check_output(command_of("probe"), text=True).split()
        return name, int(gpus)

    def cpu(self, client: Mapping[str, str], erasure: bool) -> list[Child]:
        """Erasure runs have a worker of their own, so that they never wait behind studies."""
        workers = [self._worker("cpu", ["cpu", str(_CPU_RUNS), "default"], client)]
        return workers + ([self._worker("erasure", ["cpu", "2", ERASURE_QUEUE], client)] if erasure else [])

    def gpu(self, client: Mapping[str, str]) -> list[Child]:
        """One worker to a GPU, each with one slot."""
        name, gpus = self.machine
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        machine = Machine.named(name)
        assert machine
        arguments = ["gpu", "1", *machine.queues, "default"]
        if not gpus:
            print("There is no GPU here, so the gpu pool's worker trains on the CPU.", file=sys.stderr)
            warn_if_absent()
            return [self._worker("gpu", arguments, client)]
        cards = visible.split(",")[:gpus] if visible else map(str, range(gpus))
        return [
            self._worker(f"gpu-{number}", arguments, {**client, "CUDA_VISIBLE_DEVICES": card})
            for number, card in enumerate(cards)
        ]

    def _worker(self, name: str, arguments: list[str], given: Mapping[str, str]) -> Child:
        settings = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
            "PREFECT_HOME": str(self.home.folder("prefect")),
            "PREFECT_LOCAL_STORAGE_PATH": str(self.home.folder("prefect") / "results"),
            "PREFECT_WORKER_QUERY_SECONDS": os.environ.get("PREFECT_WORKER_QUERY_SECONDS", "2"),
            "UNLEARNLAB_HOME": str(self.home.path),
            "UNLEARNLAB_STORE": self.home.store.address,
            "UNLEARNLAB_FOLDER": str(self.folder.resolve()),
            "UNLEARNLAB_ALLOW_CODE": os.pathsep.join(str(each.resolve()) for each in self.allowed),
        }
        log = self.home.folder("logs") / f"worker-{name}.log"
        return Child(f"the {name} worker", ["worker", *arguments], {**settings, **HEARTBEAT, **given}, log)


@contextmanager
def until_stopped() -> Iterator[ExitStack]:
    """Ctrl-C or SIGTERM ends the block. A further one does not interrupt the stopping of what its stack holds."""
    signals = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, signal.default_int_handler) for number in signals]
    try:
        with ExitStack() as stack:
            try:
                with suppress(KeyboardInterrupt):
                    yield stack
            finally:
                for number in signals:
                    signal.signal(number, signal.SIG_IGN)
    finally:
        for number, handler in zip(signals, before, strict=True):
            signal.signal(number, handler)


def stopped_together(stack: ExitStack, children: list[Child]) -> list[Child]:
    """When the stack closes, all are asked to stop before any is waited for."""
    for each in children:
        stack.enter_context(each)
    for each in children:
        stack.callback(each.release)
    return children


def watch(workers: Sequence[Child], servers: Sequence[Child] = ()) -> None:
    """Start a worker again when it dies, and raise when a server does."""
    while True:
        time.sleep(1)
        if gone := next((each for each in servers if not each.alive), None):
            raise OSError(f"{gone.title} stopped; see {gone.log}")
        for each in workers:
            if not each.alive:
                print(f"Restarting {each.title}, which stopped; see {each.log}", file=sys.stderr)
                each.stop()
                time.sleep(5)
                each.start()
