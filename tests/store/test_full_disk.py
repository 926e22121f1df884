"""A write that finds no room gives one clear error, and loses nothing."""

import resource
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

import unlearnlab
from unlearnlab.cli import main
from unlearnlab.erasure.vault import Vault
from unlearnlab.report.files import replace_files
from unlearnlab.store import record as records
from unlearnlab.store.artifacts import Manifest, Store

FULL = r"cannot be written \(File too large\), and what it held is kept; make room"


@contextmanager
def room_for(size):
    """Python ignores SIGXFSZ, so a write past `size` fails as one to a full disk does: part of the way through."""
    limits, bytecode = resource.getrlimit(resource.RLIMIT_FSIZE), sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # an import would leave a cut .pyc
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        sys.dont_write_bytecode = bytecode


def contents(folder: Path):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_artifact_stays_as_it_was(tmp_path):
    store = Store(str(tmp_path))
    store.put("train/a", Manifest({"accuracy": 0.5}), {"weights": b"123"})
    before = contents(tmp_path)
    for facts, weights in (({}, b"4" * 2000), ({"long": "x" * 2000}, b"123")):
        with room_for(1000), pytest.raises(OSError, match=f"^the store .* {FULL}"):
            store.put("train/a", Manifest(facts), {"weights": weights})
        assert contents(tmp_path) == before


def test_a_study_stores_no_failure_and_goes_on(tiny, computed, made, tmp_path):
    model = {"hidden": [64, 64], "epochs": 1}
    first = computed(tiny(model=model, methods=[]), tmp_path)
    records.save(store := Store(str(tmp_path / "store")), first)
    before = contents(tmp_path)
    with room_for(10_000), pytest.raises(OSError, match=FULL):  # enough for a block and a manifest, and not for weights
        computed(tiny(model=model), tmp_path)
    second = computed(tiny(model=model), tmp_path)
    assert made(second) == {"unlearn": 2, "observe": 2, "attack": 2} and not second.rows("failures")
    with room_for(10_000), pytest.raises(OSError, match=FULL):  # for most of a record's tables
        records.save(store, replace(second, finished=records.now()))
    assert before.items() <= contents(tmp_path).items() and not list(tmp_path.rglob("*.partial"))
    assert unlearnlab.query("from metrics", home=tmp_path) == first.tables["metrics"]


def test_a_report_is_never_part_old_and_part_new(tmp_path):
    replace_files(tmp_path, {"tables/a.csv": b"0.5", "tables/b.csv": b"0.5", "index.html": b"0.5"})
    before = contents(tmp_path)
    with room_for(1000), pytest.raises(OSError, match=f"^the report .* {FULL}"):
        replace_files(tmp_path, {"tables/a.csv": b"0.9", "index.html": b"0.9" * 1000})
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_generate_keeps_the_earlier_file_and_its_truth(tmp_path, name, capsys):
    command = ["generate", "demo", "-o", str(tmp_path / name)]
    assert main(command) == 0
    before, _ = contents(tmp_path), capsys.readouterr()
    with room_for(50_000):
        status = main([*command, "--seed", "1"])
    out, err = capsys.readouterr()
    assert status == 2 and not out and err.count("\n") == 1 and "with room" in err
    assert contents(tmp_path) == before


def test_the_ledger_keeps_its_events_and_takes_no_part_of_the_new(tmp_path):
    (vault := Vault(tmp_path / "service")).create()
    with vault.ledger() as ledger:
        first = ledger.append("created", format=1)
    for room in (0, (vault.path / "ledger.sqlite").stat().st_size + 4096):  # the journal fails, then the database
        with room_for(room), pytest.raises(OSError, match="nothing in it was changed"), vault.ledger() as ledger:
            ledger.append("requested")
            ledger.append("requested", people=["0" * 32] * 1000)
        with vault.ledger() as ledger:
            assert list(ledger.after(0)) == [first]
