"""The released commit, unpacked from git's history, for benchmarks that compare with it in one run."""

import compileall
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

COMMIT = "85bd31b"


@contextmanager
def released():
    """Yields the variables under which this Python imports that commit's `unlearnlab` in place of today's."""
    archive = subprocess.run(["git", "archive", COMMIT], cwd=Path(__file__).parents[1], capture_output=True, check=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
        for part in ("deployments", "flows", "tasks"):
            (folder / part).rename(folder / "src" / "unlearnlab" / part)
        compileall.compile_dir(folder / "src", quiet=1)
        yield {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder / "src"), os.environ.get("PYTHONPATH")]))}
