"""What a model's weights depend on besides its settings: the kind of device and the libraries that compute."""

import ctypes
import re
import runpy
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy

from unlearnlab._errors import InputError


@dataclass(frozen=True)
class Machine:
    cuda: bool
    torch: str
    numpy: str  # which multiplies on a CPU

    @classmethod
    def here(cls, cuda: bool = True) -> "Machine":
        """Found without importing torch. Without `cuda`, no time is spent on looking for a GPU."""
        return cls(cuda and _has_cuda(), _torch_build()["__version__"], numpy.__version__)

    @classmethod
    def named(cls, name: str) -> "Machine | None":
        found = re.fullmatch(r"(cpu|cuda)_torch-(.+)_numpy-(.+)", name)
        return cls(found[1] == "cuda", found[2], found[3]) if found else None

    @property
    def device(self) -> str:
        return "cuda" if self.cuda else "cpu"

    @property
    def name(self) -> str:
        """Also that of the work queue on which machines like this one wait."""
        return f"{self.device}_torch-{self.torch}_numpy-{self.numpy}"

    def using(self, device: str) -> "Machine":
        """What a study's `device` comes to on this machine."""
        if device == "cuda" and not self.cuda:
            raise InputError("device: cuda is not available to the torch that would train; use cpu or auto")
        return replace(self, cuda=self.cuda and device != "cpu")

    def require(self) -> None:
        """Weights from other libraries than their key names would poison the cache."""
        if self != (here := Machine.here(self.cuda)):
            raise InputError(
                f"the study was planned for {self.name}, and this worker has {here.name}; "
                "run it again now that the worker is up"
            )


@cache
def _torch_build() -> dict[str, Any]:
    """`torch.version`, read as a file. A package's metadata may lack the build, as in `+cpu`, which keys name."""
    spec = find_spec("torch")
    assert spec and spec.origin
    return runpy.run_path(str(Path(spec.origin).with_name("version.py")))


@cache
def _has_cuda() -> bool:
    """Only torch knows whether it can use a driver, so where there is one, a process of its own asks."""
    if "torch" in sys.modules:
        return bool(sys.modules["torch"].cuda.is_available())
    if not _torch_build().get("hip"):
        try:
            ctypes.CDLL("libcuda.so.1")
        except OSError:
            return False
    script = "import torch; raise SystemExit(not torch.cuda.is_available())"
    return subprocess.run([sys.executable, "-P", "-c", script], capture_output=True).returncode == 0
