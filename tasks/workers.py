"""The processes that compute blocks: one to a core, and one for a GPU.

Prefect's tasks run in threads and hand their blocks to these. Threads alone would share the interpreter's
lock and torch's global generator, on which users' code draws.
"""

import gc
import importlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

import loky

from unlearnlab._errors import InputError

if TYPE_CHECKING:
    from unlearnlab.study.memory import Load

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# Without these, glibc returns each step's activations to the system and faults them in again.
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**27), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
_KEEP_MEMORY["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e18"  # loky would take that for a leak, and restart the worker


def count() -> int:
    """How many the enclosing block has, or else how many are wanted."""
    if existing := _current.get():
        return existing.size
    given = os.environ.get("UNLEARNLAB_WORKERS") or str(loky.cpu_count())
    if not given.isdecimal() or int(given) < 1:
        raise InputError(f"UNLEARNLAB_WORKERS is {given!r}; set it to a number of processes, or unset it")
    return int(given)


class Workers:
    """Processes start when they are first needed."""

    def __init__(self, size: int) -> None:
        self.size, self.started = size, False
        options = {"initializer": _start, "initargs": (os.getpid(),), "env": _ONE_THREAD | _KEEP_MEMORY}
        self._pools = {cuda: loky.ProcessPoolExecutor(1 if cuda else size, **options) for cuda in (False, True)}

    def warm(self) -> None:
        self.submit(False, os.getpid)

    def submit(self, cuda: bool, function: Callable[..., object], *arguments: object) -> Future[object]:
        self.started |= not cuda
        future: Future[object] = self._pools[cuda].submit(function, *arguments)
        return future

    def stop(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)


_current: ContextVar[Workers | None] = ContextVar("workers", default=None)


@contextmanager
def workers(loads: Sequence["Load"] = ()) -> Iterator[Workers]:
    """The enclosing block's workers, or new ones. None outlives a run, so none holds an old copy of users' code.

    With a plan's `loads`, there are no more of them than the memory holds.
    """
    if existing := _current.get():
        yield existing
        return
    from unlearnlab.study.memory import workers_within  # and with it torch, which a new worker imports in `_start`

    token = _current.set(own := Workers(workers_within(loads, count()) if loads else count()))
    try:
        yield own
    finally:
        _current.reset(token)
        own.stop()


def _start(parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    os.dup2(2, 1)  # what users' code prints is no result
    gc.disable()
    for module in ("models", "attacks", "data", "tuning"):
        importlib.import_module(f"unlearnlab.tasks.{module}")
    gc.freeze()  # what the imports made lasts, and need never be scanned
    gc.enable()
