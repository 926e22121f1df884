"""Weka's ARFF files, dense or sparse.

SciPy's reader refuses string attributes and sparse rows, and liac-arff refuses dates.
"""

import re

import numpy as np
import pyarrow as pa

from unlearnlab._errors import InputError
from unlearnlab.data.tables.cells import Cells
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.values import check_cells

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
TOKEN = re.compile(rf"{QUOTED}|%.*|[{{}},]|[^\s{{}},%]+")  # a value, a comment or a punctuation mark
NUMERIC = ("numeric", "real", "integer")
ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def read_arff(text: str, spec: TableData) -> Cells:
    lines = ((number, line.strip()) for number, line in enumerate(text.split("\n"), start=1))
    names = []
    types = []  # each as its tokens: ["numeric"], or ["{", "yes", "no", "}"]
    for _, line in lines:
        if line.lower().startswith("@data"):
            break
        if attribute := ATTRIBUTE.match(line):
            names.append(_unquoted(attribute[1]))
            types.append(_tokens(attribute[2]) or [""])
    numbers = frozenset(i for i, kind in enumerate(types) if kind[0].lower() in NUMERIC)
    # A sparse row leaves out zeros, and the first value of a nominal attribute counts as its zero.
    zeros = ["0" if i in numbers else "".join(kind[1:2]) if kind[0] == "{" else "?" for i, kind in enumerate(types)]
    rows = {}
    for number, line in lines:
        if tokens := _tokens(line):
            rows[number] = _sparse(tokens, zeros) if tokens[0] == "{" else tokens
            check_cells(len(rows) * len(names), spec)
            if len(rows[number]) != len(names):
                raise InputError(
                    f"data.path: line {number} of {spec.path}, which starts {line[:30]!r}, does not fit the file's "
                    f"{len(names)} attributes. Quote any value that holds a space, and remove any row weights."
                )
    columns = [pa.array(map(_unquoted, column), pa.string()) for column in zip(*rows.values(), strict=True)]
    return Cells(names, columns, np.array(list(rows), np.int64), "line", numbers=numbers)


def _tokens(line: str) -> list[str]:
    return [token for token in TOKEN.findall(line) if token[0] not in ",%"]


def _sparse(tokens: list[str], zeros: list[str]) -> list[str]:
    """The whole row for one such as `{0 1.5, 3 yes}`, or an empty row if it is malformed."""
    row = list(zeros)
    if tokens[-1] != "}" or len(tokens) % 2:
        return []
    for index, value in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        if not index.isdecimal() or int(index) >= len(row):
            return []
        row[int(index)] = value
    return row


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return "" if token == "?" else token
    return re.sub(r"\\(.)", lambda found: ESCAPES.get(found[1], found[1]), token[1:-1])
