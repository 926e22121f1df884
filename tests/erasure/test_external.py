"""A service whose model the user's own code trains."""

import os
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from unlearnlab import InputError
from unlearnlab.erasure import advice
from unlearnlab.erasure.settings import Policy, Service
from unlearnlab.erasure.workspace import workspace
from unlearnlab.models import code

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def job(tmp_path):
    (tmp_path / "code").mkdir()
    return shutil.copy(Path(__file__).with_name("jobs.py"), tmp_path / "code" / "job.py")


def holders(word, *folders):
    """The files whose name, bytes or rows have the word."""

    def content(path):
        if path.suffix != ".parquet":
            return path.read_bytes()
        return pickle.dumps(pq.read_table(path))  # with any dictionary, whole

    files = [each for folder in folders for each in folder.rglob("*") if each.is_file()]
    return [each for each in files if word in str(each) or word.encode() in content(each)]


def test_nothing_of_an_erased_person_stays_whatever_the_code_wrote(
    direct, job, settings, home, planted, production, tmp_path, monkeypatch
):
    rows = pd.read_csv(settings["data"]["path"], dtype={"Who": "category", "town": "category"}, na_values="?")
    rows.to_parquet(tmp_path / "people.parquet")  # a category stays in its column's dictionary when its rows go
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    monkeypatch.setenv("TMPDIR", str(elsewhere))
    monkeypatch.setattr(tempfile, "tempdir", str(elsewhere))
    data = settings["data"] | {"path": str(tmp_path / "people.parquet")}
    method = {"kind": "custom", "function": f"{job}:unlearn"}
    service = direct(data=data, model={"code": str(job), "params": {"litter": True}}, method=method, seed=1)
    assert "recommended method is retrain" in service.releases()[0]["notes"][0]
    assert any("mlflow" in each.parts for each in holders(planted.identity, home))

    service.request([planted.identity])
    assert service.process()["held"] is None
    assert "changed the model's files" in str(service.receipt(planted.identity))
    job.write_text("the service has its own copy")
    assert service.retrain()["releases"][0]["purged_versions"] == [1, 2]
    assert service.receipt(planted.identity)["state"] == "erased" and service.verify() == []
    for word in (planted.identity, planted.category):
        assert holders(word, home, elsewhere, job.parent) == []
    assert (Path.cwd(), tempfile.gettempdir(), os.environ["TMPDIR"]) == (elsewhere, str(elsewhere), str(elsewhere))

    served = production(service).predict(rows.drop(columns=["Who", "y"]))
    assert (served["class"] == rows["y"]).mean() > 0.75  # it knows the four fifths that it was trained on


def test_the_gates_hold_an_external_model(direct, job, people_in, settings, write_people, tmp_path):
    def using(body, **keys):
        (tmp_path / "method.py").write_text(f"def unlearn(folder, retain, forget, seed):\n    {body}\n")
        service.update(settings | first | keys)
        return service.process()["held"]["reason"]

    (tmp_path / "method.py").write_text("def unlearn(folder, retain, forget, seed): pass")
    first = {"model": {"code": str(job)}, "method": {"kind": "custom", "function": f"{tmp_path / 'method.py'}:unlearn"}}
    service = direct(**first)
    service.request(people_in(service, "train")[:6])
    assert "still detects request-" in using("pass")
    assert using("raise KeyError(str(forget))") == "the method or the model raised KeyError; correct it"
    assert "left empty" in using("(folder / 'memory').unlink()")
    assert "link to another folder" in using("(folder / 'more').symlink_to(folder.parent / 'code')")
    shrunk = "import pickle; m = pickle.loads((folder / 'memory').read_bytes()); m.rows = retain[:1]; "
    assert "test utility would fall" in using(shrunk + "(folder / 'memory').write_bytes(pickle.dumps(m))", max_drop=0.1)
    assert len(service.releases()) == 1 and not list(service._vault.scratch.glob("*"))


def test_a_model_is_adopted_and_without_predict_its_score_is_served(direct, job, settings, production, tmp_path):
    job.write_text(job.read_text().replace("def predict", "def unused"))
    rows = pd.read_csv(settings["data"]["path"], dtype={"Who": str}, na_values="?")
    (tmp_path / "theirs").mkdir()
    code.load(f"{job}:train", movable=True)(pa.table(rows[:8]), tmp_path / "theirs", 0)
    data = settings["data"] | {"label": None}
    service = direct(data=data, model={"code": str(job), "weights": str(tmp_path / "theirs")})
    assert service.releases()[0]["notes"][0].startswith("Retraining should take about")
    assert (production(service).predict(rows[:16])["score"] == 0).tolist() == [True] * 8 + [False] * 8


@pytest.mark.parametrize(
    ("model", "keys", "words"),
    [
        ({}, {"method": "finetune"}, "needs a built-in model's weights"),
        ({}, {"method": {"kind": "retrain", "epochs": 2}}, "has no settings here"),
        ({}, {"recovery": {"steps": 1}}, "recovery: "),
        ({"params": {"litter": "logs"}, "outputs": ["litter"]}, {}, "no purge could reach"),
        ({"files": ["people.csv"]}, {}, "people.csv is data"),
        ({"files": ["scans"]}, {}, "quokkaville is data, or a row names it"),
    ],
)
def test_what_an_external_service_refuses(direct, job, home, tmp_path, monkeypatch, model, keys, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans" / "quokkaville").touch()
    with pytest.raises(InputError, match=words):
        direct(model={"code": str(job)} | model, **keys)
    assert not (home / "services").exists()


def test_a_file_without_a_method_keeps_what_it_had(settings):
    del settings["method"]
    assert Service.model_validate(settings).method.kind == "class_clown"
    assert Service.model_validate(settings | {"model": {"code": "job.py"}}).method.kind == "retrain"


def test_a_helper_module_remembers_nothing_from_an_earlier_call(tmp_path):
    for number in range(2):
        with workspace(tmp_path) as folder:
            (folder / "zq_helper.py").write_text(f"seen = [{number}]")
            (folder / "job.py").write_text("from zq_helper import seen\ndef train(): return seen")
            assert code.load(f"{folder / 'job.py'}:train")() == [number]
        assert "zq_helper" not in sys.modules and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("seconds", "method", "words"),
    [
        (3.14, "class_clown", "took 3.1 seconds, which is cheap, so the recommended method is retrain"),
        (600, "sisa", "took 10 minutes, which is cheap. Keep the method sisa"),
        (601, "class_clown", "which is slow"),
        (9000, "retrain", "took 2.5 hours, and each `process` may take as long"),
    ],
)
def test_the_advice(seconds, method, words):
    assert words in advice.advice(seconds, False, Policy(method=method))


def test_an_estimate_extends_the_last_sample_to_all_rows(monkeypatch):
    clock = []
    monkeypatch.setattr(advice, "time", type("Clock", (), {"perf_counter": lambda: sum(clock)}))
    seconds = advice.estimated_seconds(lambda rows: clock.append(len(rows) / 1000), pa.table({"x": range(50_000)}))
    assert seconds == pytest.approx(50) and sum(clock) < 6
