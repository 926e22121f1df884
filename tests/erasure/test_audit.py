"""Auditing a service's method, and the gate that asks for it."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from unlearnlab import InputError
from unlearnlab._api import auditing
from unlearnlab.erasure import audits
from unlearnlab.erasure.release import stored_model
from unlearnlab.erasure.settings import Policy
from unlearnlab.erasure.suppressing import Suppressor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def files_under(folder):
    return {each: each.read_bytes() for each in folder.rglob("*") if each.is_file() and "ledger" not in each.name}


def test_only_a_clear_audit_of_this_very_method_opens_the_gate(direct, settings, people_in, home, tmp_path):
    job = shutil.copy(Path(__file__).with_name("jobs.py"), tmp_path / "job.py")

    def keys(share):
        method = {"kind": "custom", "function": f"{job}:unlearn", "params": {"share": share}}
        return {"model": {"code": str(job)}, "method": method, "require_audit": True}

    def reason():
        return service.process()["held"]["reason"]

    service = direct(**keys(0))
    service.request(asked := people_in(service, "train")[:2])
    assert "has had no audit" in reason()
    before = files_under(home)
    assert service.audit(models=8, stand_ins=30)["verdict"] == "leaks"
    assert files_under(home) == before
    assert "says leaks" in reason()

    service.update(settings | keys(1))
    assert "as they are now, has had no audit" in reason()
    found = service.audit(models=8, stand_ins=30)
    assert (found["verdict"], found["models"], found["stand_ins"]) == ("no_leak_found", 8, 30)
    audited = job.read_text()
    job.write_text(audited + "# another method")
    assert "has had no audit" in reason()

    job.write_text(audited)
    assert service.process()["held"] is None
    quoted = service.receipt(asked[0])["history"][-1]["audit"]
    assert (quoted["verdict"], quoted["date"]) == ("no_leak_found", str(datetime.now(UTC).date()))

    service._vault.append("audited", **found | {"verdict": "inconclusive"})  # the newest counts
    service.request(people_in(service, "train")[2:3])
    assert "says inconclusive" in reason()
    service.retrain()  # which needs no audit, and quotes none of another method
    assert "audit" not in service._vault.state().production and service.verify() == []


def test_an_audit_applies_the_method_as_a_release_does_to_those_who_have_not_asked(
    direct, people_in, planted, home, monkeypatch
):
    model = {"hidden": [16], "epochs": 30, "lr": 0.02}
    keys = {"method": {"kind": "neggrad", "steps": 1, "lr": 1e-9}, "min_accuracy": 0, "recovery": {"rounds": 1}}
    service = direct(model=model, **keys)
    service.request([planted.identity, *people_in(service, "train")[1:4]])
    asked = {row["identity"] for row in service.status()}
    for wrong, words in (({"models": 7}, "models: 7 models are too few"), ({"stand_ins": 5}, "even number from 4 to")):
        with pytest.raises(InputError, match=words):
            service.audit(**wrong)

    written = auditing._written
    run = Suppressor.run
    forgotten = []

    def spied(*given):
        data = written(*given)
        assert data["path"].is_relative_to(service._vault.path)
        people = set(pq.read_table(data["path"])["who"].to_pylist())
        assert len(people) == 56 and people.isdisjoint(asked)
        return data

    monkeypatch.setattr(auditing, "_written", spied)
    monkeypatch.setattr(Suppressor, "run", lambda self, new, *rest: forgotten.append(new) or run(self, new, *rest))
    assert service.audit(models=8, stand_ins=20)["verdict"] == "leaks"
    assert list(map(len, forgotten)) == [10] * 8 and len(set().union(*forgotten)) == 20
    assert not (home / "store").exists() and not list(service._vault.scratch.glob("*"))

    deployed = stored_model(service._vault, service._vault.state().production["model"])
    others = [{}, {"method": keys["method"] | {"steps": 2}}, {"recovery": {"rounds": 2}}, {"min_accuracy": 0.1}]
    digests = [audits.digest_of(Policy(**keys | each), deployed) for each in (*others, {"deadline_days": 1})]
    assert len(set(digests)) == 4 and digests[0] == digests[-1] == service._vault.state().audits[0]["policy"]


def test_the_next_purge_deletes_what_a_killed_audit_left(direct, planted, home, monkeypatch):
    class Killed(BaseException):
        pass

    def killed(study, settings, folder):
        shutil.copytree(service._vault.scratch, home / "as it was")
        raise Killed

    service = direct()
    monkeypatch.setattr(auditing, "_judged", killed)
    with pytest.raises(Killed):
        service.audit()
    (home / "as it was").replace(service._vault.scratch)  # a killed process deletes nothing
    assert len(list(home.rglob("rows.parquet"))) == 2 and not service._vault.state().audits
    service.request([planted.identity])
    service.process()
    (left,) = home.rglob("rows.parquet")
    assert planted.identity not in pq.read_table(left)["identity"].to_pylist()
