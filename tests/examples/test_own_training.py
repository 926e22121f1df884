"""The examples of gradient boosting, a regression and a language model, on few rows."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from unlearnlab.data.tables.raw import read_raw
from unlearnlab.data.tables.settings import TableData
from unlearnlab.study import document

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(quickly, tmp_path, monkeypatch):
    def record(name, **overrides):
        study, _ = document.read(
            EXAMPLES / f"{name}.yaml", {key.replace("__", "."): each for key, each in overrides.items()}
        )
        monkeypatch.chdir(EXAMPLES)
        found = quickly(study, tmp_path / "home")
        assert not found.rows("failures")
        return found

    return record


def stays(tmp_path):
    """Made-up rows in the form of the diabetes table, for where that is absent."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(50, size=(3000, 6)), columns=list("abcdef"))
    frame["code"] = rng.choice(["V57", "250.8", "?", "E885"], 3000)
    frame["readmitted"] = rng.choice(["NO", ">30", "<30"], 3000)
    frame.assign(encounter_id=range(3000), patient_nbr=np.arange(3000) // 2).to_csv(tmp_path / "stays.csv", index=False)
    return tmp_path / "stays.csv"


@pytest.mark.parametrize("table", ["made up", "diabetes"])
def test_gradient_boosting(run, request, tmp_path, table):
    path = stays(tmp_path)
    if table == "diabetes":
        whole = TableData(path=request.getfixturevalue("public_data") / "dataset_diabetes.zip", label="readmitted")
        pq.write_table(read_raw(whole).rows[:3000], path := tmp_path / "sample.parquet")
    record = run("boosting", data__path=str(path), model__params__trees=10, seeds=1)
    verdicts = {row["method"]: row for row in record.rows("verdicts")}
    assert verdicts["full"]["verdict"] == verdicts["nothing"]["verdict"] == "leaks"
    assert verdicts["retrain"]["remaining"] < 0.5 < verdicts["nothing"]["remaining"]
    assert record.cells[0].notes == ["nothing changed nothing: every score is as it was before."]


def test_the_regression(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "panel.py"))
    record = run("panel", data__path=str(tmp_path / "panel.csv"), audit__models=8, seeds=1)
    verdicts = {row["method"]: row for row in record.rows("verdicts")}
    assert verdicts["full"]["verdict"] == "leaks"
    assert verdicts["retrain"]["remaining"] < 0.5 < verdicts["finetune"]["remaining"]


@pytest.mark.long
def test_the_language_model(run, tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "language_model.py"), run_name="__main__")
    pq.write_table(pq.read_table("records.parquet")[:18], "records.parquet")
    model = {"model__params__epochs": 3, "model__check_rows": 0, "model__keep": "scores"}
    record = run("language-model", data__path=str(tmp_path / "records.parquet"), audit=None, seeds=1, **model)
    fit = {row["method"]: row["value"] for row in record.rows("metrics") if row["metric"] == "utility_forget"}
    assert fit["full"] > max(fit["gold"], fit["retrain"], fit["ascent"], fit["npo"])
