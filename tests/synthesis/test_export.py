"""Files hold the sampled rows exactly, and appear whole."""

import subprocess
import sys

import pytest
from pyarrow import csv, parquet

from unlearnlab._errors import InputError
from unlearnlab.synthesis import Truth, export
from unlearnlab.synthesis.fit import fit
from unlearnlab.synthesis.sample import batches, sample
from unlearnlab.synthesis.settings import SyntheticData

SPEC = SyntheticData(
    attributes=[
        {"role": "fixed", "center": 170},
        {"kind": "ordinal", "bins": 3},
        {"name": "city, state", "kind": "categorical", "values": ['a "b"', "c,d"]},
    ],
    identities_per_class=2,
    rows_per_identity=12_000,
)


@pytest.fixture(scope="module")
def truth():
    return fit(SPEC, 0)


@pytest.mark.parametrize("name", ["data.v2.csv", "data.v2.parquet"])
def test_the_file_holds_the_sample_and_the_truth_is_beside_it(tmp_path, truth, name):
    path, expected = tmp_path / "new" / name, sample(SPEC, truth, 3)
    assert export.write(SPEC, truth, 3, path) == 72_000
    table = csv.read_csv(path).cast(expected.schema) if name.endswith("csv") else parquet.read_table(path)
    assert table.equals(expected)
    assert Truth.from_json(path.with_name("data.v2.truth.json").read_text()) == truth
    assert len(list(path.parent.iterdir())) == 2


def test_an_interrupted_write_leaves_the_earlier_files(tmp_path, truth, monkeypatch):
    def interrupted(*arguments):
        yield next(batches(*arguments))
        raise KeyboardInterrupt

    export.write(SPEC, truth, 0, tmp_path / "data.parquet")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(export, "batches", interrupted)
    with pytest.raises(KeyboardInterrupt):
        export.write(SPEC, fit(SPEC, 1), 1, tmp_path / "data.parquet")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("data.xlsx", ".parquet or .csv"),
        ("folder.csv", "is a folder"),
        ("file/data.csv", "cannot be written"),
    ],
)
def test_a_bad_path_is_refused(tmp_path, truth, name, message):
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=message):
        export.write(SPEC, truth, 0, tmp_path / name)


def test_generating_does_not_import_torch():
    code = "import sys, unlearnlab.synthesis.fit, unlearnlab.synthesis.export; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
