from collections import Counter

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from unlearnlab.data.dataset import dataset
from unlearnlab.data.encode import Encoder
from unlearnlab.data.split import Split

THESIS = np.repeat([0.01, 1, 5], [10, 20, 10])


def test_the_thesis_split():
    parts = Split(forget_temperature=0.01).assign(THESIS, 0)
    assert Counter(parts) == {"retain": 27, "forget": 5, "validation": 4, "test": 4}
    assert set(THESIS[parts == "forget"]) == {0.01}


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(15, 300), st.integers(0, 1000))
def test_reserving_peers_changes_only_retain_and_tuning_spares_the_candidates(people, seed):
    split, temperatures = Split(), np.full(people, np.nan)
    plain, reserved = split.assign(temperatures, seed), split.assign(temperatures, seed, reserve=True)
    assert np.array_equal(np.where(reserved == "peers", "retain", reserved), plain)
    assert (reserved == "peers").sum() == (plain == "forget").sum()
    tuning = split.assign(temperatures, seed + 1, spare=seed)
    assert not np.isin(reserved[tuning == "forget"], ["forget", "peers"]).any()
    assert np.array_equal(tuning == "test", plain == "test") and Counter(tuning) == Counter(plain)


def test_statistics_come_from_retained_rows_and_categories_from_all():
    features = pa.table({"age": [1.0, 3.0, None, 1000.0], "town": ["a", None, "a", "rare"], "flat": [7, 7, 7, 9]})
    data = dataset(features, pa.array(["10", "2", "2", "10"]), None)
    encoder = Encoder.fit(data, np.array([True, True, True, False]))
    encoded = encoder.encode(data)
    assert encoded.numeric.tolist() == [[-1, 0, 0], [1, 0, 0], [0, 1, 0], [998, 0, 2]]
    assert encoder.categories == {"town": ["a", "rare"]}
    assert (encoded.hot.ravel().tolist(), encoded.features) == ([3, 5, 3, 4], 6)
    assert encoded.label.tolist() == [1, 0, 0, 1]
    assert len(set(encoded.identity)) == 4
