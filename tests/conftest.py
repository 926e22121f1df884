import copy
from pathlib import Path

import numpy as np
import pytest

from unlearnlab.data.encode import Encoded
from unlearnlab.models.trainer import one_thread
from unlearnlab.store.artifacts import Store
from unlearnlab.study import document
from unlearnlab.study.planner import make_plan
from unlearnlab.study.recipe import STEPS
from unlearnlab.tasks.blocks import compute, write_blocks
from unlearnlab.tasks.results import record_of

TINY = {
    "name": "tiny",
    "data": {"kind": "synthetic", "kl": 10, "rows_per_identity": 12},
    "split": {"forget_temperature": 0.01},
    "model": {"hidden": [16, 16], "epochs": 4, "lr": 0.01},
    "device": "cpu",
    "methods": [{"kind": "finetune", "epochs": 1}],
    "seeds": 2,
}


@pytest.fixture(autouse=True, scope="session")
def _one_thread():
    with one_thread():
        yield


@pytest.fixture(scope="session")
def tiny():
    """A study that takes a moment, with some of its keys replaced."""
    return lambda **keys: copy.deepcopy(TINY | keys)


@pytest.fixture(scope="session")
def computed():
    """Plan a study and make its artifacts in this process. tests/pipeline runs the same steps through Prefect."""

    def run(study, home, overrides=None, workers=1):
        store, plan = Store(str(home / "store")), make_plan(*document.read(study, overrides))
        missing = {key for key in plan.recipes if not store.has(key)}
        for step in STEPS:
            for block in write_blocks(store, [each for each in plan.recipes.values() if each.step == step], workers):
                compute(store.address, block)
        return record_of(store, plan, missing)

    return run


@pytest.fixture(scope="session")
def made():
    """How many artifacts each stage of a record computed."""

    def counts(stages):
        rows = stages.to_pylist() if hasattr(stages, "to_pylist") else stages.rows("stages")
        totals = {row["stage"]: sum(each["computed"] for each in rows if each["stage"] == row["stage"]) for row in rows}
        return {stage: count for stage, count in totals.items() if count}

    return counts


@pytest.fixture(scope="session")
def blobs():
    """Three overlapping classes, ten rows to an identity."""

    def draw(rows=400, seed=0):
        rng = np.random.default_rng(seed)
        y = rng.integers(3, size=rows)
        x = (rng.normal(size=(rows, 5)) + 1.5 * np.eye(3, 5)[y]).astype(np.float32)
        names = np.array([f"p{i // 10}" for i in range(rows)], object)
        return Encoded(x, np.zeros((rows, 0), np.int64), y, names, 5, 3)

    return draw


@pytest.fixture(scope="session")
def public_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public tables are not in ../shared/data")
    return folder
