"""A home's MLflow: after a move, after a kill, when it is shared, and when it is down."""

import shutil
import socket
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing
from dataclasses import replace

import pytest
from mlflow import MlflowClient
from mlflow.entities import TraceInfo, TraceLocation, TraceState
from mlflow.tracing.client import TracingClient
from sqlalchemy import event
from sqlalchemy.engine import Engine
from sqlalchemy.exc import SQLAlchemyError

from unlearnlab.cli import main
from unlearnlab.report.files import replace_files
from unlearnlab.report.publishing import is_published, publish_record
from unlearnlab.store import record as records
from unlearnlab.store.home import Home
from unlearnlab.store.tracking import MlflowError, address_in, opened


def draw(record, folder):
    replace_files(folder, {"index.html": record.content.encode()})


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def record(tiny, computed, tmp_path_factory):
    return computed(tiny(seeds=1, methods=[]), tmp_path_factory.mktemp("computed"))


@pytest.fixture(scope="module")
def original(record, tmp_path_factory):
    """A home with one published study, and a registered model that lies in its run."""
    home = Home(tmp_path_factory.mktemp("original") / "a 100% ö home")
    records.save(home.store, record)
    _, run = publish_record(home, record, draw)
    with opened(home) as client:
        client.create_registered_model("model")
        client.create_model_version("model", f"{client.get_run(run).info.artifact_uri}/index.html", run)
    return home


@pytest.fixture
def home(original, tmp_path, monkeypatch):
    """A copy of it, which must leave the original as it was."""
    before = contents(original.path)
    monkeypatch.setenv("UNLEARNLAB_HOME", str(shutil.copytree(original.path, tmp_path / "the copy")))
    yield Home.at(None)
    assert contents(original.path) == before


def test_a_copy_publishes_and_removes_its_own_files(home, record):
    _, first = publish_record(home, record, draw)
    _, second = publish_record(home, replace(record, content="other"), draw)
    stock = MlflowClient(home.tracking_uri, home.tracking_uri)
    addresses = [stock.get_run(run).info.artifact_uri for run in (first, second)]
    addresses.append(stock.get_model_version_download_uri("model", "1"))
    assert all(each.startswith(home.mlflow_files.as_uri()) for each in addresses)
    assert len(list(home.mlflow_files.glob("*/artifacts/index.html"))) == 2
    assert main(["remove", "tiny"]) == 0 and not list(home.mlflow_files.iterdir())


def test_a_moved_home_does_not_return_to_its_old_place(home, record, tmp_path):
    place = publish_record(home, record, draw)
    moved = Home(home.path.rename(tmp_path / "moved"))
    assert publish_record(moved, record, draw) == place
    publish_record(moved, replace(record, content="other"), draw)
    assert not home.path.exists()


def test_another_home_that_uses_this_database_keeps_its_files(home, record, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", home.tracking_uri)
    guest = Home(tmp_path / "guest")
    _, run = publish_record(guest, replace(record, study="theirs"), draw)
    with opened(home) as client:
        assert client.get_run(run).info.artifact_uri.startswith(guest.mlflow_files.as_uri())


def test_only_the_addresses_of_a_home_are_mapped(home):
    run = "a" * 32
    own = f"{home.mlflow_files.as_uri()}/{run}/artifacts/model"
    assert address_in(home, f"file:///old/mlflow/artifacts/{run}/artifacts/model") == own
    assert address_in(home, f"mlflow-artifacts:/{run}/artifacts/model") == own
    for theirs in (f"file:///srv/mlflow/artifacts/3/{run}/artifacts", f"s3://bucket/mlflow/artifacts/{run}/artifacts"):
        assert address_in(home, theirs) == theirs


@pytest.mark.parametrize("loss", ["reports/tiny/index.html", "mlflow/artifacts", "the run", "the study"])
def test_what_is_lost_is_published_again(home, record, loss):
    _, run = publish_record(home, record, draw)
    assert is_published(home, record) and not is_published(home, replace(record, content="other"))
    if loss == "the run":
        MlflowClient(home.tracking_uri).delete_run(run)
    elif loss == "the study":
        assert main(["remove", "tiny"]) == 0
    else:
        (home.path / loss).rename(home.path / "elsewhere")
    assert not is_published(home, record)
    _, run = publish_record(home, record, draw)
    assert is_published(home, record)
    assert len(MlflowClient(home.tracking_uri).list_artifacts(run)) == 2


def test_a_published_study_needs_no_heavy_import(home, record):
    publish_record(home, record, draw)
    code = """if True:
        import sys
        from unlearnlab.report.publishing import Home, is_published, publish_record
        from unlearnlab.store import record
        home = Home.at(None)
        stored = record.load(home.store, record.latest_of(home.store, "tiny"))
        assert is_published(home, stored) and publish_record(home, stored)
        assert not {"mlflow", "prefect", "torch", "matplotlib"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_database_is_made_whole_or_not_at_all_and_an_unfinished_one_is_replaced(home, record):
    def interrupt(connection, cursor, statement, *_):
        if statement.startswith("INSERT INTO _alembic_tmp_"):
            raise KeyboardInterrupt

    publish_record(home, record, draw)
    home.mlflow_database.unlink()
    assert not is_published(home, record)
    event.listen(Engine, "before_cursor_execute", interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            publish_record(home, record, draw)
        assert not list(home.path.glob("mlflow/mlflow.db*"))
        with pytest.raises(SQLAlchemyError):  # as the first release made it: in place
            MlflowClient(f"{home.tracking_uri}?timeout=9")
    finally:
        event.remove(Engine, "before_cursor_execute", interrupt)
    assert home.mlflow_database.exists()
    assert publish_record(home, record, draw) and is_published(home, record)


def test_a_killed_migration_of_a_database_in_use_loses_nothing(home):
    with closing(sqlite3.connect(home.mlflow_database)) as database:
        database.execute("create table _alembic_tmp_model_versions (name)")
        with opened(home) as client:
            assert client.get_model_version("model", "1") and client.get_experiment_by_name("tiny")
        assert not database.execute("select 1 from sqlite_master where name like '%alembic_tmp%'").fetchall()


def test_a_damaged_database_is_named_and_kept(home):
    home.mlflow_database.write_bytes(b"?" * 5000)
    with pytest.raises(MlflowError, match=r"mlflow\.db failed \(file is not a database\)"), opened(home):
        pass
    assert home.mlflow_database.read_bytes() == b"?" * 5000


@pytest.mark.parametrize("theirs", ["trace", "model", "deleted model", "study"])
def test_remove_leaves_what_others_keep_in_a_shared_mlflow(home, record, theirs, tmp_path, monkeypatch):
    with opened(home):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shutil.copy(home.mlflow_database, tmp_path)}")
    experiment, run = publish_record(home, record, draw)
    client = MlflowClient(home.tracking_uri)
    if theirs == "study":
        _, other = publish_record(home, replace(record, content="theirs"), draw)
    elif theirs == "trace":
        trace = TraceInfo("tr-theirs", TraceLocation.from_experiment_id(experiment), 0, TraceState.OK)
        TracingClient(home.tracking_uri).start_trace(trace)
    else:
        other = client.create_logged_model(experiment).model_id
    if theirs == "deleted model":
        client.delete_logged_model(other)
    assert main(["remove", "tiny"]) == 0
    assert client.get_run(run).info.lifecycle_stage == "deleted" and not (home.mlflow_files / run).exists()
    if theirs == "deleted model":
        with closing(sqlite3.connect(home.mlflow_database)) as database:
            assert database.execute("select model_id from logged_models").fetchall() == [(other,)]
    else:
        assert client.get_experiment_by_name("tiny").lifecycle_stage == "active"
    if theirs == "study":
        assert client.get_run(other).info.lifecycle_stage == "active" and client.list_artifacts(other)


def test_a_server_that_is_down_is_asked_once_and_the_report_stands(home, record, monkeypatch):
    with socket.socket() as bound:  # which refuses connections, since it does not listen
        bound.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound.getsockname()[1]}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@{address}")
        monkeypatch.setattr("time.sleep", lambda _: pytest.fail("it waited to try again"))
        with warnings.catch_warnings(record=True) as caught:
            assert publish_record(home, replace(record, content="other"), draw) is None
    (message,) = (str(each.message) for each in caught)
    assert message.startswith(f"MLflow at http://{address} failed (") and "refused" in message
    assert "\n" not in message and "secret" not in message
    assert (home.report_folder("tiny") / "index.html").read_text() == "other"
    assert not is_published(home, replace(record, content="other"))


def test_long_names_fit_and_stay_apart(home, record):
    labels = [f"{'x' * 300}={number}" for number in range(2)]
    cells = [replace(record.cells[0], label=label) for label in labels]
    failures = [{"cell": label, "method": "finetune", "reason": "it diverged"} for label in labels]
    long = replace(record, study="s" * 300, cells=cells, tables=records.tables_from({"failures": failures}))
    experiment, _ = publish_record(home, long, draw)
    names = {run.info.run_name for run in MlflowClient(home.tracking_uri).search_runs([experiment])}
    assert len(names) == 3 and max(map(len, names)) == 250


def test_files_on_s3_name_the_package_that_they_need(home, record, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)  # in case it is installed
    with opened(home) as client:
        client.create_experiment("on s3", "s3://bucket/prefix")
    with pytest.warns(UserWarning, match="needs `pip install boto3`"):
        assert publish_record(home, replace(record, study="on s3"), draw) is None
