"""A service with no data and no model, beside the operator's own job."""

import hashlib
import json
import runpy
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from unlearnlab import ErasureService, InputError
from unlearnlab.cli import main
from unlearnlab.deployments.embedded import connected

EXAMPLES = Path(__file__).parents[2] / "examples"


def states(service):
    return [row["state"] for row in service.status()]


def record(service, address, ids, retired=()):
    digest = hashlib.sha256(address.encode()).hexdigest()
    return service.record_release(address=address, digest=digest, trained_on=ids, retired=retired)


def test_no_one_is_erased_while_a_model_that_may_include_them_is_in_use(theirs):
    theirs.request(["zq-first"], received=pd.Timestamp("2020-01-01").date())
    assert theirs.open_release() == {"release": 1, "new": True, "requests": 1, "later": 0, "models": ["old"]}
    assert theirs.leave_out(["zq-first", "zq-second", "zq-stays"]) == ["zq-first"]
    assert record(theirs, "one", ["zq-second", "zq-stays"])["not_retired"] == ["old"]
    assert [(row["state"], row["overdue"]) for row in theirs.status()] == [("excluded", True)]
    assert "Not retired" in theirs.notices()[0]

    theirs.request(["zq-second"])
    theirs.open_release()
    record(theirs, "two", ["zq-stays", "zq-new"], retired=["old"])
    assert states(theirs) == ["erased", "excluded"]  # `one` trained on the second
    with pytest.raises(InputError, match="knows no model at 'One'; those in use are: one, two"):
        theirs.retire(["One"])
    assert theirs.retire(["one", "old"]) == []
    assert [(row["state"], row["overdue"]) for row in theirs.status()] == [("erased", False)] * 2

    first, second = (json.dumps(theirs.receipt(each)) for each in ("zq-first", "zq-second"))
    assert "was told to leave it out" in first and "spells the id in another way" in second
    assert theirs.verify() == [] and theirs.notices() == []
    assert not [path for path in theirs._home.path.rglob("*") if path.is_file() and b"zq-" in path.read_bytes()]


def test_someone_who_asks_while_the_model_trains(theirs):
    theirs.request([1])
    theirs.open_release()
    theirs.request([2, 3])
    with pytest.raises(InputError, match=r"1 of them after this release was opened \(request-2\).*ask again"):
        record(theirs, "one", [2, 4], ["old"])
    assert states(theirs) == ["pending"] * 3 and theirs.releases() == []
    assert theirs.open_release()["later"] == 2 and theirs.leave_out([1, 2, 4]) == [1, 2]
    done = record(theirs, "one", [4, 5], ["old"])
    assert states(theirs) == ["erased", "pending", "pending"]
    assert record(theirs, "one", [5, 4.0], ["old"]) == done  # a job that died before it saw the answer
    with pytest.raises(InputError, match="no release is open"):
        record(theirs, "two", [4, 5])
    theirs.open_release()
    with pytest.raises(InputError, match="request-1"):  # also someone who was erased long ago
        record(theirs, "two", [1, 4])
    assert theirs.abandon_release() and not theirs.abandon_release()
    theirs.open_release()
    record(theirs, "two", [4, 5])
    assert states(theirs) == ["erased"] * 3  # `one` was checked against them all, so it may stay


@pytest.mark.parametrize(
    "ids",
    [
        ["12.0", "7"],
        [" 12 ", "7"],
        (each for each in (12, 7)),
        {12.0, 7.5},
        [Decimal("12.00"), Decimal(7)],
        np.array([12, 7], np.float32),
        pd.Series([12, 7], dtype="Int64"),
        pd.Series([12.0, 7.0]),
        pd.Categorical(["12", "7"]),
        pa.chunked_array([[7], [12]]),
        pa.array([7.0, 12.0]),
    ],
    ids=lambda ids: type(ids).__name__,
)
def test_an_id_is_known_however_it_is_spelt(theirs, ids):
    theirs.request(["12"])
    theirs.open_release()
    with pytest.raises(InputError, match="1 who asked"):
        record(theirs, "one", ids)


def test_ids_that_would_be_misread_are_refused(theirs, tmp_path):
    theirs.request(["12"])
    theirs.open_release()
    (tmp_path / "bars").write_text("customer|x\n12|1\n")
    (tmp_path / "lines").write_text('{"customer": 12}\n{"customer": 7}\n')
    (tmp_path / "spaces").write_text("12 7\n")
    files = [tmp_path / name for name in ("bars", "lines", "spaces", "absent")]
    rounded = [[2.0**60, 1.0], pd.Series([2**25 + 1, 1], dtype="float32")]
    frame = pd.DataFrame({"customer": [12, 7], "x": 1})
    for ids in ("ids.txt", frame, [(12,), (7,)], [b"12", b"7"], [], [7, None], [7, np.nan], 12, *rounded, *files):
        with pytest.raises(InputError, match=r"^trained_on: ") as refusal:
            record(theirs, "one", ids)
        assert "who asked" not in str(refusal.value)
    for ids in (["20, 21"], ["ann@x.org, bob@x.org"], frame[["customer"]], b"12", [b"12"], [12345678901234567.0]):
        with pytest.raises(InputError, match=r"^ids: |looks like a list"):
            theirs.request(ids)
    assert len(theirs.status()) == 1
    assert theirs.request(["Lee, Ann"])[0]["state"] == "pending"


def test_an_old_model_cannot_pass_for_a_new_one(theirs):
    theirs.open_release()
    with pytest.raises(InputError, match="an earlier model has it"):
        record(theirs, "old", [1, 2])
    record(theirs, "old", [1, 2], retired=["old"])  # it was overwritten
    theirs.request([1])
    theirs.open_release()
    with pytest.raises(InputError, match="trained on other ids"):
        record(theirs, "old", [2, 3], retired=["old"])
    with pytest.raises(InputError, match="digest: give a hash"):
        theirs.record_release(address="new", digest="v2", trained_on=[2, 3])
    with pytest.raises(InputError, match="without its password"):
        record(theirs, "https://me:secret@models.example/2", [2, 3])
    with pytest.raises(InputError, match=r"pipeline\.models"):
        ErasureService.init({"name": "other", "pipeline": {}}, home=theirs._home.path)
    for command in (theirs.process, theirs.retrain, lambda: theirs.add("rows.csv"), lambda: theirs.export("out")):
        with pytest.raises(InputError, match="holds no data and no model"):
            command()


def test_init_does_not_replace_a_service_that_has_released_nothing_yet(direct, home):
    service = ErasureService.init({"name": "Pets", "pipeline": {"models": []}}, home=home)
    service.request(["1"])
    for again in (direct, lambda: ErasureService.init({"name": "Pets", "pipeline": {"models": []}}, home=home)):
        with pytest.raises(InputError, match="exists"):
            again()
    assert states(service) == ["pending"]


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNLEARNLAB_HOME", "home")

    def run(line, status=0):
        assert main(["erasure", *line.split()]) == status
        return capsys.readouterr()

    service = "name: churn\npipeline: {identity: customer, models: [s3://m/1]}\n"
    Path("service.yaml").write_text(service)
    Path("all.csv").write_text("Customers\nx;CUSTOMER\n1;12.0\n2;007\n;\n3;9\n4;12.0\n")
    pd.DataFrame({"x": 1, "Customer": ["007", "9"]}).to_parquet("kept.parquet")
    run("init service.yaml")
    Path("service.yaml").write_text(service + "after_release: [touch, reloaded]\n")
    run("update service.yaml")
    run("request churn 12 7")
    assert json.loads(run("receipt churn 12").out)["state"] == "pending"
    assert "for 2 requests" in run("open churn").out and "has been open since" in run("status churn").out
    assert run("leave-out churn --file all.csv").out == "12.0\n"
    recording = f"record churn --address s3://m/2 --digest sha256:{'A' * 64} --trained-on"
    assert "request-1" in run(f"{recording} all.csv", status=2).err and not Path("reloaded").exists()
    out, err = run(f"{recording} kept.parquet")
    assert "until you retire: s3://m/1" in out and "1 of its 2 requests matched no id" in err
    assert Path("reloaded").exists() and "2 excluded" in run("status churn").out
    run("retire churn s3://m/1")
    assert "2 erased" in run("status churn").out and "No release is open" in run("abandon churn").out
    run("verify churn")


def test_the_example_flow_tries_again_when_someone_asks_meanwhile(tmp_path, prefect_server, monkeypatch):
    for name, value in (prefect_server | {"UNLEARNLAB_HOME": str(tmp_path / "home")}).items():
        monkeypatch.setenv(name, value)
    rows = pd.DataFrame({"customer": ["001", "002", "003", "004"], "x": [5, 6, 0, 1], "churned": [0, 0, 0, 1]})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    service = ErasureService.init(EXAMPLES / "pipeline.yaml")
    fit = np.linalg.lstsq
    with connected(service._home):
        example = runpy.run_path(str(EXAMPLES / "pipeline_flow.py"))
        with pytest.raises(ValueError, match="deletes only local files"):
            example["retire"].fn("churn", ["s3://models/41"])
        train = example["train"]
        first = train(tmp_path / "rows.csv", tmp_path / "models")
        service.request(["001"])
        monkeypatch.setattr(np.linalg, "lstsq", lambda *given: (service.request(["002"]), fit(*given))[1])
        second = train(tmp_path / "rows.csv", tmp_path / "models")
    assert list(first.parent.iterdir()) == [second] and states(service) == ["erased", "pending"]
    assert json.loads(second.read_text()) == pytest.approx({"x": 1, "bias": 0})  # the line through the last two


def test_the_printed_receipt_is_the_stored_file_and_ends_its_line(theirs, capsys):
    theirs.request(["1"])
    assert main(["erasure", "receipt", "Churn", "1", "--home", str(theirs._home.path)]) == 0
    (stored,) = theirs._vault.path.glob("receipts/*.json")
    assert capsys.readouterr().out == stored.read_text() and stored.read_text().endswith("}\n")


def test_ids_may_begin_with_the_name_of_their_column(theirs, tmp_path):
    (tmp_path / "ids.txt").write_text("customer 1\ncustomer 2\n")
    theirs.request(["customer 2"])
    theirs.open_release()
    assert theirs.leave_out(tmp_path / "ids.txt") == ["customer 2"]


def test_the_commands_count_in_the_singular_and_the_plural(direct, capsys):
    home = str(direct()._home.path)

    def printed(command, *words):
        assert main(["erasure", command, "Pets", *words, "--home", home]) == 0
        return "".join(capsys.readouterr())

    assert "1 id was not found." in printed("request", "001", "nobody")
    assert "would take 1 request, with 8 rows" in printed("process", "--dry-run")
    assert "2 ids were not found." in printed("request", "002", "no-one", "none-such")
    assert "2 requests are erased (2 unverified). Deleted version 1.\n" in printed("process")
