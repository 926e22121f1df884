"""Builds the perceptrons' kernel. Everything else about the package is in pyproject.toml."""

from pathlib import Path

from setuptools import Extension, setup

SOURCES = Path("src/unlearnlab/models/kernel/c")

# These follow the user's CFLAGS, and so overrule any that would change how a result is rounded.
FLAGS = ["-std=gnu11", "-O2", "-g0", "-fno-fast-math", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]

kernel = Extension(
    "unlearnlab.models.kernel._native",
    sources=sorted(path.as_posix() for path in SOURCES.glob("*.c")),
    depends=sorted(path.as_posix() for path in SOURCES.glob("*.h")),
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    extra_compile_args=FLAGS,
    libraries=["m"],
    py_limited_api=True,
    optional=True,  # without a compiler, the package installs all the same and trains in torch
)

setup(ext_modules=[kernel], options={"bdist_wheel": {"py_limited_api": "cp311"}})
