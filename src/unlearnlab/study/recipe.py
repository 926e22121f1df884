"""How to make one artifact. Its key is known before anything is computed."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from unlearnlab.store.keys import digest_of

# Each step's stage, and the version of its code. Raise a version when a change alters the step's results:
# its artifacts, and all that depend on them, then get new keys.
STEPS = {
    "fit": ("fit", 1),
    "sample": ("sample", 1),
    "load": ("load", 1),
    "split": ("split", 1),
    "train": ("train", 1),
    "shadow": ("train", 1),
    "trial": ("tune", 1),
    "tune": ("tune", 1),
    "train_sisa": ("train", 1),
    "vulnerability": ("attack", 1),
    "remove": ("train", 1),
    "unlearn": ("unlearn", 1),
    "redact": ("unlearn", 1),
    "shadow_mia": ("attack", 1),
    "loss_mia": ("attack", 1),
    "membership": ("attack", 1),
    "utility": ("attack", 1),
    "two_model": ("attack", 1),
    "distance": ("attack", 1),
}


@dataclass(frozen=True)
class Recipe:
    step: str
    settings: dict[str, Any]  # all that the result depends on, besides its inputs
    inputs: dict[str, Any] = field(default_factory=dict)  # name → a key, or a list of keys
    given: dict[str, Any] = field(default_factory=dict)  # outside the key: paths, and settings as the user wrote them
    stack: str = ""  # recipes of one step that share this may be computed together

    @property
    def stage(self) -> str:
        return STEPS[self.step][0]

    @property
    def content(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "version": STEPS[self.step][1],
            "settings": self.settings,
            "inputs": self.inputs,
        }

    @cached_property
    def key(self) -> str:
        return f"{self.stage}/{digest_of(self.content)}"

    @property
    def needs(self) -> list[str]:
        return [key for each in self.inputs.values() for key in ([each] if isinstance(each, str) else each)]
