"""The errors that reach a user."""

import errno
import os
import sys

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # a full disk, a used-up quota, or a limit on a file's size


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the command line prints it and exits 2."""


def not_written(what: str, error: OSError) -> OSError:
    """One message for a write that failed and changed nothing."""
    reason = os.strerror(error.errno) if error.errno else str(error)
    fix = "make room (see `unlearnlab usage`)" if error.errno in NO_ROOM else "make it writable"
    return OSError(f"{what} cannot be written ({reason}), and what it held is kept; {fix}, then repeat the command")


def refuse_windows() -> None:
    """Every server and worker needs an inherited pipe and a process group, which Windows does not have."""
    if sys.platform == "win32":
        raise OSError("unlearnlab does not run on native Windows; install it inside WSL (`wsl --install`)")
