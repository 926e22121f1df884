"""A key changes only on purpose, since users compute again whatever gets a new one."""

import json
import runpy
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ATTACKS = {"loss_mia", "shadow_mia", "membership", "utility", "two_model", "distance", "vulnerability"}
# The other steps whose keys differ from the release's. docs/how-to/upgrading.md says why.
CHANGED = {
    "class_clown": {"shadow", "unlearn", "redact"},
    "cnn": {"unlearn"},
    "own model": {"train", "unlearn"},
    "tuned table": {"split", "train", "unlearn"},
}


def pinned(name):
    return json.loads((HERE / f"keys-{name}.json").read_text())


@pytest.mark.parametrize("trainer", ["torch", "kernel"])
def test_keys_are_as_pinned(trainer):
    """If this fails for a change that is meant, keys.py says what to do."""
    assert runpy.run_path(str(HERE / "keys.py"))["all_keys"](trainer) == pinned(trainer)


def test_without_the_kernel_the_released_keys_hold_but_for_the_known_changes():
    today = pinned("torch")
    for study, steps in pinned("released").items():
        changed = {step for step, keys in steps.items() if today[study].get(step) != keys}
        assert changed - ATTACKS == CHANGED.get(study, set()), study
