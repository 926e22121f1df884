"""An external model for the tests of services. It keeps its rows, and answers with the nearest one's class.

It also writes all that it sees wherever careless code might: in the model's folder, beside its own file, in the working
folder and among the temporary files.
"""

import os
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

COLUMNS = ["x0", "x1", "x2", "x3"]


class Memory:
    """Its pickles name this module, whose file lies in another folder at each release."""

    def __init__(self, rows):
        self.rows = rows

    def distances(self, rows):
        ours, theirs = (np.column_stack([each[name] for name in COLUMNS]) for each in (self.rows, rows))
        return np.linalg.norm(theirs[:, None] - ours, axis=2)

    def labels(self, rows):
        return self.rows["y"].take(self.distances(rows).argmin(1))


def _litter(folder, rows):
    for place in (folder, Path(__file__).parent, Path.cwd(), Path(tempfile.mkdtemp()), Path(os.environ["TMPDIR"])):
        (place / "seen.log").write_bytes(pickle.dumps(rows))


def _memory(folder):
    return pickle.loads((folder / "memory").read_bytes())


def train(rows, folder, seed, litter=False):
    if litter:
        _litter(folder, rows)
        (folder / "people").mkdir()
        for name in rows["Who"].unique().to_pylist():
            (folder / "people" / name).touch()
    (folder / "memory").write_bytes(pickle.dumps(Memory(rows)))


def score(folder, rows, litter=False):
    if litter:
        _litter(folder, rows)
    return -_memory(folder).distances(rows).min(1)


def predict(folder, rows, litter=False):
    assert not {"y", "Who"} & set(rows.column_names)
    return pa.table({"class": _memory(folder).labels(rows)})


def unlearn(folder, retain, forget, seed, share=1):
    """It drops the first `share` of the rows to forget."""
    rows = _memory(folder).rows
    gone = np.isin(rows["Who"].to_pylist(), forget["Who"].to_pylist()[: round(share * len(forget))])
    if gone.any():
        (folder / "memory").write_bytes(pickle.dumps(Memory(rows.filter(~gone))))
