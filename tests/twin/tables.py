"""Tables whose truth is known, for the tests of twins."""

import numpy as np
import pyarrow as pa

from unlearnlab.data.tables.table import CleanTable


def clean(columns, label, identity=None):
    as_text = None if identity is None else pa.array(identity).cast(pa.string())
    features = pa.table({name: pa.array(each, from_pandas=True) for name, each in columns.items()})
    types = [pa.string() if each.type == pa.string() else pa.float64() for each in features.columns]
    features = features.cast(pa.schema(zip(columns, types, strict=True)))
    keys = {"label": "label"} | ({} if identity is None else {"identity": "person"})
    return CleanTable(features, pa.array(label).cast(pa.string()), as_text, (), keys=keys)


def panel(people=400, seed=0):
    """Columns of every kind, for people of 1 to 12 rows whose label seldom changes."""
    rng = np.random.default_rng(seed)
    person = np.arange(people).repeat(rng.integers(1, 13, people))
    rows = len(person)

    def own():
        return rng.standard_normal(people)[person]

    school = own()
    leaning = 1.5 * own() + school
    label = leaning + 0.6 * rng.standard_normal(rows) > 0.5
    return {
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
        "label": np.where(label, "yes", "no"),
    }
