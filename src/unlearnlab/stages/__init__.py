"""The stages of a study. Each is one class, and importing them imports neither torch nor Prefect."""

from importlib import import_module

from unlearnlab.stages.stage import STAGES

__all__ = ["NAMES", "STAGES"]

# In the order of the diagram.
_MODULES = (
    "data",
    "twin",
    "choose",
    "trial_run",
    "train",
    "tune",
    "unlearn",
    "observe",
    "ask",
    "ask_for_metrics",
    "external",
    "attack",
    "classes",
    "measure",
    "redact",
)


def _names_in(module: str) -> list[str]:
    path = import_module(f"{__name__}.{module}").__name__
    return [stage.name for stage in STAGES.values() if stage.__module__ == path]


NAMES = list(dict.fromkeys(name for module in _MODULES for name in _names_in(module)))
