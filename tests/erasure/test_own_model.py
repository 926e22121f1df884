"""A service whose model comes from a user's factory."""

import pandas as pd
import pytest
import safetensors.torch
import torch

from unlearnlab.models.code import load

NET = """
from pathlib import Path
import torch
from torch import nn

def build(features, classes, base):
    width = int((Path(__file__).parent / "width.txt").read_text())
    loaded = nn.Embedding.from_pretrained(torch.load(base))
    frozen = nn.Sequential(nn.Flatten(), nn.Linear(2 * features, width), nn.BatchNorm1d(width)).requires_grad_(False)
    return nn.Sequential(loaded, frozen, nn.Linear(width, classes), nn.Softmax(1))
"""


@pytest.mark.parametrize("method", ["retrain", {"kind": "sisa", "shards": 1}], ids=["retrain", "sisa"])
def test_retraining_keeps_an_adopted_backbone_and_its_own_copy_of_the_files(start, production, tmp_path, method):
    (code := tmp_path / "code").mkdir()
    (code / "net.py").write_text(NET)
    (code / "width.txt").write_text("4")
    torch.save(torch.randn(30, 2), base := tmp_path / "base.pt")
    rows = pd.DataFrame({"who": range(60), "token": [*range(30)] * 2, "y": ["a", "b"] * 30})
    rows.to_csv(tmp_path / "tokens.csv", index=False)
    adopted = load(f"{code / 'net.py'}:build")(1, 2, base).state_dict()
    adopted["1.2.running_mean"] += 1
    torch.save(adopted, tmp_path / "adopted.pt")
    model = {"factory": f"{code / 'net.py'}:build", "params": {"base": str(base)}, "files": [str(code / "width.txt")]}
    service = start(
        data={"path": str(tmp_path / "tokens.csv"), "label": "y", "identity": "who"},
        model=model | {"inputs": "tokens", "epochs": 2},
        weights=str(tmp_path / "adopted.pt"),
        method=method,
    )
    base.unlink()
    (code / "width.txt").write_text("5")
    service.request(["3"])
    service.process()
    assert "were kept with whatever they had learnt" in str(service.receipt("3"))
    weights = next(path for path in service.export(tmp_path / "out") if path.name == "weights.safetensors")
    state = safetensors.torch.load_file(weights)
    assert {name for name in adopted if not state[name].equal(adopted[name])} == {"2.weight", "2.bias"}
    assert list(production(service).predict(rows.head(2))) == ["label", "probability_a", "probability_b"]


def test_a_method_that_changed_nothing_is_said_to_have(start, people_in, settings):
    untrained = settings["model"] | {"epochs": 1, "lr": 1e-9}  # so no one is detected, and the release is not held
    service = start(model=untrained, method={"kind": "ssd", "alpha": 1e9}, attacks=1)
    service.request(person := people_in(service, "train")[0])
    (release,) = service.process()["releases"]
    assert "The method changed nothing" in release["notes"][0] and release["unverified"] == 1
    assert "The method changed nothing" in str(service.receipt(person))
