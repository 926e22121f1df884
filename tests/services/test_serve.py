"""One `unlearnlab serve`, used from a browser and through its API. The last test stops it."""

import json
import re
import signal
from contextlib import closing
from types import SimpleNamespace

import httpx
import psutil
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect, sync_playwright

import unlearnlab

PERSON = "zq-typed-4417"
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def served(kit, tiny, proxy, tmp_path_factory):
    shell = kit.Shell(folder := tmp_path_factory.mktemp("serve"), **proxy)
    rows = [f"{PERSON if i < 8 else i // 8},{i % 5},{i // 8 % 3 + i % 2 / 4},{'abc'[i // 8 % 3]}" for i in range(320)]
    (folder / "people.csv").write_text("\n".join(["who,x0,x1,y", *rows]))
    (folder / "tiny.yaml").write_text(json.dumps(tiny()))
    earlier = shell.run("run", "tiny.yaml", "--set", "name=earlier", "--home", "elsewhere")
    (folder / "elsewhere").rename(folder / ".unlearnlab")
    ports = kit.free_ports(2)
    with shell.started("serve", "--port", ports[0], "--mlflow-port", ports[1], "--allow-code", folder) as process:
        prefect, mlflow = (process.stdout.readline().split()[1] for _ in ports)
        with closing(kit.Prefect(prefect)) as api:
            yield SimpleNamespace(**locals(), home=folder / ".unlearnlab")


@pytest.fixture
def page(kit):
    """It may reach loopback only, and must not try for more."""
    outside = []
    with sync_playwright() as driver, closing(driver.chromium.launch(executable_path=kit.program("chromium"))) as tab:
        page = tab.new_page()
        page.set_default_timeout(120_000)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda to: (outside.append(to.request.url), to.abort()))
        yield page
    assert not outside


def field(within, *keys):
    for key in keys:
        label = f"label[normalize-space()='{key}' or normalize-space()='{key} (Optional)']"
        within = within.locator(f"xpath=.//{label}/../../../fieldset").first
    return within


def submitted(page):
    """The new run's id, or nothing if Prefect's database was busy."""
    with page.expect_response("**/create_flow_run") as reply:
        page.get_by_role("button", name="Submit").click()
    return reply.value.status != 503 and reply.value.json()["id"]


def test_a_study_goes_from_the_form_through_the_gpu_pool_to_mlflow(served, kit, page):
    page.goto(f"{served.prefect}/v2/deployments/deployment/{served.api.deployment('study/form')['id']}/run")
    form = page.locator("form")
    field(form, "name").get_by_role("textbox").fill("from the form")
    field(form, "data", "synthetic", "kl").get_by_role("spinbutton").fill("7")
    for kind in ("synthetic", "table"):
        field(form, "data", "kind").get_by_role("button").click()
        page.get_by_role("option", name=kind).click()
    table = field(form, "data", "table")
    field(table, "identity").get_by_role("tab", name="str").click()
    for key, value in {"path": "people.csv", "label": "y", "identity": "who"}.items():
        field(table, key).get_by_role("textbox").fill(value)
    field(form, "model", "mlp", "epochs").get_by_role("spinbutton").fill("3")
    field(form, "methods", "retrain").get_by_role("button", name="Add item").click()
    run = kit.eventually(lambda: submitted(page), 120)
    assert (state := served.api.ended(run))["type"] == "COMPLETED", state["message"]

    assert served.api.get(f"/flow_runs/{run}").json()["work_pool_name"] == "cpu"
    assert [each["work_pool_name"] for each in served.api.children(run)] == ["gpu"] * 3  # train, unlearn, observe
    data = {"path": str(served.folder / "people.csv"), "label": "y", "identity": "who"}
    methods = ["finetune", "neggrad", "neggrad_plus", "retrain"]
    same = {"name": "from the form", "data": data, "model": {"epochs": 3}, "methods": methods}
    assert not any(unlearnlab.dry_run(same, home=served.home)["to_compute"].to_pylist())

    shown = served.api.shown(run)
    assert all(method in shown for method in methods)
    link, report = re.findall(r"\]\((.*?)\)", shown)
    page.goto(link)
    expect(page.get_by_role("link", name="retrain").first).to_be_visible()
    page.goto(report)
    expect(page.frame_locator("iframe").get_by_role("heading", name="from the form")).to_be_visible()


def test_run_uses_the_server_and_a_run_from_before_the_home_moved_shows_in_both(served):
    again = served.shell.run("run", "tiny.yaml", "--set", "name=earlier")
    assert again == served.earlier.replace("/elsewhere/", "/.unlearnlab/")
    assert len(served.api.runs(flow_runs={"name": {"any_": ["earlier"]}})) == 2
    run = json.loads((served.home / "reports" / "earlier" / ".published.json").read_text())["mlflow"][1]
    report = httpx.get(f"{served.mlflow}/get-artifact", params={"run_id": run, "path": "index.html"}, trust_env=False)
    assert report.is_success and "earlier" in report.text and not (served.folder / "elsewhere").exists()


def test_a_typed_id_is_scrubbed_and_a_schedule_processes_its_request(served, kit):
    data = {"path": "people.csv", "label": "y", "identity": "who"}
    service = {"name": "pets", "data": data, "model": {"hidden": [8], "epochs": 3}, "method": "retrain"}
    (served.folder / "pets.yaml").write_text(json.dumps(service))
    served.shell.run("erasure", "init", "pets.yaml")
    state = served.api.ended(served.api.launch("erasure/request", ids=[PERSON]))  # a blank box sends nothing
    assert state["type"] == "FAILED" and "give the name of a service" in state["message"]
    run = served.api.launch("erasure/request", service="pets", ids=[PERSON])
    assert (state := served.api.ended(run))["type"] == "COMPLETED", state["message"]
    files = [each for part in ("prefect", "logs") for each in (served.home / part).glob("*") if each.is_file()]
    assert "prefect.db" in {each.name for each in files}
    assert not [each.name for each in files if PERSON.encode() in each.read_bytes()]

    deployment = served.api.deployment("erasure/process")
    (schedule,) = deployment["schedules"]
    assert not schedule["active"]
    path = f"/deployments/{deployment['id']}/schedules/{schedule['id']}"
    served.api.patch(path, json={"active": True, "schedule": {"interval": 45}}).raise_for_status()
    pets = unlearnlab.ErasureService("pets", home=served.home)
    kit.eventually(lambda: pets.status()[0]["state"] == "erased")
    served.api.patch(path, json={"active": False}).raise_for_status()
    assert "form of Prefect's run" in pets.receipt(PERSON)["forms"][0]

    served.shell.run("deploy")
    assert served.api.deployment("erasure/process")["schedules"][0]["schedule"]["interval"] == 45


def test_data_is_generated(served):
    run = served.api.launch("generate/data", data={"rows_per_identity": 2}, file="few.parquet")
    assert served.api.ended(run)["type"] == "COMPLETED"
    assert len(pq.read_table(served.home / "generated" / "few.parquet")) == 80


def test_code_outside_the_allowed_folders_is_not_run(served, tmp_path):
    (tmp_path / "mine.py").write_text("open(__file__ + '.ran', 'w')\ndef unlearn(*_): ...")
    methods = json.dumps([{"kind": "custom", "function": f"{tmp_path}/mine.py:unlearn"}])
    state = served.api.ended(served.api.launch("study/named", study="tiny.yaml", settings=[f"methods={methods}"]))
    assert state["type"] == "FAILED" and "--allow-code" in state["message"]
    assert not (tmp_path / "mine.py.ran").exists()


def test_only_its_own_pages_on_loopback_can_use_it(served):
    tree = psutil.Process(served.process.pid).children(recursive=True)
    listening = [each for process in tree for each in process.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
    for address in (f"{served.prefect}/api/health", f"{served.mlflow}/health"):
        headers = [{}, {"Origin": "http://other.test"}, {"Host": "other.test"}]
        assert [httpx.get(address, headers=each, trust_env=False).status_code for each in headers] == [200, 403, 403]


def test_what_cannot_start_says_why(served):
    assert f"already running at {served.prefect}" in served.shell.run("serve", code=2)
    assert "--port" in served.shell.run("serve", "--home", "other", "--port", served.ports[0], code=2)
    assert "needs a password" in served.shell.run("serve", "--home", "other", "--host", "0.0.0.0", code=2)


def test_sigterm_stops_everything(served):
    tree = psutil.Process(served.process.pid).children(recursive=True)
    served.process.send_signal(signal.SIGTERM)
    assert served.process.wait(90) == 0
    assert not [each for each in psutil.wait_procs(tree, 10)[1] if each.status() != psutil.STATUS_ZOMBIE]
    assert not (served.home / "serve.json").exists()
