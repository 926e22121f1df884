"""What a model's weights depend on besides its settings: the kind of device and the libraries that compute."""

import re
from dataclasses import dataclass
from typing import Any

from unlearnlab._errors import InputError


@dataclass(frozen=True)
class Machine:
    cuda: bool
    torch: str
    numpy: str  # which multiplies on a CPU

    @classmethod
    def here(cls) -> "Machine":
        import numpy
        import torch

        return cls(torch.cuda.is_available(), str(torch.__version__), numpy.__version__)

    @classmethod
    def named(cls, name: str) -> "Machine | None":
        found = re.fullmatch(r"(cpu|cuda)_torch-(.+)_numpy-(.+)", name)
        return cls(found[1] == "cuda", found[2], found[3]) if found else None

    @property
    def name(self) -> str:
        """Also that of the work queue on which machines like this one wait."""
        return f"{'cuda' if self.cuda else 'cpu'}_torch-{self.torch}_numpy-{self.numpy}"

    def settings(self, device: str) -> dict[str, str]:
        """The part of a recipe that a study's `device` comes to on this machine."""
        if device == "cuda" and not self.cuda:
            raise InputError("device: cuda is not available to the torch that would train; use cpu or auto")
        return {"device": "cuda" if self.cuda and device != "cpu" else "cpu", "torch": self.torch, "numpy": self.numpy}

    def check(self, settings: dict[str, Any]) -> None:
        """Weights from other libraries than their key names would poison the cache."""
        if "torch" in settings:
            wanted = Machine(settings["device"] == "cuda", settings["torch"], settings["numpy"])
            if (wanted.torch, wanted.numpy) != (self.torch, self.numpy) or wanted.cuda > self.cuda:
                raise InputError(
                    f"the study was planned for {wanted.name}, and this worker has {self.name}; "
                    "run it again now that the worker is up"
                )
