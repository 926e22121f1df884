"""A few dozen of the crashes of `benchmarks/faults`, in a process of their own since they fork."""

import re
import subprocess
import sys
from pathlib import Path


def test_a_crash_at_any_write_loses_nothing_and_a_planted_fault_is_caught():
    planted = ["commit-each-event", "overlook-late-requests"]
    command = [Path(__file__).parents[2] / "benchmarks" / "faults", "--faults", "36", "--steps", "30", "--plant"]
    done = subprocess.run([sys.executable, *command, *planted], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.split()[0]) >= 36 and re.findall(r"Planted (\S+): caught", done.stdout) == planted
