"""The files of SPSS, Stata and SAS, which pyreadstat reads."""

import io
from collections import Counter
from typing import Any

import numpy as np

from unlearnlab._errors import InputError
from unlearnlab.data.tables.cells import Cells
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.values import cells_of, check_cells, spelt

PROGRAMS = {"sav": "SPSS", "por": "SPSS", "dta": "Stata", "sas7bdat": "SAS", "xport": "SAS"}


def read_statistical(content: bytes, kind: str, spec: TableData) -> Cells:
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            f"data.path: {spec.path} was saved by {PROGRAMS[kind]}, and reading it needs the extra `stats`. "
            "Run `pip install pyreadstat`, or save the table as CSV."
        ) from None
    read = getattr(pyreadstat, f"read_{kind}")
    options = {"output_format": "dict"} | (
        {} if spec.encoding == "utf-8" or kind == "por" else {"encoding": spec.encoding}
    )
    try:
        _, about = read(io.BytesIO(content), metadataonly=True, **options)
        check_cells((about.number_rows or 0) * about.number_columns, spec)
        values, about = read(io.BytesIO(content), **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        raise InputError(
            f"data.path: {spec.path} cannot be read as a file of {PROGRAMS[kind]} ({error}). Save it again or, if "
            "it is about a character, set data.encoding."
        ) from None
    columns = [_shown(list(column), name, about) for name, column in values.items()]
    return cells_of([name or "" for name in values], columns, range(1, max(map(len, columns), default=0) + 1), "row")


def _shown(column: list[Any], name: str, about: Any) -> list[Any]:
    """The values as they are shown: a label in place of its code, and 2.6 for a single-precision 2.5999999."""
    labels = about.variable_value_labels.get(name, {})
    uses = Counter(labels.values())
    # Two codes with one label stay apart, since they may be two people.
    shown = {code: f"{label} ({spelt(code)})" if uses[label] > 1 else label for code, label in labels.items() if label}
    if about.readstat_variable_types[name] == "float":
        column = [float(str(np.float32(each))) if isinstance(each, float) else each for each in column]
    return [shown.get(each, each) for each in column]
