import copy
import os
import threading
from concurrent.futures import Future
from graphlib import TopologicalSorter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from unlearnlab._startup import collect_less
from unlearnlab.data.encode import Encoded
from unlearnlab.deployments.embedded import connected, server
from unlearnlab.models.trainer import one_thread
from unlearnlab.stages.stage import compute
from unlearnlab.store.home import Home
from unlearnlab.study import document
from unlearnlab.study.planner import make_plan
from unlearnlab.study.results import record_of
from unlearnlab.tasks.blocks import dealt
from unlearnlab.tasks.run import started
from unlearnlab.tasks.workers import Workers

collect_less()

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


@pytest.fixture(autouse=True)
def _own_environment():
    """Libraries write to the environment, and the next test of this process must not inherit that."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def registered():
    """The model in production, as a user of MLflow gets it."""

    def load(home, name):
        import mlflow

        with mock.patch.dict(os.environ, MLFLOW_TRACKING_URI=home.tracking_uri, MLFLOW_REGISTRY_URI=home.tracking_uri):
            return mlflow.pyfunc.load_model(f"models:/{name}@production")

    return load


@pytest.fixture(scope="session")
def tiny():
    """A study that takes a moment, with some of its keys replaced."""
    return lambda **keys: copy.deepcopy(TINY | keys)


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """The client settings of one server for all tests, which would each start their own."""
    with server(Home(tmp_path_factory.mktemp("prefect"))) as wait:
        yield wait()


@pytest.fixture(scope="session")
def computed(prefect_server, tmp_path_factory):
    """The record that the real flow gives, before it is published.

    Jobs run in this process, one block at a time, which saves each test the start of a worker and lets it patch them.
    """
    scratch = Home(tmp_path_factory.mktemp("client"))
    lock = threading.Lock()

    def submit(workers, cuda, function, *arguments):
        with lock:
            (future := Future()).set_result(function(*arguments))
        return future

    def run(study, home, overrides=None, workers=1):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Workers, "submit", submit)
            for name, value in (prefect_server | {"UNLEARNLAB_WORKERS": str(workers)}).items():
                patch.setenv(name, value)
            with started(*document.read(study, overrides), Home(home)) as run, connected(scratch):
                from prefect import flow

                from unlearnlab.flows.study import recorded

                found = []
                flow(lambda: found.append(recorded(run, None)[0]), name="test")()
        return found[0]

    return run


@pytest.fixture(scope="session")
def quickly():
    """As `computed`, without Prefect, for the tests that are not about the flow."""

    def run(study, home):
        plan = make_plan(*document.read(study))
        store = Home(home).store
        missing = plan.missing(store)
        for wave in plan.waves(missing):
            for block in dealt(wave, 1):
                compute(store, block)
        return record_of(store, plan, missing)

    return run


@pytest.fixture(scope="session")
def manifests():
    """Each job of a study with its manifest, computed without Prefect in the blocks that so many workers would get."""

    def run(study, folder, workers=1):
        jobs = make_plan(*document.read(study)).jobs
        store = Home(folder).store
        order = TopologicalSorter({key: job.needs for key, job in jobs.items()})
        order.prepare()
        while ready := order.get_ready():
            for block in dealt([jobs[key] for key in ready], workers):
                compute(store, block)
            order.done(*ready)
        return [(job, store.manifest(key)) for key, job in jobs.items()]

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
