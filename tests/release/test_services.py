"""The erasure services that the release stored. In each, person 3's request was processed and person 4's waits."""

import json
from pathlib import Path

import pandas as pd
import pytest

from unlearnlab import ErasureService, check_receipt
from unlearnlab.store.home import Home

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def answers(folder, prefect_server, registered, monkeypatch):
    """What the model in production says of the first rows."""
    for name, value in prefect_server.items():
        monkeypatch.setenv(name, value)
    return lambda name: registered(Home.at(None), name).predict(pd.read_csv("people.csv")[:20])


def states(service):
    return [row["state"] for row in service.status()]


@pytest.mark.parametrize(("name", "outcome"), [("clown", "suppressed"), ("shards", "erased"), ("own", "erased")])
def test_a_service_serves_its_old_model_and_goes_on(folder, answers, name, outcome):
    seen = json.loads(Path(f"seen/{name}.json").read_text())
    old_receipt = Path(f"seen/{name}-receipt.json")
    Path("net.py").unlink()  # a service has its own copy
    service = ErasureService(name)
    assert service.verify([old_receipt]) == []
    pd.testing.assert_frame_equal(answers(name), pd.DataFrame(seen["answers"]), check_dtype=False, atol=1e-5)
    for was, now in zip(seen["status"] + seen["releases"], service.status() + service.releases(), strict=True):
        assert (was | {"overdue": None}).items() <= (now | {"overdue": None}).items()
    issued = json.loads(old_receipt.read_text())
    again = service.receipt("3")
    assert issued.keys() <= again.keys()
    assert check_receipt(again["files"][0], service.public_key())["state"] == outcome
    assert all(again[key] == issued[key] for key in ("person", "state", "evidence", "history", "production"))

    assert [row["new"] for row in service.request(["3", "4"])] == [False, False]  # the pseudonyms still match
    assert service.process()["held"] is None
    assert states(service) == [outcome] * 2
    if outcome == "suppressed":
        assert service.retrain()["releases"][0]["purged_versions"] == [1, 2, 3]
    assert states(service) == ["erased"] * 2
    assert service.add("people.csv") == {"added": 0, "left_out": 8, "repeated": 232}
    assert service.verify([old_receipt]) == []
    assert list(answers(name)) == list(seen["answers"]) and answers(name).to_dict("list") != seen["answers"]
    assert len(list(folder.glob("home/mlflow/artifacts/*/artifacts/model/MLmodel"))) == (3 if name == "clown" else 4)
