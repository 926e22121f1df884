"""Whole runs, against real Prefect servers and MLflow."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager

import httpx
import pytest

import unlearnlab
from unlearnlab.deployments.embedded import server
from unlearnlab.store.home import Home

PAUSING = """
import pathlib, time

def unlearn(model, retain, forget, validation):
    folder = pathlib.Path(__file__).parent
    if (folder / "pause").exists():
        (folder / "paused").touch()
        time.sleep(600)
"""


def numbers(metrics):
    return [row for row in metrics.to_pylist() if row["metric"] != "seconds"]


def eventually(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


@pytest.fixture(scope="module")
def prefect(tmp_path_factory):
    with server(Home(tmp_path_factory.mktemp("server"))) as wait:
        yield wait()


@pytest.fixture
def api(prefect, monkeypatch):
    """Runs in this process use the shared server."""
    for name, value in (prefect | {"UNLEARNLAB_WORKERS": "1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    login = tuple(prefect["PREFECT_API_AUTH_STRING"].split(":"))
    with httpx.Client(base_url=prefect["PREFECT_API_URL"], auth=login, trust_env=False) as client:
        yield client


@contextmanager
def command(folder, *arguments):
    """The command line as a new user has it: nothing configured, and an empty home folder."""
    ours = ("PREFECT", "MLFLOW", "UNLEARNLAB")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    environment |= {"HOME": str(folder / "user"), "UNLEARNLAB_WORKERS": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-m", "unlearnlab", *arguments], cwd=folder, env=environment, **pipes
    ) as run:
        try:
            yield run
        finally:
            run.kill()


def test_caching_and_repair(api, tiny, made, computed, tmp_path):
    def states():
        return Counter(run["state_name"] for run in api.post("/task_runs/filter", json={}).json())

    study = tiny()
    assert unlearnlab.dry_run(study, home=tmp_path).to_pylist()[3] == {"stage": "train", "to_compute": 4, "cached": 0}
    assert not list(tmp_path.iterdir())
    first = unlearnlab.run(study, home=tmp_path)
    assert made(first.stages) == {"fit": 1, "sample": 1, "split": 2, "train": 4, "unlearn": 2, "attack": 6}
    assert numbers(first.metrics) == numbers(computed(study, tmp_path / "plain").tables["metrics"])
    assert "finetune" in first.report.read_text() and str(first.report) in repr(first)
    flows = api.post("/flow_runs/filter", json={}).json()
    children = [run["parameters"] for run in flows if run["parent_task_run_id"]]
    assert len(children) == 2 and all(set(each) == {"store", "blocks"} for each in children)

    second = unlearnlab.run(study, home=tmp_path)
    assert made(second.stages) == {} and second.metrics == first.metrics
    eventually(lambda: states()["Cached"] == 6, 60)
    assert sum(unlearnlab.dry_run(study, home=tmp_path)["to_compute"].to_pylist()) == 0

    min(tmp_path.glob("store/train/*weights*")).unlink()
    for path in (min(tmp_path.glob("store/sample/*.parquet")), min(tmp_path.glob("store/unlearn/*.json"))):
        path.write_bytes(path.read_bytes()[:100])
    for path in (*tmp_path.glob("prefect/results/*"), *tmp_path.glob("store/block/*recipes*")):
        path.write_bytes(path.read_bytes()[:20])
    repaired = unlearnlab.run(study, home=tmp_path)
    assert made(repaired.stages) == {"sample": 1, "train": 1, "unlearn": 1}
    assert numbers(repaired.metrics) == numbers(first.metrics)


def test_the_embedded_server_wants_its_password_and_serves_no_other_origin(api):
    assert httpx.post(f"{api.base_url}flows/filter", trust_env=False).status_code == 401
    assert api.base_url.host == "127.0.0.1"
    reply = api.post("/flows/filter", json={}, headers={"Origin": "http://other.test"})
    assert "access-control-allow-origin" not in reply.headers


def test_after_kill_9_two_runs_at_once_give_the_undisturbed_numbers(tiny, computed, tmp_path):
    (tmp_path / "pausing.py").write_text(PAUSING)
    methods = ["finetune", {"kind": "custom", "function": "pausing.py:unlearn"}]
    (tmp_path / "study.yaml").write_text(json.dumps(tiny(methods=methods)))
    undisturbed = computed(tmp_path / "study.yaml", tmp_path / "plain")
    (tmp_path / "pause").touch()
    with command(tmp_path, "run", "study.yaml") as run:
        eventually(lambda: (tmp_path / "paused").exists() or run.poll() is not None)
        run.send_signal(signal.SIGKILL)
        run.communicate(timeout=60)  # its workers hold the pipes, so this waits for them to leave too
        assert run.returncode == -signal.SIGKILL
    (tmp_path / "pause").unlink()

    with command(tmp_path, "run", "study.yaml") as one, command(tmp_path, "run", "study.yaml") as other:
        outputs = [run.communicate(timeout=300) for run in (one, other)]
        assert (one.returncode, other.returncode) == (0, 0), outputs
    home = tmp_path / ".unlearnlab"
    assert outputs[0][0] == outputs[1][0]
    assert outputs[0][0].endswith(f"Report: {home / 'reports' / 'tiny' / 'index.html'}\n")
    assert all(line.startswith(("unlearn", "attack")) for _, errors in outputs for line in errors.splitlines()), outputs
    assert numbers(unlearnlab.query("from metrics", home=home)) == numbers(undisturbed.tables["metrics"])
    assert not (tmp_path / "user" / ".prefect").exists()
