"""One audited sweep, read as a person reads it: on a phone, on paper, in MLflow and in Prefect."""

import re
import socket
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from unlearnlab.deployments.embedded import connected, started
from unlearnlab.report import page as report_page
from unlearnlab.store import record as records
from unlearnlab.store.home import Home
from unlearnlab.store.served import Served, claimed

PHONE, DESK = {"width": 390, "height": 844}, {"width": 1280, "height": 900}
ODD = "a_b*<i>|"
METHODS = ["finetune", "neggrad_plus", ODD]
SWEPT = "split.forget_temperature"  # a long key, which leaves MLflow and Prefect little room
RUNS = [f"{value} | {method}" for value in (0.01, 1, 5) for method in ("full", "gold", *METHODS)]


@pytest.fixture(scope="module")
def shown(tiny, quickly, tmp_path_factory):
    """The two servers of `serve`, without its workers, and the study published through them."""
    home = Home(tmp_path_factory.mktemp("results"))
    methods = [{"kind": "finetune", "epochs": 1}, "neggrad_plus", {"kind": "finetune", "name": ODD, "epochs": 2}]
    keys = {"attacks": ["lira", "probe"], "audit": {"models": 8, "permutations": 39}, "sweep": {SWEPT: [0.01, 1, 5]}}
    record = quickly(tiny(name="sweep", methods=methods, **keys), home.path)
    key = records.save(home.store, record)
    with ExitStack() as stack:
        addresses = {}
        for kind in ("prefect", "mlflow"):
            with socket.create_server(("127.0.0.1", 0)) as listener:
                addresses[kind] = f"http://127.0.0.1:{listener.getsockname()[1]}"
                stack.enter_context(started(kind, listener, home, None)).wait()
        stack.enter_context(claimed(home.path))(Served(**addresses, login=None))
        with connected(home):
            from prefect import flow

            from unlearnlab.tasks.publish import publish

            state = flow(lambda: publish(home, key, "sweep"), name="study")(return_state=True)
        assert state.is_completed(), state.message
        report = home.report_folder("sweep") / "index.html"
        yield SimpleNamespace(**addresses, record=record, report=report, run=state.state_details.flow_run_id)


@pytest.fixture(scope="module")
def browser(shown, browser):
    """It starts after the flow has run, since it keeps an event loop going in this thread."""
    return browser


@pytest.fixture
def page(page):
    page.set_viewport_size(DESK)
    return page


def test_a_phones_first_screen_has_every_verdict_and_no_table_loses_its_names(shown, page):
    page.set_viewport_size(PHONE)
    page.goto(shown.report.as_uri())
    expect(page.get_by_text("Finding:")).to_be_in_viewport(ratio=1)
    (grid,) = page.get_by_role("table").all()  # the others are folded away
    for method in METHODS:
        tags = grid.get_by_role("row").filter(has=page.get_by_role("rowheader", name=method)).locator(".tag")
        verdicts = [row["verdict"] for row in shown.record.rows("verdicts") if row["method"] == method]
        expect(tags).to_have_text([each.replace("_", " ") for each in verdicts])
        for tag in tags.all():
            expect(tag).to_be_in_viewport(ratio=1, timeout=5000)

    page.locator("summary").evaluate_all("all => all.forEach(each => each.click())")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    scrolled = page.locator(".scroll:has(table)").evaluate_all(
        """boxes => boxes.map(box => {
            box.scrollLeft = box.scrollWidth;
            const names = [...box.querySelectorAll("[scope=row]")].map(each => each.getBoundingClientRect());
            const headings = [...box.querySelectorAll("thead th")].map(each => each.textContent);
            const inSight = names.every(each => each.left >= 0 && each.right < innerWidth / 2);
            return {moved: box.scrollLeft > 0, inSight, method: headings.indexOf("Method")};
        })"""
    )
    assert sum(each["moved"] for each in scrolled) > 4
    assert all(each["inSight"] and each["method"] <= 0 for each in scrolled)
    for size, least in ((PHONE, 11), (DESK, 14)):  # pixels of a 9-point letter, which was drawn at 170 to the inch
        page.set_viewport_size(size)
        scales = page.get_by_role("img").evaluate_all("all => all.map(each => each.width / each.naturalWidth)")
        assert len(scales) > 5 and min(scales) * 9 / 72 * 170 >= least


def test_a_phone_shows_every_verdict_of_a_longer_sweep_too(shown, page, tmp_path, monkeypatch):
    monkeypatch.setattr(report_page, "_results", lambda *_: [])  # which draws nothing
    first = shown.record.cells[0]
    cells = [replace(first, label=f"a={each}", values={"a": each}) for each in range(6)]
    rows = [row for row in shown.record.rows("verdicts") if row["cell"] == first.label]
    tables = records.tables_from({"verdicts": [row | {"cell": cell.label} for cell in cells for row in rows]})
    page.set_viewport_size(PHONE)
    page.goto(report_page.write_report(replace(shown.record, cells=cells, tables=tables), tmp_path).as_uri())
    tags = page.locator("header tr:not(.control) .tag").all()
    assert len(tags) == 6 * len(METHODS)
    for tag in tags:
        expect(tag).to_be_in_viewport(ratio=1, timeout=5000)


def test_paper_gets_all_that_is_folded(shown, page):
    page.set_viewport_size({"width": 718, "height": 1000})  # A4, less its margins
    page.goto(shown.report.as_uri())
    parts = page.locator("table, img, pre, dl")
    visible = "all => all.filter(each => each.checkVisibility()).length"
    assert parts.evaluate_all(visible) < 5
    page.emulate_media(media="print")
    assert parts.evaluate_all(visible) == parts.count() > 40
    assert max(parts.evaluate_all("all => all.map(each => each.getBoundingClientRect().right)")) <= 718


def test_mlflows_address_lands_on_runs_that_can_be_told_apart_and_compared(shown, page):
    def expect_every_run():
        links = page.locator("[role=row] a", has_text=" | ")
        expect(links).to_have_count(len(RUNS))
        uncut = "all => all.filter(each => each.scrollWidth <= each.clientWidth).map(each => each.textContent)"
        assert sorted(links.evaluate_all(uncut)) == sorted(RUNS)

    page.goto(shown.mlflow)
    expect_every_run()
    expect(page.get_by_text("verdict", exact=True)).to_be_in_viewport()
    page.locator("label:has(input[value=CHART])").click()
    chart = page.get_by_test_id("experiment-view-compare-runs-card").first
    expect(chart).to_contain_text("strongest_auc")
    expect(chart.locator(".bars .point")).to_have_count(len(RUNS))

    page.get_by_role("link", name="Experiments").first.click()  # and back in by MLflow's own way, with no saved view
    page.get_by_role("link", name="sweep", exact=True).click()
    expect_every_run()

    page.locator("[role=row] a", has_text="sweep").click()
    expect(page.get_by_text("Finding:")).to_be_in_viewport()
    page.get_by_text("Show more").first.click()
    expect(page.get_by_role("cell", name=ODD, exact=True)).to_be_visible()
    page.goto(page.get_by_role("link", name=f"Strongest AUC against {SWEPT}").evaluate("link => link.href"))
    expect(page.locator("img[src^='blob:']").first).to_be_visible()


def test_prefects_results_fit_and_lead_to_a_report_that_works_inside_mlflow(shown, page):
    page.goto(f"{shown.prefect}/v2/runs/flow-run/{shown.run}?tab=Artifacts")
    page.get_by_text("Results").click()
    results = page.get_by_test_id("markdown-display")
    expect(results.get_by_text("Finding:")).to_be_in_viewport()
    expect(results.get_by_role("cell", name=ODD, exact=True).first).to_be_visible()
    for title in ("With weights", "probe", "Forget accuracy"):
        expect(results.get_by_role("columnheader", name=title)).to_be_visible()
    edges = results.locator("th, td, pre").evaluate_all("all => all.map(each => each.getBoundingClientRect().right)")
    box = results.bounding_box()
    assert max(edges) <= box["x"] + box["width"] <= DESK["width"]

    page.goto(results.get_by_role("link", name="report").get_attribute("href"))
    report = page.frame_locator("iframe")
    figure = report.get_by_text(f"Strongest AUC against {SWEPT}")
    expect(report.get_by_text("Finding:")).to_be_visible()
    expect(figure).to_be_hidden()
    report.get_by_role("heading", name="Across the sweep").click()
    expect(figure).to_be_visible()
    assert not report.locator("a[href^='#']").count()  # which MLflow's frame would not follow
    promised = re.findall(r"(\w+)/ holds", report.locator("footer").inner_text())
    assert promised == ["figures", "tables"]
    for folder in promised:
        expect(page.get_by_text(folder, exact=True)).to_be_visible()
