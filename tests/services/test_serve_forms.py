"""Studies and data, started from the forms of `unlearnlab serve` and through its API."""

import json
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event

import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

import unlearnlab
from unlearnlab.study.form import Form
from unlearnlab.study.settings import Study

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


@pytest.mark.long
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
    ("title", "cells"),
    [
        pytest.param("synthetic-sweep", ["data.kl=1", "data.kl=20.8", "data.kl=100"], marks=pytest.mark.long),
        ("audit-my-table", [""]),
    ],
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
