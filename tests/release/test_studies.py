"""The studies that the release stored."""

import csv
import json
import re

import pyarrow.parquet as pq
import pytest
from mlflow import MlflowClient

import unlearnlab
from unlearnlab.cli import main
from unlearnlab.stages.machine import Machine
from unlearnlab.store.home import Home

# The release's `lira` had other densities, and its test had no statistic for the most exposed person.
# These figures of the audited study are pinned as they now are. Every other one must be the release's own.
CORRECTED_MEASURES = (("lira", "row", "auc"), ("lira", "identity", "auc"), ("verdict", "all", "p_value"))
CORRECTED = {
    (method, *measure): value
    for method, values in {
        "full": (0.4397, 0.4136, 0.8),
        "gold": (0.467, 0.4611, 0.45),
        "finetune": (0.465, 0.4547, 0.425),
        "sisa_full": (0.44, 0.4244, 0.45),
        "sisa": (0.4241, 0.4034, 0.8),
    }.items()
    for measure, value in zip(CORRECTED_MEASURES, values, strict=True)
}


def test_every_view_shows_what_the_release_saw(folder):
    seen = {path.stem: pq.read_table(path) for path in folder.glob("seen/*.parquet")}
    assert all(len(seen[view]) for view in ("metrics", "audits", "verdicts", "trials", "exposures", "vulnerable"))
    for view, table in seen.items():
        assert unlearnlab.query(f"from {view}").select(table.column_names).to_pylist() == table.to_pylist(), view


def test_the_report_is_written_from_the_old_record(folder):
    def numbers(report, *tables):
        return set(re.findall(r"-?\d+\.\d+", "".join((report / f"tables/{each}.csv").read_text() for each in tables)))

    def rows(table):
        return list(csv.DictReader((page.parent / f"tables/{table}.csv").read_text().splitlines()))

    page = unlearnlab.write_report("audited", "new")
    old = folder / "home/reports/audited"
    for tables in (("verdicts", "attacks"), ("comparison",), ("trials",)):
        assert set() < numbers(old, *tables) <= numbers(page.parent, *tables, "grid")
    assert {path.name for path in old.glob("tables/*")} <= {path.name for path in page.parent.glob("tables/*")}
    for verdict, aucs in zip(rows("verdicts"), rows("grid"), strict=True):
        worth = {"lira": float(aucs["lira"]), "rmia": 0.5 + abs(float(aucs["rmia"]) - 0.5)}
        assert float(verdict["Strongest AUC"]) == pytest.approx(max(worth.values()))
        assert verdict["Attack"] == max(worth, key=worth.get) and "Remains" not in verdict
    assert len(rows("exposed")) == len(rows("verdicts"))
    assert "sisa_full" in page.read_text() and list(page.parent.glob("figures/*.png"))


@pytest.mark.parametrize(
    ("study", "computes"),
    [
        ("audited", {"observe", "attack"}),
        ("synthetic", {"observe", "attack", "train"}),
    ],  # the latter's are shadow models
)
def test_a_study_runs_again_on_its_old_models(folder, computed, made, monkeypatch, study, computes):
    monkeypatch.setenv("UNLEARNLAB_KERNEL", "off")
    then = json.loads(next(folder.glob(f"home/store/record/{study}@*about.json")).read_text())["versions"]
    if (then["torch"], then["numpy"]) != (Machine.here(False).torch, Machine.here(False).numpy):
        pytest.skip("the old keys name other versions of torch or numpy")
    record = computed(f"{study}.yaml", folder / "home")
    assert set(made(record)) == computes and made(record).get("train", 3) == 3
    assert not record.rows("failures")
    for view, columns in (("metrics", ("method", "metric")), ("audits", ("method", "attack", "level", "metric"))):
        old = [row for row in pq.read_table(f"seen/{view}.parquet").to_pylist() if row["study"] == study]
        was, now = (
            {tuple(row[each] for each in columns): row["value"] for row in rows} for rows in (old, record.rows(view))
        )
        expected = {name: CORRECTED.get(name, value) for name, value in was.items()}
        assert {name: now.get(name) for name in was} == pytest.approx(expected, abs=1e-4)


def test_removing_the_studies_leaves_nothing_of_them_and_all_of_the_services(folder):
    def files(part):
        return {path for path in folder.glob(f"home/{part}/**/*") if path.is_file()}

    services = files("services") | files("mlflow/artifacts/*/artifacts/model")
    assert main(["remove", "audited"]) == 0
    assert unlearnlab.query("select study from runs").to_pylist() == [{"study": "synthetic"}]
    assert main(["report", "synthetic"]) == main(["remove", "synthetic"]) == 0
    assert files("store") == files("reports") == set()
    assert files("services") | files("mlflow/artifacts") == services
    left = {each.name for each in MlflowClient(Home.at(None).tracking_uri).search_experiments()}
    assert left == {"Default", "erasure: clown", "erasure: own", "erasure: shards"}
