import shutil
from pathlib import Path

import pytest


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """What make_home.py packed, in another place than it was made in. Its `home` is the home of every command."""
    shutil.unpack_archive(Path(__file__).with_name("format-1.tar.xz"), tmp_path)
    for name in ("MLFLOW_TRACKING_URI", "UNLEARNLAB_STORE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("UNLEARNLAB_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    assert not Path("/tmp/format-1").exists(), "something was written to the home's first place"
