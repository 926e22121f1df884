"""JSON with one object for each row: one to a line, or all in one list."""

import json
from typing import Any

from unlearnlab._errors import InputError
from unlearnlab.data.tables.cells import Cells
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.values import cells_of, check_cells

FIX = 'Save one object for each row, one to a line, as in {"age": 61, "outcome": "yes"}.'


def read_json(text: str, spec: TableData) -> Cells:
    if text.lstrip().startswith("["):
        unit = "row"
        rows = dict(enumerate(_parsed(text, 1, spec), start=1))
    else:
        unit = "line"
        lines = enumerate(text.split("\n"), start=1)
        rows = {number: _parsed(line, number, spec) for number, line in lines if line.strip()}
    for place, row in rows.items():
        if not isinstance(row, dict) or (row and all(isinstance(each, dict | list) for each in row.values())):
            raise InputError(f"data.path: {unit} {place} of {spec.path} is not one row of a table. {FIX}")
    names = list({name: None for row in rows.values() for name in row})
    check_cells(len(names) * len(rows), spec)
    try:
        return cells_of(names, [[row.get(name) for row in rows.values()] for name in names], list(rows), unit)
    except UnicodeError as error:  # JSON can spell half of a character
        raise InputError(f"data.path: {spec.path} holds a broken character ({error}). Correct it.") from None


def _parsed(text: str, line: int, spec: TableData) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", error)
        raise InputError(f"data.path: line {line} of {spec.path} is not valid JSON ({cause}). {FIX}") from None
