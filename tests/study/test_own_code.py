import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from unlearnlab.models.code import fingerprint, load
from unlearnlab.store.summary import over_seeds

EXAMPLES = Path(__file__).parents[2] / "examples"
EVERY_ATTACK = [{"kind": "loss_mia", "features": ["loss", "embedding"]}, "lira", "rmia", "two_model", "distance"]
WRAPPER = """
import torch

class Scaled(torch.nn.Module):
    def __init__(self, inner, factor):
        super().__init__()
        self.inner, self.factor = inner, factor

    def forward(self, x):
        return self.factor * self.inner(x)

def unlearn(model, retain, forget, validation, factor):
    return Scaled(model, factor)
"""
TOKEN_MODEL = """
import torch
from torch import nn

def build(features, classes, base):
    return nn.Sequential(nn.Embedding.from_pretrained(torch.load(base)), nn.Flatten(), nn.Linear(2, 1), nn.Sigmoid())
"""


@pytest.fixture
def run(tiny, computed, tmp_path):
    def from_file(home="home", **keys):
        (tmp_path / "study.yaml").write_text(json.dumps(tiny(**keys)))
        return computed(tmp_path / "study.yaml", tmp_path / home)

    return from_file


def custom(function, **keys):
    return {"kind": "custom", "name": function.partition(".")[0], "function": function, **keys}


def test_a_wrapper_works_in_every_attack(run, tmp_path):
    (tmp_path / "wrap.py").write_text(WRAPPER)
    methods = [custom("wrap.py:unlearn", params={"factor": 1})]
    record = run(methods=methods, attacks=EVERY_ATTACK, audit={"models": 8, "permutations": 39}, seeds=1)
    ours, fulls = (
        {
            (row["attack"], row["level"], row["metric"]): row["value"]
            for row in record.rows("audits")
            if row["method"] == name
        }
        for name in ("wrap", "full")
    )
    assert {key[0] for key in ours} >= {"lira", "rmia", "two_model", "distance"}
    for key in (("lira", "row", "auc"), ("rmia", "identity", "auc"), ("distance", "row", "klom_forget")):
        assert ours[key] == pytest.approx(fulls[key], abs=0.01)
    means = over_seeds(record)
    assert means["", "wrap"]["mia_accuracy"].value == pytest.approx(means["", "full"]["mia_accuracy"].value, abs=0.02)


def test_editing_the_file_or_what_it_imports_reruns_that_method_only(run, made, tmp_path):
    shutil.copy(EXAMPLES / "noisy_finetune.py", tmp_path / "local_helper.py")
    (tmp_path / "mine.py").write_text("from local_helper import unlearn\n")
    methods = ["neggrad", custom("mine.py:unlearn", params={"epochs": 1})]
    assert over_seeds(run(methods=methods))["", "mine"]["cost"].value == 0.25
    assert made(run(methods=methods)) == {}
    for name in ("mine.py", "local_helper.py"):
        (tmp_path / name).write_text((tmp_path / name).read_text() + "# edited\n")
        assert made(run(methods=methods)) == {"unlearn": 2, "observe": 2, "attack": 2}


def test_an_installed_module_counts_by_its_package(run, tmp_path, monkeypatch):
    package = tmp_path / "site-packages" / "my_unlearning"
    package.mkdir(parents=True)
    shutil.copy(EXAMPLES / "noisy_finetune.py", package / "inner.py")
    (package / "__init__.py").write_text("from .inner import unlearn\n")
    monkeypatch.syspath_prepend(package.parent)
    assert ("", "custom") in over_seeds(run(methods=[{"kind": "custom", "function": "my_unlearning:unlearn"}]))
    before = fingerprint("my_unlearning:unlearn")
    (package / "inner.py").write_text("")
    assert fingerprint("my_unlearning:unlearn") != before


def test_an_exception_is_shown_with_its_own_traceback_and_tried_again(run, made, tmp_path):
    (tmp_path / "bad.py").write_text("def unlearn(model, retain, forget, validation):\n    return 1 / 0\n")
    (tmp_path / "odd.py").write_text("def unlearn(model, retain, forget, validation):\n    return model.state_dict()\n")
    methods = [custom("bad.py:unlearn"), custom("odd.py:unlearn"), "neggrad"]
    record = run(methods=methods)
    bad, odd = (row["reason"] for row in record.rows("failures"))
    assert 'bad.py", line 2, in unlearn' in bad and "ZeroDivisionError" in bad and "unlearnlab" not in bad
    assert "must return an nn.Module" in odd
    assert [method for _, method in over_seeds(record)] == ["full", "gold", "neggrad"]
    assert made(run(methods=methods)) == {"unlearn": 4, "observe": 4, "attack": 4}


def test_a_model_with_dropout_and_batchnorm_is_reproducible(run):
    model = {"factory": f"{EXAMPLES / 'net.py'}:build", "params": {"width": 8}, "epochs": 2}
    methods = [
        "finetune",
        {"kind": "sisa", "shards": 2},
        custom(f"{EXAMPLES / 'noisy_finetune.py'}:unlearn", name="own"),
    ]
    first, second = (
        [row for row in run(home, model=model, methods=methods, seeds=seeds).rows("metrics") if row["seed"] == 1]
        for home, seeds in (("a", [1]), ("b", [1, 0]))
    )
    assert {row["method"] for row in first} == {"full", "gold", "finetune", "sisa_full", "sisa", "own"}
    assert [row for row in first if row["metric"] != "seconds"] == [row for row in second if row["metric"] != "seconds"]


def test_two_folders_with_a_helper_of_one_name_each_get_their_own(tmp_path):
    for version in ("a", "b"):
        (tmp_path / version).mkdir()
        (tmp_path / version / "same_name.py").write_text(f"VERSION = {version!r}")
        (tmp_path / version / "m.py").write_text("import same_name\ndef f(): return same_name.VERSION")
    assert [load(f"{tmp_path / version / 'm.py'}:f")() for version in "aba"] == list("aba")


def test_overwriting_a_checkpoint_trains_again_and_tokens_arrive_whole(run, made, tmp_path):
    words = np.random.default_rng(0).integers(2, size=200)
    (tmp_path / "words.csv").write_text("a,b,y\n" + "".join(f"{50_000 * word + 1},7,{word}\n" for word in words))
    (tmp_path / "net.py").write_text(TOKEN_MODEL)
    model = {"factory": "net.py:build", "params": {"base": "base.pt"}, "inputs": "tokens", "epochs": 5, "lr": 0.1}
    keys = {
        "data": {"path": "words.csv", "label": "y"},
        "split": {},
        "model": model,
        "methods": ["retrain"],
        "seeds": 1,
    }
    vectors = torch.zeros(50_002, 1)
    torch.save(vectors, tmp_path / "base.pt")
    assert over_seeds(run(**keys))["", "retrain"]["accuracy_test"].value < 0.8
    assert made(run(**keys)) == {}
    vectors[1] = -5
    vectors[50_001] = 5
    torch.save(vectors, tmp_path / "base.pt")
    assert over_seeds(run(**keys))["", "retrain"]["accuracy_test"].value == 1
