"""The registered model's inputs, the hook that follows a release, and which requests are announced."""

import sys
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from mlflow.exceptions import MlflowException

from unlearnlab import ErasureService, InputError
from unlearnlab._api import services
from unlearnlab.erasure import hook
from unlearnlab.erasure.common_keys import WARN_DAYS
from unlearnlab.erasure.deadlines import announce
from unlearnlab.erasure.settings import Policy
from unlearnlab.store import releasing

QUICK = {"hidden": [4], "epochs": 1}
RELOAD = """
import os, pathlib, sys
from filelock import FileLock

here = pathlib.Path(__file__).parent
for lock in pathlib.Path(os.environ["UNLEARNLAB_HOME"]).glob("services/*.lock"):
    FileLock(lock).acquire(timeout=0)
print("reloading")
if (here / "broken").exists():
    sys.exit(7)
with (here / "calls").open("a") as calls:
    print(os.environ["UNLEARNLAB_MODEL"], *sys.argv[1:], file=calls)
"""
ECHO = """
def train(rows, folder, seed):
    (folder / "schema").write_text(str(rows.drop_columns("who").schema.remove_metadata()))

def score(folder, rows):
    return [0] * len(rows)

def predict(folder, rows):
    assert str(rows.schema.remove_metadata()) == (folder / "schema").read_text()
    return {"seen": list(map(repr, rows.to_pylist()))}
"""


@pytest.fixture
def start(settings, home, monkeypatch):
    monkeypatch.setattr(services, "release", releasing.release)  # which needs no Prefect
    return lambda **keys: ErasureService.init(settings | keys, home=home)


def test_the_signature_refuses_nothing_that_the_model_can_read(start, production, tmp_path):
    lines = [f"{i},{('02134', '10001')[i % 2]},{('07', '7', 'x')[i % 3]},{i / 4},{i % 2}" for i in range(40)]
    (tmp_path / "zips.csv").write_text("\n".join(["who,zip,ward,fee,y", *lines]))
    data = {"path": str(tmp_path / "zips.csv"), "label": "y", "identity": "who", "text": ["zip", "ward"]}
    path = list(sys.path)
    model = production(start(data=data, model=QUICK))
    assert not [each for each in sys.path if each not in path and each.endswith(".zip")]  # ours is installed
    types = {each.name: each.type.name for each in model.metadata.get_input_schema().inputs}
    assert types == {"fee": "double", "zip": "string", "ward": "string"}
    row = {"zip": "02134", "ward": "07", "fee": 3.0}
    expected = model.predict([row])
    for same in (
        row,
        [row | {"fee": 3, "more": 1}],
        [{"ZIP": "02134", "Ward": "07", "fee": "3"}],
        pd.DataFrame([row], index=[9]).astype({"zip": "category", "fee": "Int64"}),
        [row | {"zip": 2134}],  # as `read_csv` leaves it
    ):
        pd.testing.assert_frame_equal(model.predict(same), expected)
    assert not model.predict([row | {"zip": "2134"}]).equals(expected)
    gaps = [model.predict([row | {"fee": gap, "zip": gap}]) for gap in (None, np.nan, "?", "")]
    assert all(each.equals(gaps[0]) for each in gaps) and not gaps[0].equals(expected)
    for wrong, words in (
        ([row | {"ward": 7}], "several categories"),
        ([{"fee": 1}], "no column 'zip'"),
        (3, "no table"),
    ):
        with pytest.raises(InputError, match=words):
            model.predict(wrong)
    model.metadata.flavors["python_function"]["loader_module"] = "someone_elses"  # for whom MLflow is as strict as ever
    with pytest.raises(MlflowException, match="int64 to float64"):
        model.predict([row | {"fee": 3}])


def test_external_code_gets_the_types_that_it_trained_on(start, production, tmp_path):
    row = {"code": "NA", "count": 3, "flag": True, "day": date(2020, 5, 4), "tags": [1, 2], "blob": b"\x00a"}
    pq.write_table(pa.Table.from_pylist([row | {"who": str(i)} for i in range(40)]), tmp_path / "rows.parquet")
    (tmp_path / "job.py").write_text(ECHO)
    data = {"path": str(tmp_path / "rows.parquet"), "identity": "who"}
    predict = production(start(data=data, model={"kind": "external", "code": str(tmp_path / "job.py")})).predict
    as_json = row | {"count": 3.0, "day": "2020-05-04", "blob": "AGE=", "more": 1}
    gaps = dict.fromkeys(row)
    assert list(predict([row, gaps])["seen"]) == list(predict([as_json, gaps])["seen"]) == [repr(row), repr(gaps)]
    assert list(predict([gaps])["seen"]) == [repr(gaps)]
    assert list(predict([row | {"count": "3", "flag": "true"}])["seen"]) == [repr(row)]
    with pytest.raises(InputError, match="'day' must hold date"):
        predict([row | {"day": "soon"}])


def test_the_hook_runs_after_each_release_until_it_succeeds(start, tmp_path, monkeypatch, capfd):
    def calls():
        return [line.removesuffix(" $HOME; *") for line in (tmp_path / "calls").read_text().splitlines()]

    (tmp_path / "reload.py").write_text(RELOAD)
    service = start(model=QUICK, after_release=[sys.executable, str(tmp_path / "reload.py"), "$HOME;", "*"])
    service.process()
    assert calls() == ["models:/Pets/1"] and "reloading" not in capfd.readouterr().out

    (tmp_path / "broken").touch()
    service.request(["001"])
    with pytest.raises(OSError, match="version 2 of Pets is released, but after_release exited with 7"):
        service.process()
    assert service.status()[0]["state"] == "erased" and service.verify() == []
    assert "after_release has not succeeded" in service.notices()[0]
    (tmp_path / "broken").unlink()
    assert service.process()["releases"] == [] and service.notices() == []

    def interrupted(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(hook, "_failure", interrupted)
        service.retrain()
    service.process()
    service.process()
    assert calls() == [f"models:/Pets/{version}" for version in (1, 2, 3)]


@pytest.mark.parametrize(
    ("command", "words"), [(["/no/such/program"], "could not start"), (["sleep", "60"], "stopped")]
)
def test_a_hook_that_cannot_start_or_end_is_reported(tmp_path, monkeypatch, command, words):
    monkeypatch.setattr(hook, "SECONDS", 0.05)
    keys = {"name": "ours", "pipeline": {"models": []}, "after_release": command}
    service = ErasureService.init(keys, home=tmp_path)
    service.open_release()
    with pytest.raises(OSError, match=words):
        service.record_release(address="s3://models/one", digest="ab" * 32, trained_on=["cy", "di"])
    assert len(service.releases()) == 1


def test_each_request_is_announced_once_in_each_condition(tmp_path):
    assert Policy().warn_days == WARN_DAYS
    service = ErasureService.init({"name": "ours", "pipeline": {"models": []}, "warn_days": 3}, home=tmp_path)
    vault = service._vault
    today = datetime.now(UTC).date()
    for person, days in (("due in 4 days", 26), ("due in 3", 27), ("due today", 30), ("due yesterday", 31)):
        service.request([person.replace(" ", "-")], received=today - timedelta(days))

    def announced(days, send=lambda alerts: None):
        alerts = announce(vault, vault.state(), today + timedelta(days), send)
        return {each.condition: [int(ticket.request[-1]) for ticket in each.tickets] for each in alerts}

    with pytest.raises(ZeroDivisionError):
        announced(0, lambda alerts: 1 / 0)
    assert announced(0) == {"overdue": [4], "due-soon": [3, 2]}
    assert announced(0) == {}
    assert announced(1) == {"overdue": [3], "due-soon": [1]}
    for expected in ({"held": [1]}, {}):
        vault.append("held", requests=["request-1"], reason="a gate", command="process", method="finetune")
        assert announced(1) == expected
    service.open_release()
    service.record_release(address="s3://models/one", digest="ab" * 32, trained_on=["cy", "di"])
    assert announced(30) == {}  # they are erased
