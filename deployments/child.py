"""A process that says when it is ready, and ends when its standard input closes.

Tying its life to a pipe means that it ends with its parent, even after `kill -9`.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from unlearnlab._environment import without_proxy
from unlearnlab._errors import InputError

_READY = "ready"
_PIPE = "_UNLEARNLAB_READY"  # the variable that names the descriptor on which a child answers
_GRACE = 10  # seconds that a child has to stop

QUICK_START = ("-P", "-m", f"{__package__}.quick_start")  # Python's arguments, before a module's name


def command_of(module: str, *arguments: str) -> list[str]:
    """The command that runs a module of this package."""
    return [sys.executable, *QUICK_START, f"{__package__}.{module}", *arguments]


class Child:
    """The parent's side. `arguments` begin with the name of a module of this package."""

    def __init__(
        self, title: str, arguments: Sequence[str], settings: Mapping[str, str], log: Path, socket: int | None = None
    ) -> None:
        self.title = title
        self.log = log
        self._command = command_of(*arguments)
        self._settings = settings
        self._sockets = [] if socket is None else [socket]
        self.start()

    def start(self) -> None:
        reading, writing = os.pipe()
        self._answer = os.fdopen(reading)
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env={**os.environ, **without_proxy(), **self._settings, _PIPE: str(writing)},
                pass_fds=(writing, *self._sockets),
                start_new_session=True,  # so that on Ctrl-C the parent chooses the order in which things stop
            )
        os.close(writing)

    def wait(self) -> None:
        if (answer := self._answer.read()) != _READY:
            raise InputError(answer) if answer else OSError(f"{self.title} did not start; see {self.log}")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def release(self) -> None:
        """Ask it to stop, without waiting."""
        assert self._process.stdin
        self._process.stdin.close()

    def stop(self, patience: float = _GRACE + 2) -> None:
        self.release()
        self._answer.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second when only zombies are left
            os.killpg(self._process.pid, signal.SIGKILL)  # and whatever it started
        self._process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def answer(refusal: InputError | None = None) -> None:
    """The child's side: say that it is ready, or why it cannot be."""
    with suppress(BrokenPipeError), os.fdopen(int(os.environ.pop(_PIPE)), "w") as pipe:
        pipe.write(str(refusal or _READY))


def on_release(stop: Callable[[], object]) -> None:
    """The child's side: call `stop` when the parent lets go or dies, and end by force if that takes too long."""
    tie = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        os.read(tie, 1)
        stop()
        time.sleep(_GRACE)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
