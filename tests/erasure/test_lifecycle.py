import json
import sqlite3
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from mlflow import MlflowClient

from unlearnlab import InputError
from unlearnlab.data.tables.id_lists import ids_in
from unlearnlab.erasure import gates, lifecycle, vault
from unlearnlab.erasure.evidence import Comparison
from unlearnlab.store.registry import Registry

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CLOWN = {"kind": "class_clown", "lr": 0.01}


def states(service):
    return [(row["state"], row["evidence"]) for row in service.status()]


def custom(tmp_path, body):
    (tmp_path / "own.py").write_text(f"def unlearn(model, retain, forget, validation):\n    {body}\n")
    return {"kind": "custom", "function": f"{tmp_path / 'own.py'}:unlearn"}


def test_requests_are_idempotent_and_have_deadlines(start):
    service, long_ago = start(deadline_days=10), date.today() - timedelta(days=20)
    first = service.request([" 007 ", "7"], received=long_ago)
    assert [(row["state"], row["rows"], row["overdue"]) for row in first] == [
        ("pending", 8, True),
        ("not_found", 0, False),
    ]
    assert first[0]["due"] == str(long_ago + timedelta(days=10))
    again = service.request(["007", "007", "008"])
    assert [(row["request"], row["new"], row["overdue"]) for row in again] == [
        ("request-1", False, True),
        ("request-3", True, False),
    ]
    planned = service.process(dry_run=True)
    assert (planned["requests"], planned["rows"], planned["purged_versions"]) == (["request-1", "request-3"], 16, [1])
    assert len(service.releases()) == 1
    with pytest.raises(InputError, match="exists"):
        start()


@pytest.mark.parametrize(
    "text",
    ["007\n\nwho\n008\n", "\ufeffWho\r\n007\r\n008", "Requests;\nday;WHO\nMon;007\n;\nTue; 008\n", '"007",\n"008",\n'],
)
def test_a_file_of_ids_as_people_save_it(tmp_path, text):
    (tmp_path / "ids").write_bytes(text.encode())
    assert ids_in(tmp_path / "ids", "who") == ["007", "008"]
    (tmp_path / "ids").write_text("role,id\nwho,6\nnurse,7\n")
    with pytest.raises(InputError, match="several columns"):
        ids_in(tmp_path / "ids", "who")


def test_suppressed_then_erased(start, people_in, production, settings):
    service = start(method=CLOWN)
    trained, tested = people_in(service, "train")[1:7], people_in(service, "test")[0]
    service.request([*trained[:3], tested])
    assert service.process()["held"] is None
    service.request(trained[3:])
    service.process()
    assert {state for state, _ in states(service)} == {"suppressed"}
    assert "held out of training" in service.receipt(tested)["history"][0]["steps"][0]
    assert service.process() == {"releases": [], "held": None}
    assert service.retrain()["releases"][0]["purged_versions"] == [1, 2, 3]
    assert {(row["state"], row["identity"]) for row in service.status()} == {("erased", None)}
    receipt = service.receipt(trained[0])
    assert (receipt["history"][0]["outcome"], receipt["history"][-1]["outcome"], receipt["rechecks"]) == (
        "suppressed",
        "erased",
        1,
    )
    assert receipt["history"][-1]["model"] == receipt["production"]["model"] != receipt["history"][0]["model"]
    page = Path(receipt["files"][1]).read_text()
    assert "source file" in page and f"Evidence: {receipt['evidence']}." in page
    assert service.verify() == []
    rows = pd.read_csv(settings["data"]["path"], dtype={"Who": str})
    kept = rows[rows["Who"].isin(people_in(service, "train"))]
    assert (production(service).predict(kept)["label"].to_numpy() == kept["y"]).mean() > 0.9


def test_a_method_that_does_nothing_is_held_until_it_is_replaced(start, people_in, settings, write_people, tmp_path):
    write_people(tmp_path / "people.csv", labels="abcdefghijklmnopqrst")  # so that strangers are rarely right
    service = start(method=custom(tmp_path, "pass"))
    service.request(people_in(service, "train")[:20])
    assert "still detects request-" in service.process()["held"]["reason"]
    assert set(states(service)) == {("held", None)} and len(service.releases()) == 1
    with pytest.raises(InputError, match="model: it is fixed"):
        service.update(settings | {"model": {}})
    service.update(settings)
    service.process()
    assert {state for state, _ in states(service)} == {"erased"}


def test_doing_nothing_to_speakers_is_held(start, people_in, public_data, tmp_path):
    data = {
        "path": str(public_data / "vowel.csv"),
        "label": "vowel",
        "identity": "speaker",
        "drop": ["train_test", "sex"],
    }
    service = start(data=data, model={"size": "small", "epochs": 150}, method=custom(tmp_path, "pass"))
    service.request(people_in(service, "train")[:1])
    assert "still detects request-1" in service.process()["held"]["reason"]


def test_an_attack_that_saw_no_one_before_does_not_hold_the_release(start, people_in, tmp_path):
    service = start(method=custom(tmp_path, "pass"))
    service.request(people_in(service, "test")[:1])
    service.process()
    assert states(service) == [("suppressed", "unverified")]


@pytest.mark.parametrize(
    ("body", "keys", "words"),
    [
        ("raise KeyError('zq-secret')", {}, "raised KeyError"),
        ("for w in model.parameters(): w.data.fill_(float('nan'))", {}, "diverged"),
        ("import torch; return torch.nn.Sequential(model)", {}, "raised TypeError"),
        ("for w in model.parameters(): w.data.zero_()", {"min_accuracy": 0.9}, "below min_accuracy"),
        ("for w in model.parameters(): w.data.zero_()", {"max_drop": 0.05}, "more than max_drop"),
    ],
)
def test_the_gates(start, tmp_path, body, keys, words):
    easy = {"kind": "synthetic", "kl": 100, "covariance": "shared", "rows_per_class": 100}
    service = start(data=easy, method=custom(tmp_path, body), recovery={"rounds": 0}, **keys)
    service.request(range(10))
    assert words in (reason := service.process()["held"]["reason"]) and "secret" not in reason
    assert len(service.releases()) == 1 and service.verify() == []


def test_recovery_restores_accuracy_and_no_quarantined_row_is_retained(start, people_in, tmp_path):
    easy = {"kind": "synthetic", "kl": 100, "covariance": "shared", "rows_per_class": 100}
    body = f"open({str(tmp_path / 'sizes')!r}, 'a').write(f'{{len(retain.dataset)}} '); model[-1].weight.data.neg_()"
    service = start(data=easy, method=custom(tmp_path, body), min_accuracy=0.9, recovery={"steps": 400})
    for batch in (people_in(service, "train")[:3], people_in(service, "train")[3:5]):
        service.request(batch)
        assert "trained on retained rows" in service.process()["releases"][0]["notes"][0]
    assert list(dict.fromkeys((tmp_path / "sizes").read_text().split())) == ["237", "235"]


@pytest.mark.parametrize("method", ["retrain", {"kind": "sisa", "shards": 12, "slices": 3}], ids=["retrain", "sisa"])
def test_an_exact_model_owes_nothing_to_the_erased_rows(start, people_in, settings, tmp_path, method):
    def after_erasing(name):
        service = start(name=name, method=method, model=settings["model"] | {"epochs": 4})
        service.request(gone := people_in(service, "train")[:9])
        service.process()
        return gone, service.receipt(gone[0])["history"][0], service

    gone, first, service = after_erasing("first")
    rows = pd.read_csv(settings["data"]["path"], dtype=str, keep_default_na=False)
    rows.loc[rows["Who"].isin(gone), ["x0", "town", "y"]] = ["99", "elsewhere", "a"]
    rows.to_csv(settings["data"]["path"], index=False)
    _, second, _ = after_erasing("second")
    assert first["model_before"] != second["model_before"] and first["model"] == second["model"]
    if method != "retrain":  # and retraining only the affected slices gives what retraining them all does
        service.retrain()
        assert service.receipt(gone[0])["production"]["model"] == first["model"]


def test_emptying_a_class_a_shard_or_a_part(start, people_in, production, settings):
    service = start(method={"kind": "sisa", "shards": 30, "slices": 1}, model=settings["model"] | {"epochs": 2})
    service.request([f"{person:03}" for person in range(2, 60, 3)])
    notes = " ".join(service.process()["releases"][0]["notes"])
    assert "1 class that had no training row left" in notes and "shards have no rows" in notes
    rows = pd.read_csv(settings["data"]["path"]).head(2)
    assert list(production(service).predict(rows)) == ["label", "probability_a", "probability_b"]
    service.request(people_in(service, "test"))
    assert "dealt anew" in service.process()["releases"][0]["notes"][0]
    service.request([f"{person:03}" for person in range(1, 60, 3)])
    assert "fewer than two classes" in service.process()["held"]["reason"]


def test_new_data_leaves_out_everyone_who_asked(start, write_people, people_in, production, tmp_path, planted):
    service = start()
    service.request([planted.identity, "061"])
    service.process()
    later = write_people(tmp_path / "later.csv", [0, 1, 61, *range(62, 80)], labels="abcd")
    assert service.add(later) == {"added": 19 * 8 - 8, "left_out": 16, "repeated": 8}
    assert service.add(later)["added"] == 0
    assert {planted.identity, "061"}.isdisjoint(
        name for part in ("train", "validation", "test") for name in people_in(service, part)
    )
    service.retrain()
    assert "probability_d" in production(service).predict(pd.read_csv(later))
    (tmp_path / "bad.csv").write_text("who,x0,x1,x2,x3,fee,town,y\n9,1,1,1,1,free,x,a\n")
    with pytest.raises(InputError, match="'fee' holds numbers, but has 'free' on line 2"):
        service.add(tmp_path / "bad.csv")


def test_a_users_model_is_adopted_and_served_as_it_is(start, production, settings, tmp_path):
    (tmp_path / "layers.py").write_text(
        "from torch import nn\ndef net(f, c): return nn.Sequential(nn.Linear(f, 9), nn.BatchNorm1d(9), nn.Linear(9, c))"
    )
    (tmp_path / "net.py").write_text("from layers import net as build")
    module = torch.nn.Sequential(torch.nn.Linear(4, 9), torch.nn.BatchNorm1d(9), torch.nn.Linear(9, 3)).eval()
    torch.save(module.state_dict(), tmp_path / "w.pt")
    model = {"factory": f"{tmp_path / 'net.py'}:build", "weights": str(tmp_path / "w.pt"), "epochs": 2}
    with pytest.raises(InputError, match="do not fit a model of 10 inputs"):
        start(model=model)
    service = start(model=model, data=settings["data"] | {"drop": ["fee", "town"]})
    for name in ("net.py", "layers.py"):
        (tmp_path / name).unlink()
    rows = pd.read_csv(settings["data"]["path"]).head(20)
    expected = module(torch.tensor(rows[["x0", "x1", "x2", "x3"]].to_numpy(), dtype=torch.float32)).softmax(1)
    np.testing.assert_allclose(production(service).predict(rows).iloc[:, 1:], expected.detach(), atol=1e-5)
    service.export(tmp_path / "out")
    torch.testing.assert_close(
        safetensors.torch.load_file(tmp_path / "out" / "weights.safetensors"), module.state_dict()
    )
    assert json.loads((tmp_path / "out" / "encoder.json").read_text())["classes"] == list("abc")
    service.request(["001"])
    service.process()
    assert service.receipt("001")["exports_of_earlier_models"] == 1


def test_later_rows_are_read_as_the_first_table_was(start, production, tmp_path):
    lines = [f"{i};{i % 5},5;{i}.234;{13 + i % 9}/0{1 + i % 7}/2020;{i % 2}" for i in range(1, 40)]
    (tmp_path / "eu.csv").write_text("\n".join(["who;a;b;day;y", *lines]))
    service = start(data={"path": str(tmp_path / "eu.csv"), "label": "y", "identity": "who"}, model={"epochs": 1})
    predict = production(service).predict
    written, meant = {"a": "2", "b": "1.234", "day": "04/05/2020"}, {"a": 2.0, "b": 1234.0, "day": "2020-05-04"}
    pd.testing.assert_frame_equal(predict([written]), predict([meant]))
    with pytest.raises(InputError, match="'day' holds dates"):
        predict([meant | {"day": 20200504}])
    service.request([12])
    (tmp_path / "more.csv").write_text("who,a,b,day,y\n12.0,1,1,2020-01-01,1\n")
    assert service.add(tmp_path / "more.csv")["left_out"] == 1


def test_another_registry_is_refused_since_its_purge_would_delete_nothing(start, tmp_path, monkeypatch):
    service = start(model={"epochs": 1})
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'other.db'}")
    with pytest.raises(InputError, match="as it was at `init`"):
        service.retrain()


def test_images(start, production, tmp_path):
    images = np.random.default_rng(0).integers(256, size=(40, 8, 8), dtype=np.uint8)
    np.savez(tmp_path / "a.npz", images=images, label=np.arange(40) % 2, who=np.arange(40) // 2)
    data = {"kind": "images", "path": str(tmp_path / "a.npz"), "identity": "who", "size": 16}
    service = start(data=data, model={"kind": "cnn", "epochs": 1})
    service.request(["3"])
    service.process()
    assert service.add(tmp_path / "a.npz") == {"added": 0, "left_out": 2, "repeated": 38}
    assert production(service).predict(images[:3]).shape == (3, 3)


class Killed(BaseException):
    """No handler in the product catches it, so it leaves behind what a killed process would."""


STEPS = [  # of a release, in order
    (gates, "accuracy_of"),
    (vault.Vault, "put"),
    (lifecycle, "prepare"),
    (MlflowClient, "log_metric"),
    (MlflowClient, "create_model_version"),
    (MlflowClient, "set_registered_model_alias"),
    (MlflowClient, "delete_model_version"),
    (Registry, "purge"),
    (vault.Vault, "keep_only"),
]
PURGING = ("delete_model_version", "purge")


def test_dying_after_any_step_loses_nothing_and_repeats_nothing(start, people_in, production, settings, monkeypatch):
    """Each attempt takes up the one before it, and dies a step later."""
    service = start(method={"kind": "finetune", "epochs": 1}, model=settings["model"] | {"epochs": 1}, attacks=1)
    rows = pd.read_csv(settings["data"]["path"]).head(2)
    monkeypatch.setattr(Comparison, "refutes", False)  # no gate is under test here
    service.request(["nobody", people_in(service, "test")[0], people_in(service, "train")[0]])
    for command, state, releases, models in ((service.process, "suppressed", 2, 3), (service.retrain, "erased", 3, 1)):
        for owner, name in (step for step in STEPS if state == "erased" or step[1] not in PURGING):
            real = getattr(owner, name)

            def dying(*given, real=real, name=name, **named):
                result = real(*given, **named)
                if name != "keep_only" or service._vault.state().prepared:
                    raise Killed
                return result

            with monkeypatch.context() as patch, pytest.raises(Killed):
                patch.setattr(owner, name, dying)
                command()
            assert len(production(service).predict(rows)) == 2
            assert state not in dict(states(service))
        command()
        assert [release["version"] for release in service.releases()] == list(range(1, releases + 1))
        assert [each for each, _ in states(service)] == ["not_found", state, state]
        assert service.verify() == []
        # The death after `log_metric` leaves a model that no version names, until the purge.
        assert len(list(service._home.path.glob("mlflow/artifacts/**/weights.safetensors"))) == models


def test_verify_notices_each_alteration(start, home, tmp_path):
    service = start()
    service.request(["001"])
    service.process()
    page = Path(service.receipt("001")["files"][1])
    (tmp_path / "copy.html").write_bytes(page.read_bytes())
    ledger = page.parents[1] / "ledger.sqlite"

    def noticed(path, change, words):
        content = path.read_bytes()
        change(path)
        assert words in " ".join(service.verify([tmp_path / "copy.html"]))
        path.write_bytes(content)
        assert service.verify([tmp_path / "copy.html"]) == []

    def appended(path):
        path.write_bytes(path.read_bytes() + b" ")

    def sql(statement):
        def run(path):
            with sqlite3.connect(path) as database:
                database.execute(statement)
            database.close()

        return run

    noticed(page, appended, "the receipt")
    noticed(page, Path.unlink, "the receipt")
    noticed(tmp_path / "copy.html", appended, "is no receipt")
    noticed(next(home.glob("mlflow/artifacts/**/weights.safetensors")), appended, "production model")
    noticed(next(home.glob("mlflow/artifacts/**/MLmodel")), appended, "production model")
    noticed(next(home.glob("services/*/objects/*/rows.parquet")), appended, "was altered")
    noticed(
        ledger,
        sql("update events set body = replace(body, '\"due\": \"2', '\"due\": \"3') where kind = 'requested'"),
        "altered at event 4",
    )
    noticed(ledger, sql("delete from events where number = 4"), "altered at event 4")
    noticed(ledger, sql("delete from events where number > 3"), "points at version 2")
    noticed(ledger, sql("delete from events where kind = 'receipt'"), "is no receipt")
