"""The counts of ranks, in C and in numpy, against binary searches."""

import shutil

import numpy as np
import pytest

from unlearnlab.audit import ranks

LARGEST = np.finfo(np.float32).max
SCORES = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "tied": lambda rng, size: (3 * rng.standard_normal(size)).round(),  # holds both 0 and −0
    "constant": lambda rng, size: np.full(size, 0.25),
    "adjacent": lambda rng, size: 1 + rng.integers(-3_000, 3_000, size) * 2.0**-23,
    "of every magnitude": lambda rng, size: rng.choice([-1, 1], size) * 10 ** rng.uniform(-45, 38, size),
    "extreme": lambda rng, size: rng.choice([-np.inf, -LARGEST, -1e-45, 0, 1e-45, LARGEST, np.inf], size),
}


@pytest.fixture(autouse=True, params=["c", "numpy"])
def _counting(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr(ranks, "COMPILED", False)
    elif not ranks.COMPILED:
        assert not shutil.which("cc"), "there is a compiler, and _ranks.c was not built: run `make install`"
        pytest.skip("there is no compiler")


@pytest.mark.parametrize("size", [1, 7, 1_000, 30_001])
@pytest.mark.parametrize("name", SCORES)
def test_a_score_beats_the_lower_ones_of_the_other_side_and_half_its_equals(name, size):
    scores = SCORES[name](np.random.default_rng(size), (size, 2)).astype(np.float32).T  # not contiguous
    expected = [
        (others.searchsorted(own, "left") + others.searchsorted(own, "right")) / 2
        for own, others in zip(scores, np.sort(scores[::-1]), strict=True)
    ]
    np.testing.assert_array_equal(ranks.wins(scores), expected)


@pytest.mark.parametrize(("size", "bars"), [(0, 3), (5, 0), (1, 1), (8, 2), (13, 7), (501, 1_024)])
@pytest.mark.parametrize("name", SCORES)
def test_bars_count_only_if_they_are_strictly_below(name, size, bars):
    rng = np.random.default_rng(size)
    values = SCORES[name](rng, (3, size))
    bars = np.sort(SCORES[name](rng, (3, bars)))
    expected = (bars.astype(np.float32)[:, None] < values.astype(np.float32)[..., None]).sum(axis=2)
    np.testing.assert_array_equal(ranks.count_below(values, bars), expected)
