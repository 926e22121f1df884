"""A request reaches exactly the person who is meant."""

import pytest
from prefect import get_client

from unlearnlab import InputError
from unlearnlab.deployments.embedded import connected
from unlearnlab.erasure import people
from unlearnlab.flows import erasure as flows


@pytest.fixture
def with_ids(start, tmp_path):
    def service(*ids, **keys):
        rows = [f"{name},{i % 7},{i % 2}" for i, name in enumerate([*ids, *range(20, 40)])]
        (tmp_path / "ids.csv").write_text("\n".join(["who,x,y", *rows]))
        data = {"path": str(tmp_path / "ids.csv"), "label": "y", "identity": "who"}
        return start(data=data, model={"hidden": [4], "epochs": 1}, **keys)

    return service


def test_two_people_who_would_share_a_pseudonym_are_refused(with_ids, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"could not tell '12' from '12\.0'"):
        with_ids("12", "12.0")
    with monkeypatch.context() as patch:
        patch.setattr(people, "check_distinct", lambda rows: None)  # the first release had no such check
        service = with_ids("12", "12.0", "13.0")
    with pytest.raises(InputError, match="id 2 fits two people"):
        service.request(["13", "12"])
    assert [(row["request"], row["rows"]) for row in service.request(["13"])] == [("request-1", 1)]
    (tmp_path / "more.csv").write_text("who,x,y\n50,1,1\n50.00,2,0\n")
    with pytest.raises(InputError, match="could not tell"):
        service.add(tmp_path / "more.csv")


def test_ids_that_look_like_something_else(with_ids, tmp_path):
    service = with_ids("request-1", "who", "Ann Lee")
    service.request(["20", "Ann Lee"])
    with pytest.raises(InputError, match="no request was made"):
        service.receipt("request-1")
    service.request(["request-1"])
    assert [service.receipt(each)["request"] for each in ("request-1", "request-2")] == ["request-3", "request-2"]

    def from_file(text):
        (tmp_path / "asked").write_text(text)
        return [row["identity"] for row in service.request(file=tmp_path / "asked")]

    with pytest.raises(InputError, match="both the column's name and a person's id"):
        from_file("who\n21\n")
    assert from_file("WHO\n21\n") == ["21"]
    assert from_file("21\nwho\n") == from_file("who\n21\nwho") == from_file("day,who\n1,21\n2,who") == ["21", "who"]
    for several in ("22, 23", "22 23", "22\n99", "22;"):
        with pytest.raises(InputError, match="give each id by itself"):
            service.request([several])


def test_the_form_and_the_schedule(with_ids, home, monkeypatch):
    service = with_ids()
    monkeypatch.setenv("UNLEARNLAB_HOME", str(home))
    (home / "services" / "cats").mkdir()
    (home / "services" / "cats" / "key").write_bytes(b"key")
    (home / "services" / "cats" / "ledger.sqlite").write_text("no database")
    (home / "services" / "dogs").mkdir()
    (home / "services" / "dogs" / "key").write_bytes(b"key")  # and its ledger is gone
    with connected(service._home), get_client(sync_client=True) as client:
        for boxes in ({}, {"service": ""}, {"service": None}, {"service": "zq-secret"}):
            state = flows.request(ids=["zq-secret"], **boxes, return_state=True)
            run = client.read_flow_run(state.state_details.flow_run_id)
            assert state.is_failed() and "name of a service" in state.message
            assert "zq-secret" not in run.model_dump_json()
        flows.request("Pets", ["20\n21\r\n\n22", "23"])
        assert [(row["identity"], row["state"]) for row in service.status()] == [
            (str(person), "pending") for person in range(20, 24)
        ]
        with pytest.raises(RuntimeError, match=r"^cats: the ledger .* is damaged.*\ndogs: the ledger .* is empty"):
            flows.process()
    assert {row["state"] for row in service.status()} == {"erased"}
