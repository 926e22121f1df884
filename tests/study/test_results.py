"""A study's numbers, from stored weights and rows, by other means."""

import csv
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.settings import Mlp
from unlearnlab.stages.split_data import load_split
from unlearnlab.store.artifacts import Store
from unlearnlab.store.summary import Mean, over_seeds
from unlearnlab.study import document
from unlearnlab.study.planner import make_plan

EXAMPLES = Path(__file__).parents[2] / "examples"


def values(record):
    rows = (row for row in record.rows("metrics") if row["metric"] != "seconds")
    return {(row["cell"], row["seed"], row["method"], row["metric"]): row["value"] for row in rows}


def write_people(path, shift=lambda person: 0):
    rng = np.random.default_rng(0)
    with path.open("w", newline="") as file:
        rows = [
            [f"p{i // 5}", i, "?" if i % 11 == 0 else x + shift(f"p{i // 5}"), "abc"[i % 3], "yes" if x > 0 else "no"]
            for i, x in enumerate(rng.normal(size=200).round(3))
        ]
        csv.writer(file).writerows([["who", "visit", "x", "town", "y"], *rows])
    return {"kind": "table", "path": str(path), "label": "y", "identity": "who", "drop": ["visit"]}


def test_metrics_follow_from_the_stored_weights(tiny, computed, tmp_path):
    found, store = values(computed(tiny(), tmp_path)), Store(str(tmp_path / "store"))
    repeat = make_plan(*document.read(tiny())).cells[0].seeds[1]
    split_data = load_split(store, repeat.data.split)
    people = {part: set(split_data.encoded.identity[split_data.rows[part]]) for part in np.unique(split_data.part)}
    assert sum(map(len, people.values())) == len(set(split_data.encoded.identity))  # nobody is in two parts
    for method, model in repeat.models.items():
        module = Mlp(hidden=[16, 16]).network(6, 3).module(model.weights.weights(store, "cpu"))
        right = module(torch.from_numpy(split_data.encoded.numeric)).argmax(1).numpy() == split_data.encoded.label
        for part in ("test", "retain", "forget", "population"):
            assert found["", 1, method, f"accuracy_{part}"] == pytest.approx(
                right[split_data.part == part].mean(), abs=1e-3
            )
        score = abs(found["", 1, method, "mia_accuracy"] - 0.5)
        assert found["", 1, method, "delta_forgetting_score"] == score - found["", 1, "gold", "forgetting_score"]
    assert [found["", 1, method, "cost"] for method in repeat.models] == pytest.approx([32 / 27, 1, 1 / 4])


def test_intervals_are_students():
    sample = [0.2, 0.5, 0.3, 0.9]
    mean = Mean.of(sample)
    assert (mean.low, mean.high) == pytest.approx(stats.ttest_1samp(sample, 0).confidence_interval())
    assert Mean.of([0.2]) == Mean(0.2, None, None)


def test_numbers_do_not_depend_on_workers_cells_or_other_seeds(tiny, computed, tmp_path):
    alone = values(computed(tiny(seeds=[1], sweep={"data.kl": [10]}), tmp_path / "a"))
    among = values(computed(tiny(seeds=[1, 2, 0], sweep={"data.kl": [3, 10]}), tmp_path / "b", workers=3))
    assert alone and alone.items() <= among.items()


def test_nothing_about_the_forgotten_or_held_out_reaches_gold(tiny, computed, tmp_path):
    def models(shift):
        study = tiny(data=write_people(tmp_path / "people.csv", shift), split={}, seeds=1)
        computed(study, tmp_path)
        repeat, store = make_plan(*document.read(study)).cells[0].seeds[0], Store(str(tmp_path / "store"))
        weights = {name: store.read(model.weights, "weights.safetensors") for name, model in repeat.models.items()}
        return weights, load_split(store, repeat.data.split)

    before, split_data = models(lambda person: 0)
    retained = set(split_data.encoded.identity[split_data.rows["retain"]])
    after, _ = models(lambda person: 0 if person in retained else 100)
    assert before["gold"] == after["gold"]
    assert before["full"] != after["full"]


def test_a_table_counts_by_its_bytes(tiny, computed, made, tmp_path):
    study = tiny(data=write_people(tmp_path / "people.csv"), split={})
    first = made(computed(study, tmp_path))
    assert made(computed(study | {"data": write_people(tmp_path / "moved.csv")}, tmp_path)) == {}
    write_people(tmp_path / "people.csv", lambda person: person == "p3")
    assert (
        made(computed(study, tmp_path))
        == first
        == {"load": 1, "split": 2, "train": 4, "unlearn": 2, "observe": 6, "attack": 6}
    )


def test_a_method_that_diverges_fails_in_its_cell_alone(tiny, computed, tmp_path):
    methods = [{"kind": "finetune", "name": "wild", "optimizer": "sgd"}, "neggrad"]
    record = computed(tiny(methods=methods, sweep={"methods.wild.lr": [0.01, 1e30]}), tmp_path)
    (failure,) = record.rows("failures")
    assert (failure["cell"], failure["method"]) == ("methods.wild.lr=1e+30", "wild")
    assert "diverged" in failure["reason"]
    assert len(over_seeds(record)) == 7


def test_every_feature_of_loss_mia_gives_its_own_metrics(tiny, computed, tmp_path):
    features = ["confidence", "entropy", "correctness", "probabilities", "logits", "embedding"]
    attacks = [{"kind": "loss_mia", "features": [each]} for each in ("loss", *features)]
    found = values(computed(tiny(attacks=[*attacks, {"kind": "loss_mia", "matched": True}], seeds=1), tmp_path))
    scores = [found["", 0, "full", f"mia_accuracy_{each}"] for each in (*features, "matched")]
    assert len(set(scores)) > 3


def test_the_attacks_tell_full_from_gold_on_speakers(computed, public_data, tmp_path):
    smaller = {"data.path": public_data / "vowel.csv", "methods": [], "seeds": 6, "audit.models": 16}
    record = computed(EXAMPLES / "vowel.yaml", tmp_path, smaller)
    assert record.rows("datasets")[0]["identities"] == 15
    assert over_seeds(record)["", "full"]["delta_forgetting_score"].low > 0
    assert record.rows("verdicts")[0]["verdict"] == "leaks"


def test_the_diabetes_table_runs_with_an_audit(computed, public_data, tmp_path):
    with zipfile.ZipFile(public_data / "dataset_diabetes.zip") as archive:
        (member,) = (name for name in archive.namelist() if name.endswith("diabetic_data.csv"))
        (tmp_path / "stays.csv").write_bytes(b"".join(archive.read(member).splitlines(True)[:6001]))
    smaller = {"data.path": tmp_path / "stays.csv", "methods": [], "seeds": 1, "audit.models": 8}
    record = computed(EXAMPLES / "diabetes.yaml", tmp_path, smaller)
    rows = [each["rows"] for each in record.rows("exposures")]
    assert np.median(rows) == 1 and max(rows) > 4
    assert record.rows("verdicts")[0]["verdict"] == "leaks"


def test_a_stack_that_runs_out_of_memory_is_split_and_gives_the_same_numbers(tiny, computed, tmp_path, monkeypatch):
    whole = values(computed(tiny(), tmp_path / "whole"))
    logits = Ensemble.logits  # every stage that runs models calls it
    sizes = set()

    def cramped(ensemble, *arguments, **options):
        sizes.add(len(ensemble))
        if len(ensemble) > 1:
            raise torch.OutOfMemoryError
        return logits(ensemble, *arguments, **options)

    monkeypatch.setattr(Ensemble, "logits", cramped)
    assert values(computed(tiny(), tmp_path / "split")) == whole
    assert sizes == {4, 2, 1}
