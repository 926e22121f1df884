"""Reading what earlier runs recorded."""

import os
from pathlib import Path

import pyarrow as pa

from unlearnlab._errors import InputError
from unlearnlab.store import record, views
from unlearnlab.store.home import Home

_Path = str | os.PathLike[str]


def query(sql: str, *, home: _Path | None = None, run: str | None = None) -> pa.Table:
    """Run SQL on the views, which show each study's latest run, or only the `run` that the view `runs` names."""
    return views.query(Home.at(home).store, sql, run)


def write_report(study: str, folder: _Path | None = None, *, home: _Path | None = None) -> Path:
    """Write the report of a study's latest run, and return the path of its page."""
    from unlearnlab.report.page import write_report as write

    place = Home.at(home)
    stored = record.load(place.store, record.latest_of(place.store, study))
    if folder is not None and Path(folder).is_file():
        raise InputError(f"{folder} is a file; name a folder, and the page becomes its index.html")
    return write(stored, place.report_folder(study) if folder is None else Path(folder).resolve())


def mirror_all(home: _Path | None = None) -> tuple[int, str]:
    """Log every intact run that MLflow lacks. Returns the number of runs, and MLflow's address."""
    from tempfile import TemporaryDirectory

    from unlearnlab.report.page import write_report as write
    from unlearnlab.store.mirror import mirror

    place = Home.at(home)
    keys = [key for key in place.store.keys("record") if place.store.has(key, verify=True)]
    distinct = {stored.content: stored for stored in (record.load(place.store, key) for key in keys)}
    for stored in distinct.values():
        with TemporaryDirectory() as folder:
            mirror(place, stored, write(stored, Path(folder)))
    return len(distinct), place.tracking_uri
