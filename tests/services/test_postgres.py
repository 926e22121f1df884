"""The manual's own Prefect and MLflow servers on PostgreSQL, with a study that is cancelled and then resumed."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack, closing, suppress
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import httpx
import psutil
import psycopg2
import pytest
from playwright.sync_api import expect

from unlearnlab.deployments.child import QUICK_START
from unlearnlab.study.settings import Study


@pytest.fixture(scope="module")
def postgres(kit):
    """A new server's address. It refuses to run as root, and no other user can enter pytest's folders."""
    (port,) = kit.free_ports(1)
    with TemporaryDirectory() as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.getuid() == 0:
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        subprocess.run([kit.program("initdb"), "--no-sync", "-U", "lab", "-E", "UTF8", "data"], check=True, **options)
        command = [kit.program("postgres"), "-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with subprocess.Popen(command, **options) as server:
            try:
                address = f"lab@127.0.0.1:{port}"
                kit.eventually(lambda: answers(lambda: sql(address, "postgres", "select 1")), 120)
                for name in ("prefect", "mlflow"):
                    sql(address, "postgres", f"create database {name}")
                yield address
            finally:
                server.send_signal(signal.SIGINT)


def sql(address, database, statement):
    with closing(psycopg2.connect(f"postgresql://{address}/{database}")) as connection:
        connection.autocommit = True
        (cursor := connection.cursor()).execute(statement)
        return cursor.description and cursor.fetchall()


def answers(ask):
    with suppress(httpx.HTTPError, psycopg2.OperationalError):
        return ask()


@pytest.fixture(scope="module")
def lab(kit, tiny, postgres, proxy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    ports = kit.free_ports(2)
    prefect, mlflow = (f"http://127.0.0.1:{port}" for port in ports)
    shell = kit.Shell(folder, PREFECT_API_URL=f"{prefect}/api", MLFLOW_TRACKING_URI=mlflow)
    settings = {
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"postgresql+asyncpg://{postgres}/prefect",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": prefect,
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    store = ["--backend-store-uri", f"postgresql+psycopg2://{postgres}/mlflow", "--artifacts-destination", "files"]
    commands = [["prefect", "server", "start"], ["mlflow", "server", *store, "--workers", 1]]
    methods = [{"kind": "custom", "function": "pausing.py:unlearn"}]
    (folder / "tiny.yaml").write_text(json.dumps(tiny(seeds=1, methods=methods)))
    with ExitStack() as stack:
        for command, port in zip(commands, ports, strict=True):
            # This imports unlearnlab, which sets the environment that keeps them from phoning home.
            arguments = [*QUICK_START, *command, "--host", "127.0.0.1", "--port", port]
            stack.enter_context(shell.python_started(*arguments, **settings, **proxy))
        for address in (f"{prefect}/api/health", f"{mlflow}/health"):
            kit.eventually(lambda at=address: answers(lambda: httpx.get(at, trust_env=False).is_success))
        shell.run("deploy")
        workers = [
            stack.enter_context(shell.started("worker", "--pool", pool, "--allow-code", folder))
            for pool in ("cpu", "gpu")
        ]
        assert all(each.stdout.readline().startswith("Working for") for each in workers)
        api = stack.enter_context(closing(kit.Prefect(prefect)))
        yield SimpleNamespace(**locals())


def living(processes):
    found = set()
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            found |= {each} if each.is_running() and each.status() != psutil.STATUS_ZOMBIE else set()
    return found


def under(workers):
    return living(each for worker in workers for each in psutil.Process(worker.pid).children(recursive=True))


@pytest.mark.long
def test_the_form_keeps_the_order_of_its_keys(lab, kit, page):
    labels = kit.field(kit.form(page, lab, "study/form"), "study").locator("label")
    expect(labels).to_have_text([f"{key} (Optional)" for key in Study.model_fields])


@pytest.mark.long
def test_a_cancelled_study_leaves_no_process_and_its_schedule_goes_on_from_there(lab, kit, page):
    api = lab.api
    idle = under(lab.workers)
    (pause := lab.folder / "pause-.unlearnlab").touch()
    run = api.launch("study/named", study="tiny.yaml")
    paused = lab.folder / "paused"
    computing = psutil.Process(int(kit.eventually(lambda: paused.exists() and paused.read_text())))
    started = under(lab.workers) - idle
    assert computing in started

    page.goto(f"{lab.prefect}/v2/runs/flow-run/{run}")
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name="Cancel").click()
    page.get_by_role("button", name="Cancel Flow Run").click()
    assert api.ended(run)["type"] == "CANCELLED"
    page.close()
    children = {each["name"].split()[0]: api.ended(each["id"])["type"] for each in api.children(run)}
    assert children == {"train": "COMPLETED", "unlearn": "CANCELLED"}
    kit.eventually(lambda: not living(started) and under(lab.workers) <= idle, 120)

    pause.unlink()
    deployment = api.deployment("study/named")
    schedule = f"/deployments/{deployment['id']}/schedules/{deployment['schedules'][0]['id']}"
    changes = {"active": True, "schedule": {"interval": 30}, "parameters": {"study": "tiny.yaml"}}
    api.patch(schedule, json=changes).raise_for_status()
    begun = {"tags": {"all_": ["auto-scheduled"]}, "state": {"type": {"not_any_": ["SCHEDULED"]}}}
    fired = kit.eventually(lambda: api.runs(flow_runs=begun, deployments={"name": {"any_": ["named"]}}))[0]["id"]
    api.patch(schedule, json={"active": False}).raise_for_status()
    assert (state := api.ended(fired))["type"] == "COMPLETED", state["message"]
    assert {each["name"].split()[0] for each in api.children(fired)} == {"unlearn"}  # nothing was trained again

    assert f"({lab.mlflow}/#/experiments/" in api.shown(fired)
    assert sql(lab.postgres, "prefect", f"select name from flow_run where id = '{fired}'") == [("tiny",)]
    measured = sql(lab.postgres, "mlflow", "select distinct name from runs join metrics using (run_uuid)")
    assert {"full", "gold", "custom"} <= {name for (name,) in measured}
    assert list(lab.folder.glob("files/**/index.html"))
