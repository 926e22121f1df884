"""The processes that compute, as a run ends."""

import subprocess
import sys
from pathlib import Path

# As tqdm does for its progress bars.
HOLDING_A_LOCK = """
import multiprocessing, sys
from unlearnlab.tasks.workers import workers

def hold():
    multiprocessing.kept = multiprocessing.RLock()
    return multiprocessing.kept._semlock.name

with workers() as pool:
    print(pool.submit(False, hold).result(), sys.warnoptions)
"""


def test_a_workers_semaphore_is_removed_with_no_warning(monkeypatch):
    monkeypatch.setenv("UNLEARNLAB_WORKERS", "1")
    done = subprocess.run([sys.executable, "-c", HOLDING_A_LOCK], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    name, filters = done.stdout.split()
    assert name.startswith("/") and not Path(f"/dev/shm/sem.{name[1:]}").exists()
    assert filters == "[]"
