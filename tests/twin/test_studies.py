"""`data: {kind: twin}` in a study."""

import shutil
from collections import Counter

import numpy as np
import pytest

import unlearnlab
from unlearnlab import InputError
from unlearnlab.data.dataset import features_of
from unlearnlab.stages.split_data import load_split
from unlearnlab.stages.stage import compute
from unlearnlab.store.home import Home
from unlearnlab.study import document
from unlearnlab.study.counts import counts_of
from unlearnlab.study.planner import make_plan

pytestmark = pytest.mark.usefixtures("roughly")

JOB = """
import pyarrow as pa

def train(rows, folder, seed):
    assert rows.column_names[0] == "person" and rows.column_names[-1] == "member"
    assert [rows[name].type for name in ("school", "town", "day")] == [pa.int64(), pa.bool_(), pa.date32()]
    (folder / "model").write_text("none")

def score(folder, rows):
    return rows["income"].to_numpy()
"""


@pytest.fixture
def study(visits):
    def made(data=None, **keys):
        own = {"kind": "twin", "path": str(visits), "label": "member", "identity": "person"} | (data or {})
        model = {"hidden": [8], "epochs": 2}
        return {"name": "twin", "data": own, "model": model, "device": "cpu", "methods": [], "seeds": 1} | keys

    return made


def plan_of(study):
    return make_plan(*document.read(study))


def split_of(study, home):
    """The first seed's, for which nothing trains."""
    plan = plan_of(study)
    store = Home(home).store
    for job in plan.jobs.values():
        if job.name in ("fit", "sample", "load", "split"):
            compute(store, [job])
    cell = plan.cells[-1]
    data = cell.audit.data if cell.audit else cell.seeds[0].data
    return load_split(store, data.split), data.table.table(store)


def test_a_sweep_fits_once_and_records_each_cells_truth(study, quickly, tmp_path):
    keys = {
        "sweep": {"data.kl_scale": [0.25, 1]},
        "groups": ["sex"],
        "metrics": [{"kind": "fairness", "positive": "yes"}],
    }
    record = quickly(study(**keys), tmp_path / "home")
    assert not record.rows("failures")
    assert sum(row["computed"] for row in record.rows("stages") if row["stage"] == "fit") == 1
    harder, own = record.rows("datasets")
    assert (own["rows"], own["classes"], own["kl_error"]) == (300, 2, 0)
    assert harder["bayes_accuracy"] < own["bayes_accuracy"]
    truths = [cell.truth for cell in record.cells]
    assert np.sum(truths[0]["kl"]) == pytest.approx(np.sum(truths[1]["kl"]) / 4, rel=1e-3)
    assert truths[1]["roles"][0] == {"column": "school", "role": "fixed", "intraclass": 1}
    assert any(row["metric"].startswith("statistical_parity:sex") for row in record.rows("metrics"))


def test_an_audit_takes_its_peers_as_it_does_from_the_table(study, tmp_path):
    def people(data):
        split, _ = split_of(study(data, audit={"models": 8}), tmp_path)
        return {part: len(set(split.person[split.part == part])) for part in set(split.part)}

    assert people({}) == people({"generator": "copula"}) == people({"kind": "table"})
    assert people({})["peers"] == people({})["forget"] > 0


def test_a_study_has_the_rows_that_python_draws(study, visits, tmp_path):
    _, rows = split_of(study({"people": 30, "seed": 5}), tmp_path)
    drawn = unlearnlab.fit_twin(visits, label="member", identity="person").draw(30, seed=5)
    assert (rows["identity"], features_of(rows)["income"]) == (drawn["person"], drawn["income"])


def test_each_way_to_choose_whom_to_forget(study, tmp_path):
    def forgotten(**split):
        found, rows = split_of(study(split=split), tmp_path)
        return rows.filter(found.part == "forget")

    assert set(forgotten(forget_ids=["twin-3", "twin-9"])["identity"].to_pylist()) == {"twin-3", "twin-9"}
    assert set(forgotten(forget_temperature=0.01)["temperature"].to_pylist()) == {0.01}
    assert set(forgotten(forget_classes=["yes"])["label"].to_pylist()) == {"yes"}
    assert len(forgotten(unit="row", forget=0.1)) == 24
    assert len(set(forgotten(forget=0.2, requests=3)["identity"].to_pylist())) == 8


def test_the_most_exposed_are_audited_beside_canaries(study, quickly, tmp_path):
    keys = {"split": {"choose": "most_exposed", "pilots": 4}, "audit": {"models": 8, "canaries": 2}}
    record = quickly(study(attacks=["lira"], **keys), tmp_path)
    assert not record.rows("failures")
    assert sum(row["identity"].startswith("twin-") for row in record.rows("exposures") if row["method"] == "full") == 12


@pytest.mark.parametrize("generator", ["people", "copula"])
def test_an_external_model_gets_the_tables_own_columns(study, quickly, tmp_path, generator):
    (tmp_path / "job.py").write_text(JOB)
    record = quickly(study({"generator": generator}, model={"code": str(tmp_path / "job.py")}), tmp_path)
    assert not record.rows("failures")
    assert {row["method"] for row in record.rows("metrics")} == {"full", "gold"}


def test_a_twin_is_cached_by_its_tables_content_and_its_keys(study, visits, tmp_path):
    def new(data):
        return Counter(job.name for key, job in plan_of(study(data)).jobs.items() if key not in known)

    known = plan_of(study()).jobs
    assert not new({"path": str(shutil.copy(visits, tmp_path / "other.csv"))})
    for data in ({"people": 50}, {"seed": 1}, {"kl_scale": 2}, {"generator": "cart"}):
        assert (new(data)["fit"], new(data)["sample"]) == (0, 1)
    assert new({"drop": ["day"]})["fit"] == 1
    visits.write_text(visits.read_text().replace("north", "south"))
    assert new({})["fit"] == 1


@pytest.mark.parametrize("generator", ["people", "smote"])
@pytest.mark.parametrize("keys", [{"seeds": 3, "audit": {"models": 8}}, {"split": {"choose": "least_exposed"}}])
def test_the_counts_are_those_of_the_plan(study, generator, keys):
    plan = plan_of(study({"generator": generator}, **keys))
    assert sum(each.artifacts + each.observed for each in counts_of(plan.cells[0].cell.study).values()) == len(
        plan.jobs
    )


@pytest.mark.parametrize(
    ("data", "keys", "message"),
    [
        ({}, {"split": {"forget_ids": ["p3", "p4"]}}, "a twin's people are new ones, named twin-1 to twin-50"),
        ({}, {"split": {"forget_temperature": 3}}, "3 is not a level of this data; the levels are 0.01"),
        ({"generator": "cart"}, {"split": {"forget_temperature": 0.01}}, "it has no temperatures"),
        (
            {},
            {"split": {"forget_temperature": 0.01, "forget": 0.3}, "tune": {}, "methods": ["finetune"]},
            "tuning forgets other people of this level",
        ),
        ({"generator": "smote", "kl_scale": 2}, {}, "smote has no KL to scale"),
        ({"label": "income", "task": "regression"}, {}, "make classes with data.bins"),
        ({"test_path": "other.csv"}, {}, "remove data.test_path"),
        ({"label": None}, {}, "needs data.label"),
        ({"path": "lost.twin.json"}, {}, "data.label says how to read a table"),
        ({"path": "lost.twin.json", "label": None, "identity": None}, {}, "a saved twin belongs beside its study"),
        ({"people": 10**8}, {}, "limit is 20,000,000; lower data.people"),
        ({"people": 10**6}, {}, "of memory.*lower data.people"),
        ({"people": 4}, {}, "too few identities"),
        ({"drop": ["sex"]}, {"groups": ["sex"]}, "take it out of data.drop"),
        ({}, {"groups": ["income"]}, "name a column of 2 to 100 values"),
    ],
)
def test_what_cannot_work_is_refused_before_a_fit(study, monkeypatch, data, keys, message):
    monkeypatch.setenv("UNLEARNLAB_MEMORY", "3GB")
    with pytest.raises(InputError, match=message):
        plan_of(study(data, **keys))
