"""Whether the kernel trains perceptrons on this machine, and on which of its paths. Finding out imports no torch."""

import os
import platform
import warnings
from functools import cache

from unlearnlab._errors import InputError

# Keys name this number. Raise it when a change to the kernel alters any bit of a result.
VERSION = 1

_PATHS = ("avx512", "avx2", "portable")  # the fastest first


@cache
def runnable_paths() -> tuple[str, ...]:
    """None at all if the package was installed without a compiler."""
    try:
        from unlearnlab.models.kernel import _native
    except ImportError:
        return ()
    return tuple(path for path in _PATHS if _native.runs(path))


def chosen_path() -> str | None:
    """The path that UNLEARNLAB_KERNEL names, or else the fastest. None means that torch trains."""
    wanted = os.environ.get("UNLEARNLAB_KERNEL")
    paths = runnable_paths()
    if wanted == "off":
        return None
    if wanted and wanted not in paths:
        choices = ", ".join(["off", *paths])
        raise InputError(f"UNLEARNLAB_KERNEL={wanted} is not available here; unset it, or use one of: {choices}")
    if wanted:
        return wanted
    # An x86 processor without AVX2 would work out each fused multiply-add in software, far slower than torch.
    too_old = paths == ("portable",) and platform.machine() == "x86_64"
    return paths[0] if paths and not too_old else None


@cache
def warn_if_absent() -> None:
    """Tell a user, once in a process, that perceptrons train in torch, unless they asked for that."""
    if chosen_path() or os.environ.get("UNLEARNLAB_KERNEL"):
        return
    if runnable_paths():
        cause = "this processor lacks AVX2, which the native kernel needs on x86"
    else:
        cause = "the native kernel was not built. To build it, install a C compiler and then unlearnlab again"
    note = f"Perceptrons train in torch, which is slower, because {cause}. UNLEARNLAB_KERNEL=off hides this warning."
    warnings.warn(note, stacklevel=1)
