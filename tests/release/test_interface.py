"""A program that was written against the release keeps working: the interface may grow, and may not shrink."""

import json
import runpy
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "interface.json").read_text())


def breaks(released, today):
    for subject, was in released.items():
        if (now := today.get(subject)) is None:
            yield f"{subject} is gone"
            continue
        yield from (f"{subject} lost {each}" for each in was.get("offers", ()) if each not in now.get("offers", ()))
        yield from (
            f"{subject} needs {each}" for each in now.get("requires", ()) if each not in was.get("requires", ())
        )
        for name, limit in now.get("limits", {}).items():
            before = was.get("limits", {}).get(name)
            is_new_form = name.rpartition(" ")[0] not in was.get("offers", ())
            if not is_new_form and (before is None or (limit > before if "min" in name.lower() else limit < before)):
                yield f"{subject} has a stricter {name}"


def test_all_that_was_released_is_still_offered():
    assert list(breaks(RELEASED, runpy.run_path(str(HERE / "interface.py"))["described"]())) == []


@pytest.mark.parametrize(
    ("change", "broken"),
    [
        ({"offers": ["integer", "array"], "limits": {"array minItems": 1}}, False),
        ({"requires": [], "limits": {"integer minimum": 0, "integer maximum": 10}}, False),
        ({"offers": ["array"]}, True),
        ({"requires": ["a", "b"]}, True),
        ({"limits": {"integer minimum": 2}}, True),
        ({"limits": {"integer maximum": 8}}, True),
        ({"limits": {"integer exclusiveMinimum": 1}}, True),
    ],
)
def test_only_a_removal_or_a_stricter_rule_is_a_break(change, broken):
    was = {"offers": ["integer"], "requires": ["a"], "limits": {"integer minimum": 1, "integer maximum": 9}}
    assert any(breaks({"key": was}, {"key": was | change, "new": was})) == broken
    assert any(breaks({"key": was}, {}))
