"""A service in a home that is copied, moved, or loses power."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from unlearnlab import ErasureService, InputError

QUICK = {"hidden": [4], "epochs": 1}
WEIGHTS = "mlflow/artifacts/**/weights.safetensors"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_copy_and_a_moved_home_use_their_own_files(start, home, settings, production, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("uv.lock", "pyproject.toml", ".python-version"):
        Path(name).write_text("")
    start(model=QUICK).request(["001"])
    assert not {path.name for path in home.rglob("*")} & {"uv.lock", "pyproject.toml", ".python-version"}
    original = contents(home)

    copy = ErasureService("Pets", home=shutil.copytree(home, tmp_path / "copy"))
    (first,) = copy._home.path.glob(WEIGHTS)
    first.rename(tmp_path / "first")
    assert "altered or removed" in copy.verify()[0]
    copy.process()
    assert copy.verify() == [] and contents(home) == original
    first.parent.mkdir(parents=True)
    (tmp_path / "first").rename(first)
    assert "which the ledger calls purged" in copy.verify()[0]

    moved = ErasureService("Pets", home=home.rename(tmp_path / "moved"))
    assert moved.verify() == []
    assert len(production(moved).predict(pd.read_csv(settings["data"]["path"]).head(2))) == 2
    moved.process()
    assert moved.verify() == [] and len(list(moved._home.path.glob(WEIGHTS))) == 1 and not home.exists()


def test_a_copy_does_not_release_to_the_mlflow_of_the_original(start, home, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{(home / 'mlflow' / 'mlflow.db').rename(tmp_path / 'a.db')}")
    service = start(model=QUICK)
    copy = ErasureService("Pets", home=shutil.copytree(home, tmp_path / "copy"))
    with pytest.raises(InputError, match="is a copy of"):
        copy.retrain()
    assert service.verify() == []
    shutil.rmtree(home)
    assert "in another home" in copy.verify()[0]
    copy.retrain()
    assert copy.verify() == [] and not home.exists()


def test_whatever_the_ledger_relies_on_is_on_the_disk(start, home, monkeypatch):
    synced = set()
    fsync = os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (synced.add(os.fstat(file).st_ino), fsync(file)))
    service = start(model=QUICK)
    service.request(["001"])
    service.receipt("001")
    written = [*home.glob("services/*/**/*"), *home.glob("mlflow/artifacts/**/*"), home / "services"]
    unsynced = {path.name for path in written if path.stat().st_ino not in synced}
    assert unsynced == {"ledger.sqlite"}  # which SQLite syncs itself
    with service._vault.ledger() as ledger:
        assert ledger._database.execute("pragma synchronous").fetchone() == (3,)  # EXTRA
