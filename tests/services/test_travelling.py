"""Registered models, loaded and served from an MLflow server alone, where only their requirements are installed."""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import venv
from contextlib import contextmanager
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from unlearnlab import ErasureService
from unlearnlab._api import services
from unlearnlab.deployments.embedded import started
from unlearnlab.erasure.serving import predictor_in
from unlearnlab.store import releasing
from unlearnlab.store.home import Home

OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
ROWS = [
    {"zip": "02134", "age": 30, "fee": 2.5, "other": "x"},
    {"zip": "2134", "age": 30, "fee": None, "other": "x"},
    {"zip": "None", "age": 31, "fee": 7, "other": "x"},
]
NET = """
import torch
from widths import width

def build(features, classes, table):
    return torch.nn.Sequential(torch.nn.Linear(features, width(table)), torch.nn.Linear(width(table), classes))
"""
WIDTHS = """
import et_xmlfile  # which neither MLflow nor torch needs

def width(path):
    return int(open(path).read())
"""
JOB = """
import joblib
from sklearn.tree import DecisionTreeClassifier

def inputs(rows):
    return [[row["zip"] == "02134", row["zip"] == "2134", row["fee"] or 0] for row in rows.to_pylist()]

def train(rows, folder, seed):
    joblib.dump(DecisionTreeClassifier(random_state=seed).fit(inputs(rows), rows["y"].to_pylist()), folder / "tree")

def score(folder, rows):
    return predict(folder, rows)["label"] == rows["y"].to_numpy()

def predict(folder, rows):
    return {"label": joblib.load(folder / "tree").predict(inputs(rows))}
"""
LOAD = """
import json, sys
import mlflow, numpy

home, given = json.load(sys.stdin)
def watch(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and str(arguments[0]).startswith(home):
        raise PermissionError(arguments[0])
sys.addaudithook(watch)
answers = {}
for name, rows in given.items():
    model = mlflow.pyfunc.load_model(f"models:/{name}@production")
    answers[name] = model.predict(rows if isinstance(rows[0], dict) else numpy.array(rows)).to_dict("list")
print(json.dumps(answers))
"""


def closure(requirements):
    """The installed distributions that pip would install for these requirements."""
    found = {}
    waiting = [Requirement(each) for each in requirements]
    seen = set()
    for wanted in waiting:
        installed = distribution(wanted.name)
        assert wanted.specifier.contains(installed.version, prereleases=True)
        found[installed.name] = installed
        for extra in {"", *wanted.extras}:
            if (installed.name, extra) not in seen:
                seen.add((installed.name, extra))
                needs = map(Requirement, installed.requires or ())
                waiting += [each for each in needs if not each.marker or each.marker.evaluate({"extra": extra})]
    return found.values()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """The variables of a new environment that has links to some requirements' distributions, and nothing else."""

    @cache
    def environment(requirements):
        folder = tmp_path_factory.mktemp("clean")
        venv.create(folder, symlinks=True)
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        for each in closure(requirements.split()):
            for name in {file.parts[0] for file in each.files} - {"..", "__pycache__", *os.listdir(packages)}:  # noqa: PTH208
                (packages / name).symlink_to(each.locate_file(name))
            for script in each.entry_points.select(group="console_scripts"):
                text = f"#!{folder}/bin/python\nimport sys, {script.module}\nsys.exit({script.module}.{script.attr}())"
                (folder / "bin" / script.name).write_text(text)
                (folder / "bin" / script.name).chmod(0o755)
        variables = OFFLINE | {"PATH": f"{folder}/bin:/usr/bin:/bin", "HOME": str(folder), "TMPDIR": str(folder)}
        tried = subprocess.run(["python", "-c", "import unlearnlab"], env=variables, cwd=folder, capture_output=True)
        assert b"No module named 'unlearnlab'" in tried.stderr
        return variables | {"OMP_NUM_THREADS": "1"}

    return environment


@pytest.fixture(scope="module")
def listening(kit):
    @contextmanager
    def server(command, variables, cwd):
        (port,) = kit.free_ports(1)
        address = f"http://127.0.0.1:{port}"

        def answers():
            assert process.poll() is None
            try:
                return httpx.get(f"{address}/health", trust_env=False).is_success
            except httpx.TransportError:
                return False

        command = [*command, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
        with subprocess.Popen(command, env=variables, cwd=cwd, stdout=subprocess.DEVNULL) as process:
            try:
                kit.eventually(answers)
                yield address
            finally:
                kit.kill_tree(process.pid)

    return server


def service_files(folder):
    people = [(f"p{i}", ("02134", "2134", "None")[i % 3], 30, "?" if i % 4 else i / 8, "abc"[i % 3]) for i in range(60)]
    with (folder / "people.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("who", "zip", "age", "fee", "y"), *people])
    images = np.random.default_rng(0).integers(256, size=(40, 8, 8), dtype=np.uint8)
    np.savez(folder / "images.npz", images=images, label=np.arange(40) % 2, who=np.arange(40) // 2)
    for name, text in {"net.py": NET, "widths.py": WIDTHS, "width.txt": "8", "job.py": JOB}.items():
        (folder / name).write_text(text)
    table = {"path": "people.csv", "label": "y", "identity": "who", "text": ["zip"]}
    training = {"epochs": 30, "lr": 0.05}
    plain = {"data": table, "model": {"hidden": [8], **training}, "method": "retrain"}
    settings = {
        "plain": plain,
        "shards": plain | {"method": {"kind": "sisa", "shards": 2, "slices": 2}},
        "custom": plain | {"model": {"factory": "net.py:build", "params": {"table": "width.txt"}, **training}},
        "external": plain | {"model": {"kind": "external", "code": "job.py"}},
        "images": {
            "data": {"kind": "images", "path": "images.npz", "identity": "who", "size": 16},
            "model": {"kind": "cnn", "epochs": 1},
            "method": "retrain",
        },
    }
    for name, keys in settings.items():
        (folder / f"{name}.yaml").write_text(json.dumps(keys | {"name": name}))
    return dict.fromkeys(settings, ROWS) | {"images": images[:2].tolist()}


def answers_at_home(service, rows):
    """From the service's own copy, with no MLflow. Images are bytes here, and plain numbers once they are JSON."""
    folder = service._vault.checked_folder(service._vault.state().production["model"])
    return predictor_in(folder).predict(rows if isinstance(rows[0], dict) else np.array(rows, np.uint8))


def assert_same(answers, expected):
    pd.testing.assert_frame_equal(pd.DataFrame(answers), expected, check_dtype=False, rtol=0, atol=1e-5)


def loaded(variables, address, home, given):
    variables = variables | {"MLFLOW_TRACKING_URI": address}
    options = {"input": json.dumps([str(home), given]), "env": variables, "cwd": variables["HOME"], "text": True}
    return json.loads(subprocess.check_output(["python", "-c", LOAD], **options))


@pytest.fixture(scope="module")
def registry(listening, tmp_path_factory):
    """MLflow's own server, with five models whose home and source files are gone."""
    store = tmp_path_factory.mktemp("mlflow")
    folder = tmp_path_factory.mktemp("team")
    given = service_files(folder)
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", f"sqlite:///{store}/mlflow.db"]
    variables = os.environ | OFFLINE | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with listening([*command, "--artifacts-destination", str(store / "files")], variables, store) as address:
        expected = {}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(services, "release", releasing.release)
            patch.setenv("MLFLOW_TRACKING_URI", address)
            for name, rows in given.items():
                service = ErasureService.init(folder / f"{name}.yaml", home=folder / "home")
                if name in ("plain", "external"):
                    service.request(["p7"])
                    service.process()
                    assert service.verify() == []
                expected[name] = answers_at_home(service, rows)
        shutil.rmtree(folder)
        with httpx.Client(base_url=address, trust_env=False) as client:

            def requirements(name):
                place = {"name": name, "version": 2 if name in ("plain", "external") else 1, "path": "requirements.txt"}
                return client.get("/model-versions/get-artifact", params=place).raise_for_status().text

            yield SimpleNamespace(**locals())


def test_the_registry_names_no_path_and_only_what_an_index_has(registry):
    versions = registry.client.get("/api/2.0/mlflow/model-versions/search").json()["model_versions"]
    assert {each["source"].partition(":")[0] for each in versions} == {"mlflow-artifacts"}
    files = registry.store / "files"
    holding = {path.relative_to(files).parts[1] for path in files.rglob("*") if path.is_file()}
    assert holding == {each["run_id"] for each in versions} and len(holding) == 5  # the purged left no file
    pins = {name: dict(line.split("==") for line in registry.requirements(name).split()) for name in registry.given}
    assert not [pin for each in pins.values() for pin in each.values() if Version(pin).local]
    assert not [name for name, each in pins.items() if "unlearnlab" in each]
    assert pins["custom"].keys() - pins["plain"].keys() == {"et_xmlfile"}
    assert "torch" not in pins["external"] and "scikit-learn" in pins["external"]


@pytest.mark.parametrize("names", [("plain", "shards", "images"), ("custom",)])
def test_a_model_loads_with_only_its_requirements(registry, clean, names):
    (requirements,) = set(map(registry.requirements, names))
    given = {name: registry.given[name] for name in names}
    for name, answers in loaded(clean(requirements), registry.address, registry.folder, given).items():
        assert_same(answers, registry.expected[name])


@pytest.mark.parametrize("name", ["plain", "external"])
def test_mlflow_serves_it_and_a_postcode_stays_text(registry, clean, listening, name):
    expected = registry.expected[name]
    assert list(expected["label"][:2]) == ["a", "b"]  # so 02134 and 2134 get different answers
    variables = clean(registry.requirements(name)) | {"MLFLOW_TRACKING_URI": registry.address}
    command = ["mlflow", "models", "serve", "-m", f"models:/{name}@production", "--env-manager", "local"]
    with (
        listening(command, variables, variables["HOME"]) as address,
        httpx.Client(trust_env=False, timeout=120) as client,
    ):

        def sent(kind, content):
            return client.post(f"{address}/invocations", headers={"Content-Type": kind}, content=content)

        for kind, content, rows in (
            ("text/csv", pd.DataFrame(ROWS).to_csv(index=False), 3),
            ("text/csv; charset=utf-8", "\ufeffZIP,Fee,Age\n02134,2.5,30\n2134,?,30\n", 2),
            ("application/json", json.dumps({"dataframe_records": ROWS}), 3),
            ("application/json", json.dumps({"instances": ROWS[:1]}), 1),
            ("application/json", json.dumps({"inputs": {key: [row[key] for row in ROWS] for key in ROWS[0]}}), 3),
            ("application/vnd.apache.parquet", pd.DataFrame(ROWS).to_parquet(), 3),
        ):
            reply = sent(kind, content)
            assert reply.is_success, reply.text
            assert_same(reply.json()["predictions"], expected[:rows])
        refusal = sent("text/csv", "zip,age,fee\n02134,old,1\n")
        assert refusal.status_code == 400 and "'age' holds numbers, but has 'old'" in refusal.json()["message"]


def test_a_model_in_the_homes_own_database_loads_through_the_mlflow_of_serve(registry, clean, tmp_path, monkeypatch):
    monkeypatch.setattr(services, "release", releasing.release)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    service_files(tmp_path)
    service = ErasureService.init(tmp_path / "external.yaml", home=tmp_path / "home")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = started("mlflow", listener, Home(tmp_path / "home"), None)
    with server:
        server.wait()
        place = {"name": "external", "version": 1}
        with httpx.Client(base_url=address, params=place, trust_env=False) as client:
            assert client.get("/api/2.0/mlflow/model-versions/get").json()["model_version"]["source"][:6] == "runs:/"
            assert (
                "signature" in client.get("/model-versions/get-artifact", params={"path": "MLmodel"}).text
            )  # for the UI
        answers = loaded(clean(registry.requirements("external")), address, tmp_path, {"external": ROWS})
    assert_same(answers["external"], answers_at_home(service, ROWS))
