"""The audit, on trained models and on methods that try to fool it."""

import pytest

TRICKS = """
import torch
from torch import nn

def nothing(model, retain, forget, validation):
    pass

def rescale(model, retain, forget, validation, factor):
    with torch.no_grad():
        for weight in model[-1].parameters():
            weight *= factor

def constant(model, retain, forget, validation):
    rescale(model, retain, forget, validation, 0)
"""


@pytest.fixture(scope="module")
def record(tiny, computed, tmp_path_factory):
    home = tmp_path_factory.mktemp("fooling")
    (home / "tricks.py").write_text(TRICKS)

    def trick(name, function, **params):
        return {"kind": "custom", "name": name, "function": f"{home / 'tricks.py'}:{function}", "params": params}

    methods = [
        trick("nothing", "nothing"),
        trick("shrunk", "rescale", factor=0.01),
        trick("stretched", "rescale", factor=100),
        trick("constant", "constant"),
        {"kind": "random_labels", "name": "overdone", "epochs": 30, "lr": 0.01},
        {"kind": "sisa", "shards": 2, "slices": 1},
    ]
    model, audit = {"hidden": [32, 32], "epochs": 30, "lr": 0.01}, {"models": 16, "permutations": 99}
    return computed(tiny(model=model, methods=methods, attacks=["lira", "rmia"], audit=audit, seeds=1), home)


def verdicts(record):
    return {row["method"]: row for row in record.rows("verdicts")}


def audits(record, method):
    rows = (row for row in record.rows("audits") if row["method"] == method)
    return {(row["attack"], row["level"], row["metric"]): row for row in rows}


@pytest.mark.parametrize("method", ["full", "nothing", "shrunk", "stretched", "overdone", "sisa_full"])
def test_it_leaks(record, method):
    assert verdicts(record)[method]["verdict"] == "leaks"
    assert audits(record, method)["lira", "identity", "auc"]["value"] > 0.8


def test_over_forgetting_turns_rmia_round(record):
    assert audits(record, "overdone")["rmia", "identity", "auc"]["high"] < 0.5


def test_a_constant_model_is_damaged(record):
    assert [verdicts(record)["constant"][key] for key in ("verdict", "utility")] == ["no_leak_found", "damaged"]


def test_sisa_is_judged_against_its_own_start(record):
    assert [verdicts(record)[method]["reference"] for method in ("sisa", "nothing")] == ["sisa_full", "full"]


def test_without_power_it_is_inconclusive_and_says_what_to_change(tiny, computed, tmp_path):
    untrained = {"hidden": [4], "epochs": 1, "lr": 1e-30}
    study = tiny(model=untrained, methods=["retrain"], audit={"models": 8, "permutations": 39}, seeds=1)
    found = verdicts(computed(study, tmp_path))["retrain"]
    assert found["verdict"] == "inconclusive"
    assert "raise audit.models from 8 to 32" in found["reason"]


def test_retraining_is_called_leaky_no_more_often_than_chance_explains(tiny, computed, tmp_path):
    data = {"kind": "synthetic", "rows_per_identity": 4, "fixed_dataset": False}
    audit, sweep = {"models": 8, "permutations": 39}, {"seeds": [[seed] for seed in range(20)]}
    record = computed(tiny(data=data, methods=["retrain"], attacks=["lira"], audit=audit, sweep=sweep), tmp_path)
    called = [row["verdict"] for row in record.rows("verdicts") if row["method"] == "retrain"]
    aucs = [row for row in record.rows("audits") if (row["method"], row["level"]) == ("retrain", "identity")]
    assert len(called) == len(aucs) == 20
    assert called.count("leaks") <= 4  # 5 or more has a chance of 0.3%
    assert sum(row["low"] <= 0.5 <= row["high"] for row in aucs) >= 16
