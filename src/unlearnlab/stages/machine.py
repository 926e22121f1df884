"""What a model's weights depend on besides its settings: the kind of device and the code that computes."""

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
from unlearnlab.models.kernel.choice import VERSION, chosen_path


@dataclass(frozen=True)
class Machine:
    cuda: bool
    torch: str
    numpy: str  # which multiplies on a CPU
    kernel: int | None = None  # the native kernel's version, if it is in use; all its paths give the same bits

    @classmethod
    def here(cls, cuda: bool = True) -> "Machine":
        """Found without importing torch. Without `cuda`, no time is spent on looking for a GPU."""
        kernel = VERSION if chosen_path() else None
        return cls(cuda and _has_cuda(), _torch_build()["__version__"], numpy.__version__, kernel)

    @classmethod
    def named(cls, name: str) -> "Machine | None":
        found = re.fullmatch(r"(cpu|cuda)(?:_kernel-([0-9]+))?_torch-(.+)_numpy-(.+)", name)
        return cls(found[1] == "cuda", found[3], found[4], int(found[2]) if found[2] else None) if found else None

    @property
    def device(self) -> str:
        return "cuda" if self.cuda else "cpu"

    @property
    def name(self) -> str:
        """Also that of the work queue on which machines like this one wait."""
        kernel = f"_kernel-{self.kernel}" if self.kernel else ""
        return f"{self.device}{kernel}_torch-{self.torch}_numpy-{self.numpy}"

    @property
    def queues(self) -> list[str]:
        """A machine with the kernel also takes the work that was planned for one without."""
        return list(dict.fromkeys([self.name, self.without_kernel().name]))

    def without_kernel(self) -> "Machine":
        return replace(self, kernel=None)

    def using(self, device: str) -> "Machine":
        """What a study's `device` comes to on this machine."""
        if device == "cuda" and not self.cuda:
            raise InputError("device: cuda is not available to the torch that would train; use cpu or auto")
        return replace(self, cuda=self.cuda and device != "cpu")

    def require(self) -> None:
        """Weights from other code than their key names would poison the cache."""
        here = Machine.here(self.cuda)
        if self not in (here, here.without_kernel()):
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
