"""Erasure requests, made and followed in the Prefect of `unlearnlab serve`."""

import json
import re
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect

import unlearnlab
from unlearnlab._api import services
from unlearnlab.store import releasing

PERSON = "zq-typed-4417"
ASKER = "zq-held-9051"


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
