"""Designing and judging an audit on files, for models that are trained elsewhere."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import numpy as np

from unlearnlab._errors import InputError, not_written
from unlearnlab._files import write_whole
from unlearnlab._words import counted, quoted
from unlearnlab.audit.designing import Design, audit_of, design
from unlearnlab.audit.judgement import VIEWS
from unlearnlab.audit.judging import judged
from unlearnlab.data.tables.columns import spelling_notes
from unlearnlab.data.tables.named_columns import NamedColumns
from unlearnlab.report.publishing import publish_record
from unlearnlab.store import claims, record
from unlearnlab.store.home import Home
from unlearnlab.store.keys import digest, digest_of
from unlearnlab.study.design_file import design_bytes, read_design
from unlearnlab.study.score_file import read_scores

_LONGEST_NAME = 200  # as for a study
_PACKAGES = ("unlearnlab", "numpy", "scipy", "pyarrow", "duckdb", "mlflow")


def write_design(
    people: Path, identity: str, models: int, seed: int, output: Path, options: Mapping[str, str]
) -> tuple[Design, list[str]]:
    """Draw a design for the people in a table, and write it. Returns it with the notes that the user should see."""
    if output.is_dir() or output.suffix.lower() in (".xlsx", ".xls", ".ods", ".json", ".gz", ".zip"):
        raise InputError(f"a design cannot be written as {output}; name a .csv or a .parquet file")
    if output.exists() and people.exists() and output.samefile(people):
        raise InputError(f"{output} is the file of people, which would be lost; give -o another name")
    table = NamedColumns.read(people, identity, options)
    column = table.ids(identity, table.spec.gaps)
    names = column.values.to_pylist()
    notes = [*table.cells.notes, *spelling_notes(column)]
    if blank := column.codes.null_count:
        first = table.where(int(np.argmax(column.codes.is_null())))
        rows = counted(blank, "row")
        notes.append(f"Left out {rows} whose {column.name} is blank or means missing; the first is {first}.")
    drawn = design(names, models, seed)
    as_parquet = output.suffix.lower() == ".parquet"
    if not as_parquet and (formulas := [name for name in names if name.startswith(("=", "+", "@"))]):
        notes.append(
            f"Ids such as {quoted(formulas, 1)} are written as they are, so that your training job finds them. "
            f"Do not open {output} in a spreadsheet, which would run them as formulas."
        )
    content = design_bytes(drawn, as_parquet)
    if output.is_file() and output.stat().st_size and output.read_bytes() != content:
        raise InputError(
            f"{output} exists and holds something else, and models may have been trained by it; delete it, or give "
            "-o another name"
        )
    try:
        write_whole(output, content)
    except OSError as error:
        raise not_written(str(output), error) from error
    return drawn, notes


def judge_files(
    design_path: Path, scores_path: Path, name: str, home: Home, options: Mapping[str, str], **settings: float
) -> record.Record:
    """Store the record, write its report and copy it to MLflow. `settings` are those of `audit`."""
    if not name.strip() or len(name) > _LONGEST_NAME:
        raise InputError(f"--name must have 1 to {_LONGEST_NAME} characters")
    store = home.store
    numbered = read_design(design_path)
    audit = audit_of(models=len(numbered.models), **settings)
    found = read_scores(scores_path, numbered, options)
    result = judged(numbered.design, numbered.models, found.identity, found.scores, audit, name, found.notes)
    tables = record.tables_from({}) | {view: getattr(result, view) for view in (*VIEWS, "comparisons")}
    ran = {"name": name, "model": {"kind": "scores"}, "audit": audit.model_dump(include={"models", *settings})}
    files = {"design": _about(design_path), "scores": _about(scores_path)}
    description = (
        f"Scores that were computed elsewhere, from {scores_path.name}: {len(found.identity):,} rows of "
        f"{len(numbered.design.candidates):,} candidates, under {counted(audit.models, 'model')}."
    )
    stored = record.Record(
        name,
        description,
        record.now(),
        digest_of([ran, files, result.verdicts.to_pylist(), result.audits.to_pylist()]),
        {package: version(package) for package in _PACKAGES} | {"python": platform.python_version()},
        {"name": name, **files, **options},
        [record.CellRecord("", {}, ran | files, {}, [], None, list(result.notes))],
        tables,
    )
    with claims.running(store):
        record.save(store, stored)
        publish_record(home, stored)
    return stored


def _about(path: Path) -> dict[str, str]:
    return {"file": path.name, "digest": digest(path.read_bytes())}
