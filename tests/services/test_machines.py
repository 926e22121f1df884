"""Workers with homes of their own, which share a password-protected Prefect and MLflow, and an S3 store."""

import json
import socket
from contextlib import ExitStack, closing
from types import SimpleNamespace

import httpx
import pytest

from unlearnlab.deployments.embedded import started
from unlearnlab.store.home import Home

USER, PASSWORD = "team", "only-for-this-test"
PAUSING = {"kind": "custom", "function": "pausing.py:unlearn"}


@pytest.fixture(scope="module")
def team(kit, s3, tmp_path_factory):
    folder, login = tmp_path_factory.mktemp("team"), f"{USER}:{PASSWORD}"
    with ExitStack() as stack:
        servers, addresses = [], []
        for kind in ("prefect", "mlflow"):
            with socket.create_server(("127.0.0.1", 0)) as listener:
                addresses.append(f"http://127.0.0.1:{listener.getsockname()[1]}")
                servers.append(stack.enter_context(started(kind, listener, Home(folder / "servers"), login)))
        for each in servers:
            each.wait()
        prefect, mlflow = addresses
        settings = {"PREFECT_API_URL": f"{prefect}/api", "PREFECT_API_AUTH_STRING": login}
        settings |= {"MLFLOW_TRACKING_URI": mlflow, "MLFLOW_TRACKING_USERNAME": USER}
        settings |= {"MLFLOW_TRACKING_PASSWORD": PASSWORD}
        shell = kit.Shell(folder, **settings, **s3)
        assert "train/blocks" in shell.run("deploy")
        workers = {
            home: stack.enter_context(shell.started("worker", "--pool", pool, "--home", home, "--allow-code", folder))
            for home, pool in (("planner", "cpu"), ("one", "gpu"), ("two", "gpu"))
        }
        assert all(each.stdout.readline().startswith("Working for") for each in workers.values())
        api = stack.enter_context(closing(kit.Prefect(prefect, auth=(USER, PASSWORD))))
        yield SimpleNamespace(**locals())


@pytest.fixture
def launch(team, tiny):
    def launch(name, **keys):
        (path := team.folder / f"{name}.yaml").write_text(json.dumps(tiny(name=name, **keys)))
        return team.api.launch("study/named", study=path.name)

    yield launch
    for path in team.folder.glob("pause*"):
        path.unlink()


@pytest.fixture
def same_as_embedded(team, computed, tmp_path):
    def check(name):
        sql = f"select seed, method, metric, value from metrics where study = '{name}' and metric != 'seconds'"
        found = json.loads(team.shell.run("query", sql, "--format", "json", "--home", "reader"))
        rows = computed(team.folder / f"{name}.yaml", tmp_path).rows("metrics")
        assert found == [{key: row[key] for key in found[0]} for row in rows if row["metric"] != "seconds"]

    return check


def test_the_servers_want_their_password(team):
    for address in (f"{team.prefect}/api/admin/version", f"{team.mlflow}/version"):
        assert httpx.get(address, trust_env=False).status_code == 401
        assert httpx.get(address, auth=(USER, PASSWORD), trust_env=False).status_code == 200


def test_two_workers_give_the_numbers_of_one_process(team, launch, same_as_embedded):
    run = launch("shared", seeds=4)
    assert (state := team.api.ended(run))["type"] == "COMPLETED", state["message"]
    same_as_embedded("shared")
    for home in ("one", "two"):
        assert f"for {team.api.get(f'/flow_runs/{run}').json()['name']}" in "".join(
            log.read_text() for log in (team.folder / home / "logs").iterdir()
        )
        assert not (team.folder / home / "store").exists()
    assert f"({team.mlflow}/#/experiments/" in team.api.shown(run)


OWN_JOB = """
import numpy as np

def train(rows, folder, seed):
    np.save(folder / "people.npy", rows["identity"].to_numpy().astype(str))

def score(folder, rows):
    return np.isin(rows["identity"].to_numpy().astype(str), np.load(folder / "people.npy"))

def unlearn(folder, retain, forget, seed):
    people = np.load(folder / "people.npy")
    np.save(folder / "people.npy", people[~np.isin(people, forget["identity"].to_pylist())])
"""


@pytest.mark.long
def test_an_external_model_travels_between_workers_through_s3(team, launch):
    keys = {"seeds": 1, "methods": [{"kind": "custom", "function": "job.py:unlearn"}]}
    (team.folder / "job.py").write_text(OWN_JOB)
    run = launch("external", model={"kind": "external", "code": "job.py"}, **keys)
    assert (state := team.api.ended(run))["type"] == "COMPLETED", state["message"]
    assert {each["name"].split()[0] for each in team.api.children(run)} == {"train", "unlearn"}
    sql = "select method, value from metrics where study = 'external' and metric = 'utility_forget'"
    found = json.loads(team.shell.run("query", sql, "--format", "json", "--home", "reader"))
    assert {row["method"]: row["value"] for row in found} == {"full": 1, "gold": 0, "custom": 0}
    (team.folder / "job.py").write_text(OWN_JOB.replace("people.npy", "no/people.npy"))
    state = team.api.ended(launch("slip", model={"kind": "external", "code": "job.py"}, **keys))
    assert state["type"] == "FAILED" and "train failed in a check" in state["message"]


@pytest.mark.long
def test_a_child_that_keeps_failing_fails_its_study_with_the_cause(team, launch):
    run = launch("dying", seeds=1, methods=[{"kind": "custom", "function": "pausing.py:die"}])
    state = team.api.ended(run)
    assert state["type"] == "FAILED" and "attempt 3" in state["message"]
    assert "a worker was killed in the stage unlearn" in state["message"]


@pytest.mark.long
def test_the_numbers_are_the_same_when_a_worker_is_killed(team, kit, launch, same_as_embedded):
    (team.folder / "pause-two").touch()
    run = launch("survivor", seeds=4, methods=[PAUSING])
    kit.eventually((team.folder / "paused").exists)
    kit.kill_tree(team.workers["two"].pid)
    assert (state := team.api.ended(run))["type"] == "COMPLETED", state["message"]
    unfinished = [each["state_type"] for each in team.api.children(run) if each["state_type"] != "COMPLETED"]
    assert unfinished == ["CRASHED"]
    same_as_embedded("survivor")
