"""Killing a command at any one of its writes.

The command runs in a forked child, which ends with no clean-up at all, as if it had been sent SIGKILL. A write is any
change to a file or a folder, any wait for the disk, and any statement or commit that changes a SQLite database. That
takes in the ledger and MLflow's registry alike, and needs no list of the product's own steps.
"""

import os
import resource
import signal
import sqlite3
import sys
import traceback
from pathlib import Path

_KILLED = 77
_CHANGES = {
    "os.rename": "rename",
    "os.remove": "delete",
    "os.rmdir": "delete",
    "os.symlink": "file",
    "os.chmod": "file",
}


class Writes:
    """Counts this process's writes. Its hooks stay for as long as the process does."""

    def __init__(self):
        self.count = 0
        self._fatal = None  # the write before which the process ends
        self._torn = 0  # if not 0, it goes on to that write, and ends as soon as a file would pass this size
        self._pipe = None
        sys.dont_write_bytecode = True
        sys.addaudithook(self._audited)
        self._connect = sqlite3.connect
        sqlite3.connect = sqlite3.dbapi2.connect = self._connected
        os.fsync = lambda descriptor: self._before("sync")  # a killed process loses nothing that the system has

    def counted(self, command):
        self.count = 0
        command()
        return self.count

    def killed(self, command, fatal, torn):
        """The kind of the write at which `command` was killed, or None if it made fewer and ended well."""
        reading, writing = os.pipe()
        if not (child := os.fork()):
            self._in_child(command, fatal, torn, writing)
        os.close(writing)
        with os.fdopen(reading) as pipe:
            said = pipe.read()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, _KILLED, -signal.SIGXFSZ), f"the command failed by itself:\n{said}"
        return {0: None, _KILLED: said.rpartition("\n")[2]}.get(status, "within a write")

    def _in_child(self, command, fatal, torn, pipe):
        self.count = 0
        self._fatal = fatal
        self._torn = torn
        self._pipe = pipe
        try:
            command()
            self._before("after the last write")
        except BaseException:
            os.write(pipe, traceback.format_exc().encode())
            os._exit(1)
        os._exit(0)

    def _before(self, kind):
        self.count += 1
        if self._fatal is None or self.count < self._fatal:
            return
        if self._torn and self.count == self._fatal:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (self._torn, self._torn))
            return
        os.write(self._pipe, f"\n{kind}".encode())
        os._exit(_KILLED)

    def _audited(self, event, arguments):
        if event == "open":
            path, _, flags = arguments
            if flags & (os.O_WRONLY | os.O_RDWR) and not isinstance(path, int) and not str(path).endswith(".lock"):
                self._before("file")
        elif event in _CHANGES:
            self._before(_CHANGES[event])
        elif event == "os.mkdir" and not Path(arguments[0]).exists():
            self._before("file")

    def _connected(self, path, *given, **named):
        database = self._connect(path, *given, **named)
        owner = "registry" if "mlflow" in str(path) else "ledger"
        changed = False

        def traced(statement):
            nonlocal changed
            verb = statement.split(maxsplit=1)[0].lower()
            if verb in ("insert", "update", "delete", "replace"):
                changed = True
                self._before(f"{owner} statement")
            elif verb == "commit" and changed:
                changed = False
                self._before(f"{owner} commit")

        if path != ":memory:":
            database.set_trace_callback(traced)
        return database
