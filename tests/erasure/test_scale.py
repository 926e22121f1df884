"""A request reads as little of a long ledger as of a short one, and `verify` still reads it all."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from unlearnlab import ErasureService, InputError
from unlearnlab.cli import main
from unlearnlab.data.tables import id_lists
from unlearnlab.erasure import intake, ledger, lifecycle
from unlearnlab.store.registry import Registry


def sql(service, statement, *values):
    with closing(sqlite3.connect(service._vault.path / "ledger.sqlite")) as database, database:
        return database.execute(statement, values).fetchall()


def release(service):
    service.open_release()
    service.record_release(address="new", digest="0" * 64, trained_on=["a", "b"], retired=["old"])


def test_the_work_of_a_request_does_not_grow(theirs, monkeypatch):
    """SQLite counts the steps of its own machine, so this needs no clock."""
    connect = sqlite3.connect
    steps = []

    def counting(*given, **named):
        database = connect(*given, **named)
        database.set_progress_handler(lambda: steps.append(1), 1)
        return database

    def work(identity):
        steps.clear()
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", counting)
            (row,) = theirs.request([identity])
        return row["state"], len(steps)

    monkeypatch.setattr(ledger, "_SMALL", 0)
    theirs.request(range(10))
    _, few = work("one")
    theirs.request(range(3000))
    release(theirs)
    (new, first), (old, again) = work("two"), work("2999")
    assert (new, old) == ("pending", "erased") and max(first, again) < 1.2 * few

    sql(theirs, 'update events set body = replace(body, \'"due": "2\', \'"due": "3\') where number = 50')
    assert "altered at event 50" in theirs.verify()[0]
    for reading in (theirs.status, lambda: theirs.receipt("7"), lambda: theirs.request([47])):
        with pytest.raises(OSError, match="altered at event 50"):
            reading()


def test_the_notes_beside_the_events_decide_nothing(theirs):
    def answers():
        return [(row["request"], row["state"], row["new"]) for row in theirs.request(["1", "2"])]

    theirs.request(["1"])
    release(theirs)
    theirs.request(["2"])
    expected = [("request-1", "erased", False), ("request-2", "pending", False)]
    sql(theirs, "insert into notes select 'request-2', text, hash from notes where name = 'request-1'")
    assert answers() == expected
    sql(theirs, "update notes set text = replace(text, '\"requests\": 2', '\"requests\": 1')")
    assert theirs.request(["3"])[0]["request"] == "request-3" and answers() == expected
    sql(theirs, "drop table notes")  # as in a ledger of the first release
    sql(theirs, "drop index requests")
    assert answers() == expected
    sql(theirs, "delete from events where number > 2")
    assert answers() == [("request-1", "pending", False), ("request-2", "pending", True)]
    sql(theirs, "insert into events select -1, time, kind, body, hash from events where number = 2")
    assert "altered at event 1" in theirs.verify()[0]
    with pytest.raises(OSError, match="altered"):  # a small ledger is checked whole
        theirs.request(["4"])


def test_a_file_past_the_limit_is_refused_before_it_is_parsed(theirs, tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "MAX_IDS", 50)
    (tmp_path / "full").write_text("Requests\n\nday,customer\n" + "".join(f"1,{each}\n\n" for each in range(50)))
    assert len(theirs.request(file=tmp_path / "full")) == 50
    (tmp_path / "one more").write_text("\n".join(map(str, range(100, 151))))
    (tmp_path / "long").write_text("\n".join(map(str, range(1000))))
    pd.DataFrame({"customer": range(100, 151)}).to_parquet(tmp_path / "table")
    for name in ("one more", "long", "table"):
        with pytest.raises(InputError, match="more than the limit of 50 ids"):
            theirs.request(file=tmp_path / name)
        monkeypatch.setattr(id_lists.csv, "reader", None)
    assert len(theirs.status()) == 50


def test_a_long_status_shows_the_most_urgent(theirs, capsys):
    theirs.request(range(1001))
    release(theirs)
    theirs.request(["late"])
    command = ["erasure", "status", "Churn", "--home", str(theirs._home.path)]
    assert main(command) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[2].startswith("request-1002 ") and "1001 erased, 1 pending; 0 overdue." in lines
    with pytest.raises(InputError, match="did you mean 'Churn'"):
        ErasureService("churn", home=theirs._home.path)
    assert main([*command, "--all"]) == 0
    assert capsys.readouterr().out.count("request-") == 1002 == sum("request-" in each for each in lines) + 2


@pytest.mark.parametrize("step", [(lifecycle, "prepare"), (Registry, "purge")], ids=["training", "purging"])
def test_status_names_an_interrupted_release(direct, monkeypatch, capsys, step):
    service = direct()
    service.request(["001"])

    def dying(*_, **__):
        assert service.notices() == ["Release 2 is under way, by `retrain`."]
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*step, dying)
        service.retrain()
    assert main(["erasure", "status", "Pets", "--home", str(service._home.path)]) == 0
    assert "Release 2, by `retrain`, was interrupted; finish it with" in capsys.readouterr().out
    service.retrain()
    assert service.notices() == []


def test_a_state_that_catches_up_is_the_one_that_a_replay_gives(theirs):
    vault = theirs._vault
    theirs.request(["1", "2", "3"])
    whole = vault.state()
    some = vault.state_for(["request-1"], vault.pseudonym("2"))
    assert list(some.tickets) == ["request-1", "request-2"] and some.head == whole.head
    release(theirs)
    assert [each.kind for each in vault.catch_up(whole)] == ["opened", "prepared", "released"]
    assert whole == vault.state() and not vault.catch_up(whole)
    vault.catch_up(some)
    assert [each.state for each in some.tickets.values()] == ["erased", "erased"]

    sql(theirs, "delete from events where number > 2")
    theirs.request(["4", "5", "6", "7", "8", "9"])  # another history, and a longer one
    with pytest.raises(InputError, match="restored meanwhile"):
        vault.catch_up(whole)
