"""The released commit, unpacked from git's history, for benchmarks that compare with it in one run."""

import compileall
import io
import os
import subprocess
import tarfile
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
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        for part in ("deployments", "flows", "tasks"):
            (folder / part).rename(folder / "src" / "unlearnlab" / part)
        compileall.compile_dir(folder / "src", quiet=1)
        yield {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder / "src"), os.environ.get("PYTHONPATH")]))}
