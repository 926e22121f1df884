"""Tables whose truth is known, for the tests of twins."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

import unlearnlab
from unlearnlab.twin import fitted, generators, matching


@pytest.fixture
def roughly(monkeypatch):
    """Fits take a moment, for the tests that are not about how close they come."""
    monkeypatch.setattr(matching, "_ROUNDS", 2)
    monkeypatch.setattr(matching, "_ROWS", 1_000)
    monkeypatch.setattr(fitted, "separation", lambda *_: 1.0)
    monkeypatch.setattr(generators, "_REFERENCE_ROWS", 5_000)


@pytest.fixture(scope="session")
def panel():
    """Columns of every kind, for 600 people of 1 to 12 rows whose label seldom changes."""
    rng = np.random.default_rng(0)
    people = 600
    person = np.arange(people).repeat(rng.integers(1, 13, people))
    rows = len(person)

    def own():
        return rng.standard_normal(people)[person]

    school = own()
    label = 1.5 * own() + school + 0.6 * rng.standard_normal(rows) > 0.5
    columns = {
        "person": [f"p{each}" for each in person],
        "school": np.round(12 + 2 * school).astype(int),
        "sex": np.where(own() + 0.5 * school > 0.8, "f", "m"),
        "town": own() + 0.2 * rng.standard_normal(rows) > 0,
        "income": np.round(np.exp(3 + 0.5 * own() + 0.3 * rng.standard_normal(rows) + 0.4 * label), 2),
        "visits": rng.poisson(np.exp(0.5 * own())),
        "weight": np.where(rng.random(rows) < 0.2 + 0.3 * label, np.nan, np.round(70 + 9 * own(), 1)),
        "ward": np.array(["a", "b", "c", "d"])[(rng.gumbel(size=(rows, 4)) + np.outer(label, [1, 0, 0, -1])).argmax(1)],
        "day": np.datetime64("2020-01-01") + rng.integers(0, 700, rows),
        "site": np.full(rows, "north"),
        "member": np.where(label, "yes", "no"),
    }
    return pa.table({name: pa.array(each, from_pandas=True) for name, each in columns.items()})


@pytest.fixture(scope="session")
def panel_twin(panel):
    return unlearnlab.fit_twin(panel, label="member", identity="person")


@pytest.fixture
def visits(panel, tmp_path):
    """A file of the panel's first 300 rows, which are of 50 people."""
    csv.write_csv(panel.slice(0, 300), tmp_path / "visits.csv")
    return tmp_path / "visits.csv"
