import json
from pathlib import Path

import pytest

from unlearnlab.store.artifacts import Store
from unlearnlab.store.summary import over_seeds
from unlearnlab.study import document
from unlearnlab.study.planner import make_plan
from unlearnlab.tasks.problem import problem_of

OWN = {
    "kind": "custom",
    "function": f"{Path(__file__).parents[2] / 'examples' / 'noisy_finetune.py'}:unlearn",
    "ranges": {"epochs": {"low": 1, "high": 2}, "shrink": {"low": 0.0, "high": 0.9}},
}
METHODS = [{"kind": "finetune", "schedule": "linear"}, {"kind": "chain", "steps": [{"kind": "ssd"}]}, OWN, "retrain"]
TUNE = {"trials": 5, "max_cost": 0.5, "seeds": 2}


def trials_of(record, method):
    return [row | {"settings": json.loads(row["settings"])} for row in record.rows("trials") if row["method"] == method]


def test_each_method_gets_the_same_trials_and_runs_with_its_best_within_the_cap(tiny, computed, made, tmp_path):
    record = computed(tiny(methods=METHODS, tune=TUNE), tmp_path)
    ran = record.cells[0].methods
    for method, own in (("finetune", ran["finetune"]), ("custom", ran["custom"]["params"])):
        trials = trials_of(record, method)
        best = min((each for each in trials if each["cost"] <= 0.5), key=lambda each: each["distance"])
        assert len(trials) == 5 and best["outcome"] == "chosen"
        assert best["settings"].items() <= own.items()
        assert over_seeds(record)["", method]["cost"].value == pytest.approx(best["cost"], abs=0.02)
    assert "schedule" not in trials_of(record, "finetune")[0]["settings"]  # the study fixed it
    assert set(trials_of(record, "chain")[0]["settings"]) == {"0.alpha", "0.dampening"}
    assert not trials_of(record, "retrain")

    store = Store(str(tmp_path / "store"))
    assert made(computed(tiny(methods=METHODS, tune=TUNE, attacks=[]), tmp_path)) == {}
    stored = len(store.keys("tune"))
    longer = computed(tiny(methods=METHODS[:1], tune=TUNE | {"trials": 7}), tmp_path)
    assert len(store.keys("tune")) == stored + 3  # two trials and the choice
    assert [each["distance"] for each in trials_of(longer, "finetune")[:5]] == [
        each["distance"] for each in trials_of(record, "finetune")
    ]


def test_a_method_that_cannot_meet_the_cap_is_said_not_to(tiny, computed, tmp_path):
    record = computed(tiny(methods=["ssd"], tune=TUNE | {"max_cost": 0.01, "trials": 2}), tmp_path)
    assert "No trial of ssd kept within tune.max_cost" in record.cells[0].notes[0]


def test_tuning_forgets_other_people_than_the_evaluation(tiny, computed, tmp_path):
    study = tiny(tune=TUNE | {"trials": 1}, seeds=3, audit={"models": 8, "permutations": 39})
    computed(study, tmp_path)
    plan, store = make_plan(*document.read(study)), Store(str(tmp_path / "store"))
    cell = plan.cells[0]
    tuning = [plan.recipes[key].inputs["split"] for key in plan.recipes[cell.tuned["finetune"]].inputs["full"]]

    def rows(split, part):
        table = store.table(store.manifest(split).facts["table"], "data.parquet")["features"].to_pylist()
        return {table[i]["x0"] for i in problem_of(store, split).rows(part)}

    evaluated = set().union(*(rows(each.data.split, part) for each in cell.repeats for part in ("forget", "test")))
    assert all(rows(split, "forget") and not rows(split, "forget") & evaluated for split in tuning)
