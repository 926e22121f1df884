"""Stream a synthetic data set to a file, with its truth beside it."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
from pyarrow import csv, parquet

from unlearnlab._errors import InputError
from unlearnlab.synthesis.sample import batches, schema
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.synthesis.truth import Truth


def truth_path(path: Path) -> Path:
    """Where the truth of the table at `path` goes: data.csv gives data.truth.json."""
    return path.with_suffix(".truth.json")


def check_path(path: Path) -> None:
    """Refuse a path that cannot name a table. `write` does so too; this spares a fit."""
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise InputError(f"the format of {path} is unknown; end the name in .parquet or .csv")
    for each in (path, truth_path(path)):
        if each.is_dir():
            raise InputError(f"{each} is a folder; choose another name for the output")


def write(spec: SyntheticData, truth: Truth, seed: int, path: Path) -> int:
    """Write the table and its truth, and return the number of rows.

    Each file appears whole. An interruption can leave a table with no truth, but never beside an older one.
    """
    check_path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".unlearnlab-", suffix=".partial", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            rows = _stream(spec, truth, seed, draft)
            truth_path(draft).write_text(truth.to_json(), encoding="utf-8")
            truth_path(path).unlink(missing_ok=True)
            draft.replace(path)
            truth_path(draft).replace(truth_path(path))
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error}); choose a writable folder with room") from error
    return rows


def _stream(spec: SyntheticData, truth: Truth, seed: int, path: Path) -> int:
    rows = 0
    with pa.OSFile(str(path), "wb") as file, _writer(spec, file, path.suffix.lower()) as writer:
        for batch in batches(spec, truth, seed):
            writer.write_batch(batch)
            rows += batch.num_rows
    return rows


def _writer(spec: SyntheticData, file: pa.NativeFile, suffix: str) -> csv.CSVWriter | parquet.ParquetWriter:
    if suffix == ".csv":
        return csv.CSVWriter(file, schema(spec))
    # A dictionary of numbers that never repeat only costs time.
    unique = {column.name for column in spec.columns if column.kind == "continuous" and column.role != "fixed"}
    repeating = [name for name in schema(spec).names if name not in unique]
    return parquet.ParquetWriter(file, schema(spec), use_dictionary=repeating)
