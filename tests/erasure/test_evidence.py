"""The evidence gate: on made-up scores, and on a model that has memorised its people."""

import shutil

import numpy as np
import pyarrow as pa
import pytest

from unlearnlab.erasure import lifecycle
from unlearnlab.erasure.evidence import Comparison, Scores, margins_over_next
from unlearnlab.erasure.receipts import _evidence_statement
from unlearnlab.erasure.state import Ticket
from unlearnlab.erasure.vault import Vault

ASKED = {f"p{i}" for i in range(40)}
ROWS = pa.table({"person": [f"p{i}" for i in range(600)], "part": np.repeat(["train", "test"], [400, 200])})
METHODS = """
import torch

def unlearn(model, retain, forget, validation, how):
    (x, y), (their_x, their_y) = retain.dataset.tensors, forget.dataset.tensors
    if how in ("dim", "zero"):
        for each in model[-1].parameters():
            each.data *= 0.1 * (how == "dim")
        return
    if how == "mislabel":
        x, y = torch.cat([x, their_x]), torch.cat([y, (their_y + 1) % 3])
    for layer in model.modules():
        if how == "retrain" and isinstance(layer, torch.nn.Linear):
            layer.reset_parameters()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(200):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
"""


def scores(rng, asked, members):
    """Standard normal around these means, and around 0 for strangers."""
    return Scores.of(ROWS, rng.normal(np.repeat([asked, members, 0], [40, 360, 200])), ASKED)


def releases(asked, members):
    """For each of 100 releases, whether it is held, and the share of those detected before who pass."""
    rng = np.random.default_rng(0)
    for _ in range(100):
        before = scores(rng, 3, 3)
        after = scores(rng, asked, members)
        suspects = before.detected & ASKED
        comparison = Comparison(before, after, after, [ASKED, ASKED], suspects)
        yield comparison.refutes, np.mean([comparison.doubt(person) is None for person in suspects])


def test_people_who_become_strangers_mostly_pass():
    held, passed = np.array(list(releases(0, 3))).T
    assert held.mean() <= 0.05 and np.mean(passed > 0.5) >= 0.85


@pytest.mark.parametrize(
    ("asked", "members", "holds"),
    [(3, 3, True), (1.5, 3, True), (-1.5, 3, False), (0, 0, False), (0, 0.4, False)],
    ids=["untouched", "half forgotten", "over-forgotten", "ruined", "nearly ruined"],
)
def test_no_one_else_passes(asked, members, holds):
    held, passed = np.array(list(releases(asked, members))).T
    assert not passed.any()
    assert held.all() or not holds


@pytest.mark.parametrize(("members", "detected"), [(0, False), (4, True)])
def test_a_flag_counts_only_from_an_attack_that_tells_members_from_strangers(members, detected):
    found = scores(np.random.default_rng(0), 20, members)
    assert found.flagged >= ASKED and bool(found.detected) == detected


def test_the_margin_scales_with_the_logits():
    logits = np.array([[3.0, 1, 2], [0, 5, 1]])
    assert margins_over_next(logits, np.array([0, 2])).tolist() == [1, -4]
    assert margins_over_next(logits / 4 + 7, np.array([0, 2])).tolist() == [0.25, -1]


def test_each_person_is_calibrated_by_a_line_through_the_other_strangers():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    y = 2 * x + rng.normal(size=600)
    found = Scores.of(ROWS, y, ASKED).calibrated({f"p{i}": each for i, each in enumerate(x)})
    for person in (0, 100, 400, 599):
        others = np.setdiff1d(np.arange(400, 600), person)
        line = np.polyfit(x[others], y[others], 1)
        assert found.values[f"p{person}"] == pytest.approx(y[person] - np.polyval(line, x[person]))


@pytest.mark.parametrize(
    ("evidence", "outcome", "words"),
    [
        ("passed", {"doubt": None}, "still told retained people"),
        ("passed", {}, "An earlier gate"),  # as the first release stored it
        ("unverified", {}, "shows nothing"),
        ("unverified", {"doubt": "The reason."}, "The reason."),
    ],
)
def test_a_receipt_says_how_far_its_evidence_goes(evidence, outcome, words):
    assert words in _evidence_statement(Ticket("", "", "", "", 1, "suppressed", evidence, history=[outcome]))


def test_only_a_method_that_retrains_passes(start, settings, tmp_path):
    data = {"kl": 1, "attributes": [{"kind": "continuous", "role": "fixed", "count": 12}], "rows_per_identity": 2}
    data["identities"] = [{"temperature": 0.01, "count": 400}]
    keys = {"data": data, "model": {"hidden": [64, 64], "epochs": 50, "lr": 0.01}, "recovery": {"rounds": 0}}
    (tmp_path / "own.py").write_text(METHODS)
    service = start(**keys, method="finetune")
    service.request(range(60))

    def decided(how):
        method = {"kind": "custom", "function": f"{tmp_path / 'own.py'}:unlearn", "params": {"how": how}}
        service.update(settings | keys | {"method": method})
        vault = Vault(shutil.copytree(service._vault.path, tmp_path / how))
        lifecycle.prepare(vault, "process")
        return list(vault.read())[-1].body

    assert "still detects" in decided("dim")["reason"]
    for how in ("zero", "mislabel"):
        assert {each["evidence"] for each in decided(how).get("outcomes", {}).values()} <= {"unverified"}
    decided("retrain")
    assert service.process()["held"] is None
    receipts = [service.receipt(person) for person in range(60)]
    evidence = [each["evidence"] for each in receipts if each["history"][0]["detected_before"]]
    assert len(evidence) >= 10 and evidence.count("passed") > len(evidence) / 2
    assert sum(each["evidence"] == "passed" for each in receipts) == evidence.count("passed")
