"""One `unlearnlab serve`, used from a browser and through its API. The last test stops it."""

import json
import re
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Event, Thread

import httpx
import psutil
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

import unlearnlab
from unlearnlab._api import services
from unlearnlab.store import releasing
from unlearnlab.study.form import Form
from unlearnlab.study.settings import Study

PERSON = "zq-typed-4417"
ASKER = "zq-held-9051"
SWEEP = '{"methods.retrain.epochs": [1, 2]}'
LATER = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2999-01-01T00:00:00Z"}}  # so no worker takes it


def opened(field, title):
    field.get_by_role("tab", name=title, exact=True).first.click()
    return field


def open_tab(field):
    return field.get_by_role("tab", selected=True).first


def choose(page, field, *options):
    field.get_by_role("button", name="Select").first.click()
    for each in options:
        page.get_by_role("option", name=each, exact=True).click()
    page.keyboard.press("Escape")


def type_json(page, field, text):
    field.get_by_role("textbox").click()
    page.keyboard.insert_text(text)


def copied(page, served, run):
    page.goto(f"{served.prefect}/v2/runs/flow-run/{run}")
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name="Copy to new run").click()
    return page.locator("form")


def would_submit(page):
    """The study that Submit sends. The request goes no further, so that no worker runs it."""
    page.route("**/create_flow_run", lambda route: route.abort())
    with page.expect_request("**/create_flow_run") as request:
        page.get_by_role("button", name="Submit").click()
    return Form(Study).values(as_stored(request.value.post_data_json["parameters"]["study"]))


def as_stored(posted):
    from prefect.utilities.schema_tools.hydration import HydrationContext, hydrate

    return hydrate(posted, HydrationContext(raise_on_error=True))


def screens(page, form):
    expect(form.get_by_role("button", name="Open menu").first).to_be_visible()
    return form.bounding_box()["height"] / page.viewport_size["height"]


def completed(served, run):
    assert (state := served.api.ended(run))["type"] == "COMPLETED", state["message"]
    return served.api.get(f"/flow_runs/{run}").json()


def verdicts(served, study):
    rows = unlearnlab.query(f"from verdicts where study = '{study}'", home=served.home).to_pylist()
    return {(row["cell"], row["method"]): row["verdict"] for row in rows}


def test_a_sweep_goes_from_the_long_form_through_the_gpu_pool_to_mlflow_and_is_copied(served, kit, page):
    field = kit.field
    form = kit.form(page, served, "study/form")
    field(form, "name").get_by_role("textbox").fill("from the form")
    data = opened(field(form, "data"), "synthetic")
    field(data, "synthetic", "kl").get_by_role("spinbutton").fill("7")
    table = field(opened(data, "table"), "table")
    for key, value in {"path": "people.csv", "label": "y", "identity": "who"}.items():
        field(table, key).get_by_role("textbox").fill(value)
    field(opened(field(form, "model"), "mlp"), "mlp", "epochs").get_by_role("spinbutton").fill("3")
    choose(page, opened(field(form, "methods"), "by name"), "neggrad_plus", "retrain")
    type_json(page, field(form, "sweep"), SWEEP)
    run = kit.submit(page)

    assert completed(served, run)["work_pool_name"] == "cpu"
    assert [each["work_pool_name"] for each in served.api.children(run)] == ["gpu"] * 3  # train, unlearn, observe
    data = {"kind": "table", "path": "people.csv", "label": "y", "identity": "who"}
    methods = ["finetune", "neggrad", "retrain"]
    same = {"name": "from the form", "data": data, "model": {"kind": "mlp", "epochs": 3}, "methods": methods}
    same["sweep"] = json.loads(SWEEP)
    (served.folder / "same.yaml").write_text(json.dumps(same))
    assert not any(unlearnlab.dry_run(served.folder / "same.yaml", home=served.home)["to_compute"].to_pylist())

    shown = served.api.shown(run)
    assert all(method in shown for method in methods)
    link, report = re.findall(r"\]\((.*?)\)", shown)
    page.goto(link)
    expect(page.get_by_role("link", name="retrain").first).to_be_visible()
    page.goto(report)
    expect(page.frame_locator("iframe").get_by_role("heading", name="from the form")).to_be_visible()

    form = copied(page, served, run)
    expect(field(form, "sweep")).to_contain_text("methods.retrain.epochs")
    expect(field(form, "data", "table", "identity").get_by_role("textbox")).to_have_value("who")
    expect(field(form, "methods")).to_contain_text("retrain")
    assert would_submit(page) == same


def test_the_long_form_is_short_and_takes_free_keys_a_twin_and_an_attack_with_no_settings(served, kit, page):
    field = kit.field
    form = kit.form(page, served, "study/form")
    assert screens(page, form) < 4
    assert would_submit(page) == {}
    twin = field(opened(field(form, "data"), "twin"), "twin")
    field(twin, "path").get_by_role("textbox").fill("people.csv")
    choose(page, field(twin, "generator"), "cart")
    opened(field(form, "model"), "cnn")
    custom = field(opened(field(form, "methods"), "with settings"), "custom")
    custom.get_by_role("button", name="Add item").click()
    field(custom, "function").get_by_role("textbox").fill("mine.py:unlearn")
    type_json(page, field(custom, "params"), '{"steps": 20}')
    field(opened(field(form, "attacks"), "with settings"), "probe").get_by_role("button", name="Add item").click()
    field(opened(field(form, "split"), "change"), "forget").get_by_role("spinbutton").fill("0.2")
    opened(field(form, "audit"), "Audit")
    assert would_submit(page) == {
        "data": {"kind": "twin", "path": "people.csv", "generator": "cart"},
        "split": {"forget": 0.2},
        "model": {"kind": "cnn"},
        "methods": [{"kind": "custom", "function": "mine.py:unlearn", "params": {"steps": 20}}],
        "attacks": [{"kind": "probe"}],
        "audit": {},
    }


def test_a_copy_shows_parameters_that_the_released_form_saved(served, kit, page):
    data = {"kind": "table", "synthetic": {"kl": 20.8}, "table": {"path": "a.csv", "label": "y", "identity": None}}
    study = {"name": "old", "data": data, "methods": {"finetune": [], "scrub": [{"lr": 0.5}]}, "sweep": None}
    path = f"/deployments/{served.api.deployment('study/form')['id']}/create_flow_run"
    run = served.api.post(path, json={"parameters": {"study": study}, "state": LATER}).raise_for_status().json()["id"]
    form = copied(page, served, run)
    expect(kit.field(form, "data", "kind")).to_have_text("table")
    expect(kit.field(form, "data", "table", "path").get_by_role("textbox")).to_have_value("a.csv")
    expect(kit.field(form, "methods", "scrub", "lr").get_by_role("spinbutton")).to_have_value("0.5")
    data = {"kind": "table", "path": "a.csv", "label": "y"}
    assert would_submit(page) == {"name": "old", "data": data, "methods": [{"kind": "scrub", "lr": 0.5}]}


def test_a_study_with_no_name_and_no_data_is_refused_only_for_its_slip_and_its_copy_shows_that(served, kit, page):
    study = {"model": {"epochs": 3}, "methods": [{"kind": "ssd", "alpha": 3}], "sweep": {"data.kll": [1, 2]}}
    run = served.api.launch("study/form", study=study)
    message = "data.kll: unknown key; did you mean 'kl'? (in the cell data.kll=1)"
    assert served.api.refusal(run) == message
    page.goto(f"{served.prefect}/v2/runs/flow-run/{run}")
    expect(page.get_by_text(message, exact=True)).to_be_visible()
    expect(page.get_by_text("Traceback")).to_have_count(0)
    form = copied(page, served, run)
    expect(open_tab(kit.field(form, "model"))).to_have_text("mlp")
    expect(kit.field(form, "model", "mlp", "epochs").get_by_role("spinbutton")).to_have_value("3")
    expect(kit.field(form, "methods").get_by_role("textbox")).to_have_value(json.dumps(study["methods"]))
    expect(kit.field(form, "sweep")).to_contain_text("data.kll")


@pytest.mark.parametrize(
    ("title", "cells"), [("synthetic-sweep", ["data.kl=1", "data.kl=20.8", "data.kl=100"]), ("audit-my-table", [""])]
)
def test_a_short_form_that_nobody_edits_gives_verdicts(served, kit, page, title, cells):
    assert screens(page, kit.form(page, served, f"study/{title}")) < 2
    run = completed(served, kit.submit(page))
    found = verdicts(served, run["name"])
    assert set(found) == {(cell, method) for cell in cells for method in ("full", "gold", "finetune", "retrain")}
    assert {found[cell, "full"] for cell in cells} == {"leaks"}  # or the audit would be too weak to clear any method
    assert "leaks" in served.api.shown(run["id"])


@contextmanager
def another_writer(database):
    """It holds the lock most of the time, as the runs on a busy server do between them."""
    enough = Event()

    def write():
        with closing(sqlite3.connect(database, 120, isolation_level=None)) as connection:
            while not enough.wait(0.05):
                connection.execute("begin immediate")
                enough.wait(0.2)
                connection.execute("commit")

    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(write)
        try:
            yield
        finally:
            enough.set()
        writing.result()


def test_submit_waits_for_a_busy_database_and_my_table_is_the_one_that_is_read(served, kit, page):
    form = kit.form(page, served, "study/audit-my-table")
    for key, value in {"path": " people.csv ", "label": "y", "identity": "whom"}.items():
        kit.field(form, key).get_by_role("textbox").fill(value)
    path = f"/deployments/{served.api.deployment('study/named')['id']}/create_flow_run"
    with another_writer(served.home / "prefect" / "prefect.db"):
        run = kit.submit(page)
        assert [served.api.post(path, json={"state": LATER}).status_code for _ in range(10)] == [201] * 10
    assert "the table has no column 'whom'. Did you mean 'who'?" in served.api.refusal(run)


def test_a_parameter_of_the_wrong_type_is_refused_with_no_traceback(served):
    assert "models" in served.api.refusal(served.api.launch("study/synthetic-sweep", models="many"))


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


@pytest.fixture
def notifications(served, page):
    """What a webhook on loopback gets, once the automation has been pointed at it as its description says."""
    received = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Webhook) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        (kind,) = (each for each in served.api.post("/block_schemas/filter").json() if "CustomWebhook" in str(each))
        data = {"name": "team", "url": f"http://127.0.0.1:{server.server_port}", "json_data": {"text": "{{body}}"}}
        block = {"name": "team", "block_type_id": kind["block_type_id"], "block_schema_id": kind["id"], "data": data}
        served.api.post("/block_documents/", json=block).raise_for_status()
        (automation,) = (each for each in served.api.post("/automations/filter").json() if "erasure" in each["name"])
        page.goto(f"{served.prefect}/v2/automations/automation/{automation['id']}/edit")
        page.get_by_role("button", name="Next").click()
        for box, choice in (("select action", "Send a notification"), ("Select notification block", "team")):
            page.get_by_label(box).click()
            page.get_by_role("option", name=choice).click()
        page.get_by_label("Subject").fill("Erasure")
        page.get_by_label("Body").fill(re.search("{{.*}}", automation["description"])[0])
        with page.expect_response(lambda reply: reply.request.method == "PUT" and reply.ok):
            page.get_by_role("button", name="Save & Exit").click()
        yield received
        server.shutdown()


def test_a_request_is_followed_in_the_ui_from_a_held_release_to_its_receipt(served, kit, page, notifications, tmp_path):
    def ended(run, state="COMPLETED"):
        page.goto("about:blank")  # a run's page draws its graph all the while, on the CPU
        assert (found := served.api.ended(run))["type"] == state, found["message"]
        return run

    def fits(element):
        return element.evaluate("it => it.scrollWidth <= it.clientWidth && it.getBoundingClientRect().right <= 1280")

    def table_of(run, by_its_card=False):
        if by_its_card:
            page.goto(f"{served.prefect}/v2/runs/flow-run/{run}?tab=Artifacts")
            page.get_by_text("Requests to gated").click()
        else:
            artifacts = served.api.post("/artifacts/filter", json={"artifacts": {"flow_run_id": {"any_": [run]}}})
            (found,) = (each["id"] for each in artifacts.json() if "Requests to" in each["description"])
            page.goto(f"{served.prefect}/v2/artifacts/artifact/{found}")
        expect(table := page.get_by_role("table")).to_be_visible()
        assert fits(table) and fits(table.locator(".."))
        return [row.split("\t") for row in table.get_by_role("row").all_inner_texts()]

    def first_receipt(state):
        page.get_by_role("link", name="Open").first.click()
        expect(heading := page.get_by_role("heading", name=f"Receipt for request-1: {state}")).to_be_visible()
        assert fits(heading.locator(".."))
        (tmp_path / "receipt.json").write_text(page.locator("pre").first.inner_text())
        return unlearnlab.check_receipt(tmp_path / "receipt.json", gated.public_key())

    (tmp_path / "people.csv").write_text((served.folder / "people.csv").read_text().replace("\n1,", f"\n{ASKER},"))
    keys = {"name": "gated", "data": {"path": str(tmp_path / "people.csv"), "label": "y", "identity": "who"}}
    keys |= {"model": {"hidden": [8], "epochs": 3}, "method": "finetune", "attacks": 1, "require_audit": True}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(services, "release", releasing.release)
        gated = unlearnlab.ErasureService.init(
            keys | {"after_release": ["touch", str(tmp_path / "hook")]}, home=served.home
        )
    (tmp_path / "hook").unlink()
    ours = unlearnlab.ErasureService.init({"name": "ours", "pipeline": {"models": []}}, home=served.home)
    (late, _) = ours.request([ASKER, "another"], received=date.today() - timedelta(40))
    (near,) = ours.request(["a-third"], received=date.today() - timedelta(27))

    ids = [ASKER, "\n".join(f"nobody{i}" for i in range(300))]
    rows = table_of(ended(served.api.launch("erasure/request", service="gated", ids=ids)))
    due = gated.status()[0]["due"]
    assert len(rows) == 1 + 200 and rows[1] == ["no. 1", "request-1", "pending", due, "Open"]
    expect(page.get_by_text("1 pending, 300 not found")).to_be_visible()

    form = kit.form(page, served, "erasure/process")
    kit.field(form, "service").get_by_role("textbox").fill("gated")
    assert table_of(ended(kit.submit(page), "FAILED"), by_its_card=True)[1:] == [["request-1", "held", due, "Open"]]
    expect(page.get_by_text("Held because require_audit is set")).to_be_visible()
    assert "require_audit" in first_receipt("held")["reason"] and not (tmp_path / "hook").exists()

    assert served.api.deployment("erasure/deadlines")["schedules"][0]["active"]
    ended(served.api.launch("erasure/deadlines"))
    expected = [
        f"gated: request-1 is held. Its deadline is {due}.",
        f"ours: request-1 and 1 more are overdue. The first deadline is {late['due']}.",
        f"ours: request-3 is due soon. Its deadline is {near['due']}.",
    ]
    kit.eventually(lambda: len(notifications) >= len(expected))

    assert table_of(ended(served.api.launch("erasure/retrain", service="gated")))[1][1].startswith("erased")
    assert first_receipt("erased")["production"]["version"] == 2 and (tmp_path / "hook").exists()
    assert gated.verify([tmp_path / "receipt.json"]) == []

    runs = [served.api.launch("erasure/receipt", service="gated", request=each) for each in ("request-301", ASKER)]
    assert "Receipt for request-301: not found" in served.api.shown(ended(runs[0]))
    ended(runs[1], "FAILED")
    assert sorted(notifications) == expected  # and none of them again
    files = [
        each for part in ("prefect", "logs", "mlflow") for each in (served.home / part).glob("*") if each.is_file()
    ]
    assert not [each.name for each in files if ASKER.encode() in each.read_bytes()]


def test_data_is_generated(served):
    run = served.api.launch("generate/data", data={"rows_per_identity": 2}, file="few.parquet")
    assert served.api.ended(run)["type"] == "COMPLETED"
    assert len(pq.read_table(served.home / "generated" / "few.parquet")) == 80


def test_code_outside_the_allowed_folders_is_not_run(served, tmp_path):
    (tmp_path / "mine.py").write_text("open(__file__ + '.ran', 'w')\ndef unlearn(*_): ...")
    methods = json.dumps([{"kind": "custom", "function": f"{tmp_path}/mine.py:unlearn"}])
    run = served.api.launch("study/named", study="tiny.yaml", settings=[f"methods={methods}"])
    assert "--allow-code" in served.api.refusal(run)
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
