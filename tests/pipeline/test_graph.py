"""What Prefect shows of a study, read back from its API."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import unlearnlab
from unlearnlab.store.artifacts import UnreachableError
from unlearnlab.store.home import Home
from unlearnlab.study import document
from unlearnlab.tasks.head_start import head_start
from unlearnlab.tasks.run import started
from unlearnlab.tasks.workers import Workers

FAULTY = """
import os, pathlib, signal, torch

def divide(model, retain, forget, validation):
    return 1 / 0

def allocate(model, retain, forget, validation):
    torch.empty(2**58)

def die(model, retain, forget, validation):
    os.kill(os.getpid(), signal.SIGKILL)

def fill_the_disk(model, retain, forget, validation):
    raise OSError(28, "No space left on device")

"""


@pytest.fixture
def faulty(tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY)
    return lambda name: {"kind": "custom", "function": f"{tmp_path}/faulty.py:{name}", "name": name}


@pytest.fixture
def shown(api, eventually):
    """The latest flow run of a name, and its tasks by name once the last of them has ended."""

    def read(name, last):
        latest = {"flow_runs": {"name": {"any_": [name]}} if name else {}, "sort": "START_TIME_DESC"}
        run = api.post("/flow_runs/filter", json=latest).json()[0]

        def ended():
            found = api.post("/task_runs/filter", json={"flow_runs": {"id": {"any_": [run["id"]]}}}).json()
            final = all(task["state_type"] in ("COMPLETED", "FAILED") for task in found)
            return final and any(task["name"].startswith(last) for task in found) and found

        return run, {task["name"]: task for task in eventually(ended, 60)}

    return read


def test_the_graph_has_names_edges_and_true_states(api, shown, tiny, faulty, tmp_path):
    study = tiny(name="a graph", methods=[*tiny()["methods"], faulty("divide")])
    assert unlearnlab.run(study, home=tmp_path).failures["method"].to_pylist() == ["divide"]
    run, tasks = shown("a graph", "publish")
    assert run["state_type"] == "COMPLETED" and run["parameters"]["document"]["name"] == "a graph"
    functions = {task["task_key"].partition("-")[0] for task in tasks.values()}
    expected = "fit_distributions sample_identities split_identities train_models unlearn_models observe attack publish"
    assert functions == set(expected.split())

    names = {task["id"]: name for name, task in tasks.items()}
    edges = {
        name: {names[each["id"]] for each in task["task_inputs"].get("wait_for", ())} for name, task in tasks.items()
    }
    assert edges["unlearn finetune, seeds 0-1"] == {"split identities, seeds 0-1", "train full and gold, seeds 0-1"}
    assert [name for name, before in edges.items() if not before] == ["fit distributions, seed 0"]
    assert {"unlearn", "gpu"} <= set(tasks["unlearn finetune, seeds 0-1"]["tags"])

    failed = tasks["unlearn divide, seeds 0-1"]
    assert "ZeroDivisionError" in failed["state"]["message"] and failed["run_count"] == 1
    assert Counter(task["state_name"] for task in tasks.values()) == {"Completed": len(tasks) - 1, "Failed": 1}
    bars = api.post("/artifacts/filter", json={"artifacts": {"flow_run_id": {"any_": [run["id"]]}}}).json()
    progress = {each["description"]: each["data"] for each in bars if each["type"] == "progress"}
    assert progress["train: 4 to compute"] == 100

    unlearnlab.run(tiny(name="a graph"), home=tmp_path)
    _, tasks = shown("a graph", "publish")
    assert {name for name, task in tasks.items() if task["state_name"] != "Cached"} == {"publish a graph"}


def test_a_passing_fault_is_tried_again(shown, tiny, computed, tmp_path, monkeypatch):
    compute = Workers.compute
    faults = [UnreachableError("the store does not answer")]

    def flaky(self, store, jobs):
        if jobs[0].name == "split" and faults:
            raise faults.pop()
        compute(self, store, jobs)

    monkeypatch.setattr(Workers, "compute", flaky)
    assert not computed(tiny(), tmp_path).rows("failures")
    _, tasks = shown(None, "attack")
    assert {name for name, task in tasks.items() if task["run_count"] > 1} == {"split identities, seeds 0-1"}


def test_a_study_beyond_the_limit_on_parameters_runs(api, tiny, tmp_path):
    (tmp_path / "wide.py").write_text("def unlearn(model, retain, forget, validation, text):\n    pass\n")
    wide = {"kind": "custom", "function": f"{tmp_path}/wide.py:unlearn", "params": {"text": "x " * 300_000}}
    result = unlearnlab.run(tiny(methods=[wide], seeds=1), home=tmp_path)
    assert "custom changed nothing: every weight is as it was before." in repr(result)


def test_a_killed_worker_gets_one_line(api, tiny, faulty, tmp_path):
    with pytest.raises(OSError, match=r"^a worker was killed in the stage unlearn, [^\n]*UNLEARNLAB_WORKERS[^\n]*$"):
        unlearnlab.run(tiny(methods=[faulty("die")], seeds=1), home=tmp_path)
    assert len(list(tmp_path.glob("store/train/*weights*"))) == 2


def test_a_method_is_blamed_for_its_memory_and_not_for_the_disk(tiny, computed, faulty, tmp_path):
    (failure,) = computed(tiny(methods=[faulty("allocate")]), tmp_path).rows("failures")
    assert failure["reason"] == "one model alone ran out of memory; lower batch_size, or use a smaller model"
    with pytest.raises(OSError, match="No space left"):
        computed(tiny(methods=[faulty("fill_the_disk")]), tmp_path)


def test_work_begins_without_a_server_and_stops_when_the_flow_takes_over(tiny, eventually, tmp_path, monkeypatch):
    monkeypatch.setenv("UNLEARNLAB_WORKERS", "1")
    threads = set(threading.enumerate())
    with started(*document.read(tiny()), Home(tmp_path)) as run:
        with head_start(run):
            (feeder,) = (each for each in set(threading.enumerate()) - threads if each.name == "head start")
            eventually(lambda: list(tmp_path.glob("store/train/*.json")))
        assert not feeder.is_alive()
        trainings = [job for job in run.plan.jobs.values() if job.name == "train"]
        assert run.workers.take_over(trainings) == {job.key for job in trainings}
        assert all(run.home.store.has(job.key) for job in trainings)


def test_tasks_that_start_while_others_write_are_not_turned_away(api):
    def started(_):
        api.post("/artifacts/", json={"type": "progress", "data": 0.0})
        slots = {"names": ["tag:cpu"], "slots": 1, "mode": "concurrency"}
        return api.post("/v2/concurrency_limits/increment-with-lease", json=slots).status_code

    with ThreadPoolExecutor(6) as threads:
        assert set(threads.map(started, range(60))) == {200}
