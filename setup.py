"""Builds the perceptrons' kernel and the audit's counts of ranks. Everything else is in pyproject.toml."""

from pathlib import Path

from setuptools import Extension, setup

SOURCES = Path("src/unlearnlab/models/kernel/c")

# These follow the user's CFLAGS, and so overrule any that would change how a result is rounded.
FLAGS = ["-std=gnu11", "-O2", "-g0", "-fno-fast-math", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]


def extension(name: str, sources: list[Path], headers: list[Path]) -> Extension:
    return Extension(
        name,
        sources=sorted(path.as_posix() for path in sources),
        depends=sorted(path.as_posix() for path in headers),
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        extra_compile_args=FLAGS,
        libraries=["m"],
        py_limited_api=True,
        optional=True,  # without a compiler, the package installs all the same and computes in torch and numpy
    )


kernel = extension("unlearnlab.models.kernel._native", [*SOURCES.glob("*.c")], [*SOURCES.glob("*.h")])
ranks = extension("unlearnlab.audit._ranks", [Path("src/unlearnlab/audit/_ranks.c")], [])

setup(ext_modules=[kernel, ranks], options={"bdist_wheel": {"py_limited_api": "cp311"}})
