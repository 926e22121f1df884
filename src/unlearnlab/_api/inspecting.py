"""A look at a table, with no study and no home."""

import os
from pathlib import Path
from typing import Any

from unlearnlab._settings import Settings
from unlearnlab.data.tables.inspection import Inspection, inspect_table
from unlearnlab.data.tables.settings import TableData
from unlearnlab.study.errors import validated


class _DataKey(Settings):
    data: TableData


def inspect(path: str | os.PathLike[str], *, label: str, **settings: Any) -> Inspection:
    """How a study would read the file, given the other keys of `kind: table`."""
    data = {"path": Path(path).expanduser(), "label": label, **settings}
    return inspect_table(validated(_DataKey, {"data": data}, Path.cwd()).data)
