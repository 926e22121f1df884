"""Backups, restores and moves, after which erased people stay erased."""

import shutil
import sqlite3
import zipfile
from contextlib import closing
from datetime import date
from pathlib import Path
from unittest.mock import Mock

import pyarrow.parquet as pq
import pytest

from unlearnlab import ErasureService, InputError
from unlearnlab.cli import main
from unlearnlab.erasure.ledger import Ledger
from unlearnlab.erasure.vault import Vault
from unlearnlab.store.registry import Registry
from unlearnlab.store.tracking import opened

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def elsewhere(tmp_path, mlflow_folder):
    return shutil.copytree(mlflow_folder, tmp_path / "new" / "mlflow").parent


def states(service):
    return [row["state"] for row in service.status()]


def serves(service):
    with opened(service._home) as client:
        return any(each.aliases for each in client.search_registered_models())


def alter(path, number):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("update events set time = '2001' || substr(time, 5) where number = ?", [number])


def test_a_restore_purges_everyone_whom_the_newest_ledger_names(direct, elsewhere, planted, write_people, monkeypatch):
    service = direct()
    service.backup("backup.zip")
    service.request([planted.identity])
    service.process()
    copy = shutil.copy(service.receipt(planted.identity)["files"][0], "receipt.json")
    service.add(write_people(Path("more.csv"), [70]))
    service.request(["002"])
    service.copy_ledger("ledger.sqlite")
    assert planted.identity.encode() not in Path("ledger.sqlite").read_bytes()
    assert planted.category in str(
        [zipfile.ZipFile("backup.zip").read(n) for n in zipfile.ZipFile("backup.zip").namelist()]
    )

    first = ErasureService.restore("backup.zip", home=elsewhere)  # before the ledger turned up
    put = Vault.put
    written = []
    monkeypatch.setattr(Vault, "put", lambda vault, files: (written.extend(files.values()), put(vault, files))[1])
    result = ErasureService.restore("backup.zip", ledger="ledger.sqlite", home=elsewhere)
    assert (result["rows_removed"], result["additions_lost"], result["unconfirmed"]) == (16, 1, False)
    assert result["releases"][0]["purged_versions"] == []  # those are in an MLflow that it did not reach
    assert written and not [each for each in written if planted.category.encode() in each]
    restored = ErasureService("Pets", home=elsewhere)
    assert states(restored) == ["erased"] * 2 and serves(restored) and restored.verify([copy]) == []
    assert restored.public_key() == service.public_key()
    assert result["left_behind"] == first["left_behind"] == service._home.mlflow_address
    assert result["left_behind"] in " ".join(restored.receipt("002")["not_claimed"])
    assert restored.add("people.csv")["left_out"] == 16


def test_without_the_newest_ledger_nothing_is_served_until_it_is_confirmed(direct, elsewhere, capsys):
    direct().backup("backup.zip")
    own = zipfile.ZipFile("backup.zip").extract("ledger.sqlite")
    assert main(["erasure", "restore", "backup.zip", "--home", str(elsewhere)]) == 1
    assert "are unknown, so nothing is served" in capsys.readouterr().out
    assert ErasureService.restore("backup.zip", ledger=own, home=elsewhere)["unconfirmed"]
    service = ErasureService("Pets", home=elsewhere)
    service.copy_ledger("longer.sqlite")  # which knows no more for being longer
    assert ErasureService.restore("backup.zip", ledger="longer.sqlite", home=elsewhere)["unconfirmed"]
    service.request(["001"], received=date(2020, 1, 1))
    for command in (service.process, service.retrain, lambda: service.export("out"), lambda: service.receipt("001")):
        with pytest.raises(InputError, match="later requests are unknown"):
            command()
    assert not serves(service) and service.verify() and "nothing is served" in service.notices()[0]
    assert [each["requests"] for each in service.confirm()["releases"]] == [1]  # the first that serves is without them
    assert states(service) == ["erased"] and serves(service) and service.verify() == []
    assert service.receipt("001")["backups_before_erasure"] == 1


def test_a_move_to_another_mlflow_keeps_the_model_and_empties_the_old(direct, home, elsewhere, monkeypatch):
    service = direct()
    service.request(["001"])
    service.process()
    model = service._vault.state().production["model"]
    backup, ledger = service.move("away")
    assert not serves(service) and not list(home.rglob("*.safetensors")) and not list(home.rglob("*.parquet"))
    with pytest.raises(InputError, match="has moved"):
        service.request(["002"])
    assert service.move("away") == [backup, ledger] and states(service) == ["erased"]

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{elsewhere / 'mlflow' / 'mlflow.db'}")
    assert ErasureService.restore(backup, ledger=ledger, home=home)["left_behind"] is None
    assert service._vault.state().production["model"] == model and service.verify() == []
    service.request(["002"])
    assert service.process()["releases"][0]["purged_versions"] == [1]
    service.copy_ledger("newest")
    with pytest.raises(InputError, match="is still in"):  # a trial of a backup, with the real MLflow's address set
        ErasureService.restore(backup, ledger="newest", home="trial")
    assert serves(service)
    shutil.rmtree(home / "services")
    assert ErasureService.restore(backup, ledger=ledger, home=home)["unconfirmed"]  # MLflow shows that it is stale


def test_a_restore_in_place_keeps_the_rows_that_were_added(direct, write_people):
    service = direct()
    service.backup("backup.zip")
    service.add(write_people(Path("more.csv"), [70]))
    shutil.rmtree(service._vault.folder(service._vault.state().production["model"]))
    ledger = service._vault.path / "ledger.sqlite"
    assert ErasureService.restore("backup.zip", ledger=ledger, home=service._home.path)["additions_lost"] == 0
    assert service.request(["070"])[0]["rows"] == 8 and service.verify() == []


def test_someone_who_is_not_found_has_no_row_left_by_a_killed_add(direct, write_people, monkeypatch):
    def tables():
        return [pq.read_table(path)["identity"].to_pylist() for path in service._home.path.rglob("rows.parquet")]

    service = direct()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Ledger, "append", Mock(side_effect=KeyboardInterrupt))
        service.add(write_people(Path("more.csv"), [70]))
    assert any("070" in each for each in tables())
    assert service.request(["070"])[0]["state"] == "not_found"
    assert not any("070" in each for each in tables()) and service.verify() == []


def test_someone_who_left_the_source_is_pending_while_their_model_still_serves(direct, write_people, monkeypatch):
    service = direct()
    write_people(Path("people.csv"), range(59))
    service.refresh()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="down"):
        patch.setattr(Registry, "publish", Mock(side_effect=OSError("down")))
        service.retrain()
    assert service.request(["059"])[0]["state"] == "pending"
    assert service.process()["held"] is None and states(service) == ["erased"]
    assert service.request(["nobody"])[0]["state"] == "not_found"
    assert service.receipt("059")["state"] == "erased"


def test_a_wrong_ledger_or_backup_is_refused_and_nothing_is_written(theirs):
    theirs.copy_ledger("older")
    theirs.request(["1"])
    fork = ErasureService("Churn", home=shutil.copytree(theirs._home.path, "fork"))
    fork.request(["8", "9"])
    fork.copy_ledger("forked")
    theirs.request(["2"])
    theirs.backup("backup.zip")
    theirs.copy_ledger("altered")
    alter("altered", 4)
    other = ErasureService.init({"name": "Churn", "pipeline": {"models": []}}, home="other")
    other.copy_ledger("another")
    refusals = {
        "older": "is older than",
        "forked": "belongs to a copy",
        "altered": "altered at event 4",
        "another": "another service's",
        "backup.zip": "is no ledger",
        "absent": "is no ledger",
    }
    for ledger, words in refusals.items():
        with pytest.raises(InputError, match=words):
            ErasureService.restore("backup.zip", ledger=ledger, home="new")
    Path("cut.zip").write_bytes(Path("backup.zip").read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged or altered"):
        ErasureService.restore("cut.zip", home="new")
    assert not Path("new").exists() and not Path("absent").exists()
    with pytest.raises(InputError, match="has another service"):
        ErasureService.restore("backup.zip", home="other")
    assert other.verify() == []
    for write, path in ((theirs.copy_ledger, "forked"), (other.backup, "backup.zip"), (theirs.backup, "theirs/b.zip")):
        with pytest.raises(InputError, match=r"name (another file|a place outside)"):
            write(path)
    assert theirs.copy_ledger("older") == 4


def test_no_request_of_either_ledger_is_lost(theirs):
    def asked(service):
        return {row["identity"]: row["received"] for row in service.request(["1", "2", "3"]) if not row["new"]}

    theirs.backup("backup.zip")
    theirs.request(["1"], received=date(2020, 1, 1))
    theirs.copy_ledger("found later")
    ErasureService.restore("backup.zip", home="new")
    service = ErasureService("Churn", home="new")
    service.request(["2"], received=date(2020, 1, 2))
    assert not ErasureService.restore("backup.zip", ledger="found later", home="new")["unconfirmed"]
    assert asked(service) == {"1": "2020-01-01", "2": "2020-01-02"} and service.verify() == []

    theirs.request(["2", "3"])
    theirs.receipt("3")
    alter(theirs._vault.path / "ledger.sqlite", 1)
    assert ErasureService.restore("backup.zip", ledger="found later", home="theirs")["unconfirmed"]  # it had more
    theirs.confirm()
    assert list(asked(theirs)) == ["1", "2", "3"] and theirs.verify() == []

    (theirs._vault.path / "ledger.sqlite").write_text("no database")
    for _ in range(2):  # what it held is unknown, however often the same ledger is given
        assert ErasureService.restore("backup.zip", ledger="found later", home="theirs")["unconfirmed"]
    theirs.confirm()
    assert states(theirs) == ["pending"] and theirs.verify() == []


def test_a_model_that_the_backup_does_not_know_can_be_named(theirs):
    theirs.backup("backup.zip")
    ErasureService.restore("backup.zip", home="new")
    service = ErasureService("Churn", home="new")
    service.request(["1"])
    with pytest.raises(InputError, match="later requests are unknown"):
        service.open_release()
    service.confirm(models=["later"])
    service.open_release()
    service.record_release(address="new", digest="0" * 64, trained_on=[2, 3], retired=["old"])
    assert states(service) == ["excluded"]
