"""The measure by which `benchmarks/twin_experiment.py` ranks methods."""

import runpy
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.mark.parametrize("shift", [0, 1, 10, 20])
def test_it_finds_the_shift_that_was_planted_also_past_an_auc_of_one(shift, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    separation = runpy.run_path(str(BENCHMARKS / "twin_experiment.py"))["separation"]
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2, 8, 2000))
    scores[0] += shift
    each_persons_level = 5 * rng.normal(size=2000)
    assert separation(3 * (scores + each_persons_level)) == pytest.approx(shift, rel=0.02, abs=0.04)
