"""The errors that reach a user."""

import errno
import os


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the command line prints it and exits 2."""


def not_written(what: str, error: OSError) -> OSError:
    """One message for a write that failed and changed nothing."""
    reason = os.strerror(error.errno) if error.errno else str(error)
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    fix = "make room (see `unlearnlab usage`)" if full else "make it writable"
    return OSError(f"{what} cannot be written ({reason}), and what it held is kept; {fix}, then repeat the command")
