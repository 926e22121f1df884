"""A look at a table, with no study and no home."""

import os
from pathlib import Path
from typing import Any

from unlearnlab._api.frames import Table
from unlearnlab._api.given import given
from unlearnlab._settings import Settings
from unlearnlab.data.tables.inspection import Inspection, inspect_table
from unlearnlab.data.tables.settings import TableData
from unlearnlab.study.errors import validated


class _DataKey(Settings):
    """Checks `data` alone, under that key, so that a message names `data.KEY` as it does for a study."""

    data: TableData


def inspect(path: str | os.PathLike[str] | Table, *, label: str, **settings: Any) -> Inspection:
    """How a study would read the file, DataFrame or Arrow table, given the other keys of `kind: table`."""
    if isinstance(path, str | os.PathLike):
        return _inspected({"data": {"path": Path(path).expanduser(), "label": label, **settings}})
    with given({"data": {"path": path, "label": label, **settings}}, None) as study:
        return _inspected(study.document)


def _inspected(values: dict[str, Any]) -> Inspection:
    return inspect_table(validated(_DataKey, values, Path.cwd()).data)
