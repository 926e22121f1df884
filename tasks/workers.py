"""The processes that compute: one to a core, and one for a GPU.

Prefect's tasks run in threads and hand their jobs to these. Threads alone would share the interpreter's
lock and torch's global generator, on which users' code draws.
"""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from multiprocessing import resource_tracker

import loky

from unlearnlab._errors import InputError
from unlearnlab.models.trainer import one_thread
from unlearnlab.stages.keys import Key
from unlearnlab.stages.stage import Stage, compute
from unlearnlab.store.artifacts import Store
from unlearnlab.study.memory import Load, workers_within

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# Without these, glibc returns each step's activations to the system and faults them in again.
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**27), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
_KEEP_MEMORY["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e18"  # loky would take that for a leak, and restart the worker


class KilledError(OSError):
    """A worker ended in the middle of its work."""


class Workers:
    """Processes start when they are first needed, and again after one of them was killed."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._pools: dict[bool, loky.ProcessPoolExecutor] = {}  # by whether it is the GPU's
        self._begun: dict[Key, Future[object]] = {}  # the jobs that were handed over before their task ran
        self._lock = threading.Lock()
        self._halted = False

    @property
    def started(self) -> bool:
        """Whether the CPU's processes are up."""
        return False in self._pools

    def submit(self, cuda: bool, function: Callable[..., object], *arguments: object) -> Future[object]:
        with self._lock:
            if self._halted:
                raise InterruptedError("the study has stopped")
            if cuda not in self._pools:
                _start_quiet_tracker()
                options = {"initializer": _start, "initargs": (os.getpid(),), "env": _ONE_THREAD | _KEEP_MEMORY}
                self._pools[cuda] = loky.ProcessPoolExecutor(1 if cuda else self.size, **options)
            future: Future[object] = self._pools[cuda].submit(function, *arguments)
        return future

    def begin(self, store: Store, jobs: Sequence[Stage[Key]]) -> list[Future[object]]:
        """Start on jobs whose task will come later, and `take_over`."""
        futures = []
        for piece in _pieces(jobs):
            futures.append(self.submit(jobs[0].on_cuda, _compute, store, piece))
            self._begun.update(dict.fromkeys((job.key for job in piece), futures[-1]))
        return futures

    def take_over(self, jobs: Sequence[Stage[Key]]) -> set[Key]:
        """Wait for those of the jobs that were begun. Returns the keys of those that are now stored."""
        begun = {job.key: self._begun.pop(job.key) for job in jobs if job.key in self._begun}
        return {key for key, future in begun.items() if not future.exception()}

    def compute(self, store: Store, jobs: Sequence[Stage[Key]]) -> None:
        cuda = jobs[0].on_cuda
        pool = self._pools.get(cuda)
        try:
            futures = [self.submit(cuda, _compute, store, piece) for piece in _pieces(jobs)]
            pool = self._pools.get(cuda)
            for future in futures:
                future.result()
        except BrokenExecutor:
            with self._lock:
                if self._pools.get(cuda) is pool:  # otherwise another task has seen to it
                    self._pools.pop(cuda, None)
            raise KilledError(
                f"a worker was killed in the stage {jobs[0].name}, most likely for lack of memory; lower "
                "UNLEARNLAB_WORKERS or make the study smaller. What was finished is kept"
            ) from None

    @contextmanager
    def halted(self) -> Iterator[None]:
        """End all work at once, and take no more while the block lasts."""
        with self._lock:
            self._halted = True
            while self._pools:
                self._pools.popitem()[1].shutdown(kill_workers=True)
        try:
            yield
        finally:
            self._halted = False


_current: ContextVar[Workers | None] = ContextVar("workers", default=None)


@contextmanager
def workers(loads: Sequence[Load] = ()) -> Iterator[Workers]:
    """The enclosing block's workers, or new ones. None outlives a run, so none holds an old copy of users' code.

    With a plan's `loads`, there are no more of them than the memory holds.
    """
    if existing := _current.get():
        yield existing
        return
    wanted = os.environ.get("UNLEARNLAB_WORKERS") or str(loky.cpu_count())
    if not wanted.isdecimal() or int(wanted) < 1:
        raise InputError(f"UNLEARNLAB_WORKERS is {wanted!r}; set it to a number of processes, or unset it")
    own = Workers(workers_within(loads, int(wanted)) if loads else int(wanted))
    token = _current.set(own)
    try:
        yield own
    finally:
        with own.halted():
            _current.reset(token)


def _start_quiet_tracker() -> None:
    """Python's resource tracker removes the semaphores of killed processes, and by default warns that they leaked.

    Workers are killed at the end of every run, and one that has shown a progress bar holds a semaphore. The tracker is
    a process of its own, which takes its warning filters from `sys.warnoptions` as it starts.
    """
    sys.warnoptions.append(quiet := "ignore:resource_tracker")
    try:
        resource_tracker.ensure_running()
    finally:
        sys.warnoptions.remove(quiet)


def _pieces(jobs: Sequence[Stage[Key]]) -> list[Sequence[Stage[Key]]]:
    size = jobs[0].piece_size or len(jobs)
    return [jobs[start : start + size] for start in range(0, len(jobs), size)]


def _compute(store: Store, jobs: Sequence[Stage[Key]]) -> None:
    with one_thread():
        compute(store, jobs)


def _start(parent: int) -> None:
    """The first thing that each worker does."""

    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    os.dup2(2, 1)  # what users' code prints is no result
    gc.disable()
    import_module("torch")
    gc.freeze()  # what the imports made lasts, and need never be scanned
    gc.enable()
