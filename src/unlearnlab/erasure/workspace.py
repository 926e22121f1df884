"""A place for users' code to work in, from which nothing that it writes outlasts the call."""

import multiprocessing.util
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from unlearnlab._environment import environment
from unlearnlab.models import code


@contextmanager
def workspace(scratch: Path) -> Iterator[Path]:
    """An empty folder in a service's `scratch`, where the next purge finds whatever a crash leaves.

    Meanwhile the working folder and the folder for temporary files lie beside it, and they are deleted with it.
    """
    multiprocessing.util.get_temp_dir()  # so its sockets stay where they are, since a socket's path must be short
    scratch.mkdir(parents=True, exist_ok=True)
    usual = tempfile.tempdir
    with tempfile.TemporaryDirectory(dir=scratch.resolve()) as name:
        own, working, temporary = (Path(name, each) for each in ("own", "working", "temporary"))
        for folder in (own, working, temporary):
            folder.mkdir()
        try:
            tempfile.tempdir = str(temporary)
            with chdir(working), environment(dict.fromkeys(("TMPDIR", "JOBLIB_TEMP_FOLDER"), str(temporary))):
                yield own
        finally:
            tempfile.tempdir = usual
            code.unload(Path(name))
