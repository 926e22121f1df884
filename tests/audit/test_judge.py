"""`audit.design` and `audit.judge`, with what users pass them."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from unlearnlab import InputError
from unlearnlab._schemas import SCHEMAS
from unlearnlab.audit import design, judge
from unlearnlab.audit.assignment import assignment
from unlearnlab.audit.drawn import require_drawn
from unlearnlab.audit.ids import matched

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Case:
    """People of two rows each. Membership adds `leak` to a row's score, and some rows are harder than others."""

    def __init__(self, models=8, people=60, seed=0):
        self.rng = np.random.default_rng(seed)
        self.design = design([f"p{each}" for each in range(people)], models, seed)
        self.person = np.repeat(np.arange(people), 2)
        self.ids = self.design.candidates[self.person]
        self.ease = 3 * self.rng.normal(size=2 * people)
        self.full = self.scores(4)

    def scores(self, leak):
        members = self.design.members[:, self.person]
        return self.ease + self.rng.normal(size=members.shape) + leak * members

    def judge(self, **given):
        return judge(**{"design": self.design, "identities": self.ids, "full": self.full, "permutations": 39} | given)


def verdicts(result):
    return {row["method"]: row["verdict"] for row in result.verdicts.to_pylist()}


def test_the_manuals_example_runs_alone_and_prints_what_it_shows(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "how-to" / "scores.md").read_text()
    code, shown = re.search(r"```python\n(.*?)```\n\n```\n(.*?)```", page, re.S).groups()
    light = (
        "import sys, unlearnlab.audit.settings\nassert not {'pyarrow', 'unlearnlab.audit.lira'} & set(sys.modules)\n"
    )
    alone = "assert not {'torch', 'prefect', 'mlflow'} & set(sys.modules)"
    environment = os.environ | {"UNLEARNLAB_HOME": str(tmp_path / "home")}
    command = [sys.executable, "-W", "error::UserWarning", "-c", light + code + alone]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [line.split()[:2] for line in done.stdout.splitlines()[2:5]] == [
        line.split()[:2] for line in shown.splitlines()[2:]
    ]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("models", [1, 4, 8])
def test_a_design_is_the_pipelines_whatever_holds_the_ids(models):
    ids = np.random.default_rng(0).permutation(np.repeat(np.arange(24), 2))
    holders = [ids, ids.tolist(), set(ids), ids.astype(float), pd.Series(ids, dtype="Int64"), torch.tensor(ids)]
    for given in (*holders, pa.chunked_array([ids]), ids.astype(str), pd.Categorical(ids), iter(ids)):
        drawn = design(given, models, seed=3)
        assert np.array_equal(drawn.members, assignment(24, models, 3)[:, drawn.candidates.astype(int)])
    assert design(ids, models).candidates.tolist() == list(dict.fromkeys(ids))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2, 3, 3],), "at least 4 different"),
        (([1, 2, None, 4, 5],), r"candidates\[2\] has no id"),
        ((pd.Series([1, 2, None, 4], dtype="Int64"),), r"candidates\[2\] has no id"),
        (([1.0, 2, 3, 2.0**60],), "rounded"),
        (([1, 2, 3, 4, " 4"],), "both 4 and ' 4'"),
        ((100,), "list or a column"),
        ((pd.DataFrame({"id": range(9)}),), "the one column"),
        ((range(9), 6), "6 models are too few"),
        ((range(9), 9), "use 8 or 10"),
        ((range(9), 8, 0.5), "seed must be a whole number"),
    ],
)
def test_a_bad_design_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        design(*arguments)


@pytest.mark.parametrize(("models", "people"), [(8, 61), (1, 200), (4, 101)])
def test_verdicts_do_not_depend_on_order_scale_or_container(models, people):
    case = Case(models, people)
    given = {"full": case.full, "gold": case.scores(0), "half": case.scores(2), "sound": case.scores(0)}

    def judged(change, **others):
        scores = {name: change(each) for name, each in given.items()}
        return case.judge(full=scores.pop("full"), gold=scores.pop("gold"), methods=scores, **others)

    plain = judged(np.asarray)
    assert verdicts(plain) == {"full": "leaks", "gold": "no_leak_found", "half": "leaks", "sound": "no_leak_found"}
    assert all(getattr(plain, view).schema == SCHEMAS[view] for view in ("verdicts", "audits", "exposures"))
    assert ("ε is at least" in repr(plain)) == (models < 8)
    order = case.rng.permutation(len(case.ids))
    turned = design(case.design.candidates[::-1], models)
    shuffled = judged(
        lambda each: list(torch.tensor(each[:, order] * 2.0**-900, requires_grad=True)),
        identities=pd.Series(case.ids[order]),
        design=turned,
    )
    assert shuffled.audits.equals(plain.audits) and shuffled.exposures.equals(plain.exposures)
    assert verdicts(judged(lambda each: pd.DataFrame((each + 1e10) * 1e290))) == verdicts(plain)


def test_an_odd_design_keeps_everyone_and_its_test_is_exact():
    """Scores that follow a model's number of members would show, if the redraws did not have the design's sizes."""
    p_values = []
    for seed in range(40):
        case = Case(people=5, seed=seed)
        assert case.design.members.sum(axis=1).tolist() == [2, 3] * 4
        result = case.judge(full=case.scores(0) + 5 * case.design.members.sum(axis=1, keepdims=True))
        p_values += [row["value"] for row in result.audits.to_pylist() if row["attack"] == "verdict"][:1]
    assert len(result.exposures["identity"].unique()) == 5
    assert 0.35 < np.mean(p_values) < 0.68  # 3.5 standard errors around the mean of 40 uniform draws


def test_strangers_are_left_out_with_a_note():
    case = Case()
    result = case.judge(identities=[*case.ids, "zed"], full=np.c_[case.full, np.full(8, np.nan)])
    assert result.audits.equals(case.judge().audits) and "'zed'" in result.notes[0]


def test_ids_are_matched_loosely_only_where_that_is_safe():
    assert matched(["7", "8.0", "'=x", "Ann"], ["007", "8", "=x", "ann"])[0].tolist() == [0, 1, 2, 3]
    assert matched(["007", "7"], ["007"])[0].tolist() == [0, -1]
    assert matched(["7"], ["07", "007"])[0].tolist() == [-1]
    assert matched(["7", "07"], ["007"])[0].tolist() == [-1, -1]
    assert matched(["1.0", "1"], ["1", "1.0"])[0].tolist() == [1, 0]


def test_bad_scores_are_refused_by_name():
    case = Case(models=12, people=100)
    holed = case.full.copy()
    holed[3, 11] = -np.inf
    as_text = sorted(range(12), key=str)
    for given, message in [
        ({"methods": {"mine": holed}}, "'mine' .* -inf for model 3, row 11, identity 'p5'"),
        ({"full": np.ma.masked_invalid(holed)}, "nan for model 3"),
        ({"full": case.full.T}, "transposed"),
        ({"gold": case.full[:3]}, r"gold has the shape \(3, 200\)"),
        ({"full": [[1.0], [1.0, 2.0]]}, "not an array of numbers"),
        ({"methods": {"Gold": case.full}}, "names a control"),
        ({"methods": [case.full]}, "must map each name"),
        ({"identities": case.ids[2:], "full": case.full[:, 2:]}, "no row of 1 of the 100 candidates: 'p0'"),
        ({"methods": {"mine": case.full[as_text]}}, "model 2 single out the members of model 10"),
        ({"full": pd.DataFrame(case.full).iloc[::-1]}, "models in the order 11, 10"),
        ({"full": pd.DataFrame(case.full, columns=case.ids[::-1])}, "in another order"),
    ]:
        with pytest.raises(InputError, match=message):
            case.judge(**given)
    square = Case(models=16, people=8)
    with pytest.raises(InputError, match="'mine' or full is transposed"):
        square.judge(full=square.scores(1), methods={"mine": square.scores(1).T})


@pytest.mark.parametrize("models", [1, 8])
def test_losses_and_shuffled_rows_are_pointed_out(models):
    case = Case(models, people=200)
    with pytest.warns(UserWarning, match="run the wrong way"):
        result = case.judge(full=-case.full)
    assert verdicts(result) == {"full": "leaks"} and "wrong way" in repr(result)
    with pytest.warns(UserWarning, match="mine do not follow Full's"):
        result = case.judge(methods={"mine": case.full[:, case.rng.permutation(400)]}, gold=case.scores(0))
    assert "do not follow" in result.verdicts["reason"][-1].as_py()
    assert verdicts(result)["mine"] == "inconclusive"
    with pytest.warns(UserWarning, match="gold run against Full's"):
        case.judge(gold=-case.scores(0))


def test_models_that_are_all_alike_clear_nobody():
    case = Case()
    result = case.judge(full=np.tile(case.ease, (8, 1)), methods={"mine": np.zeros_like(case.full)})
    assert set(verdicts(result).values()) == {"inconclusive"} and "more models cannot help" in repr(result)


def test_an_edited_design_is_refused():
    def refused(case, members, message):
        with pytest.raises(InputError, match=message):
            case.judge(design=replace(case.design, members=members), full=case.full[: len(members)])

    def flipped(case, *cells):
        members = case.design.members.copy()
        members[cells] ^= True
        return members

    known = Case()
    first = known.design.members[0]
    refused(known, flipped(known, 2, 7), "'p7' in (both|neither) of the models 2 and 3")
    refused(known, flipped(known, slice(2), 7), r"model 0 (29|31) of the 60")
    refused(known, flipped(known, slice(2), [first.argmax(), first.argmin()]), "seed 0, but was changed")
    other = Case(seed=12345)
    refused(other, other.design.members[[0, 1, 2, 3, 4, 5, 0, 1]], "0 and 6 were not drawn independently")
    refused(other, other.design.members[:2], "0 and 1 were not drawn independently")
    refused(other, np.ones((1, 60), bool), "fair coins would not")
    refused(other, np.arange(60)[None] < 30, "follow the order of the ids")
    once = Case(models=1, seed=7)
    refused(once, flipped(once, 0, 9), "seed 7, but was changed, first for 'p9'")


@pytest.mark.parametrize(("models", "people"), [(64, 4), (8, 7), (4, 20), (2, 300)])
def test_a_design_that_was_left_alone_is_accepted(models, people):
    for seed in (0, 99, 100, -5, 10**12):
        require_drawn(design(range(people), models, seed).members, list(map(str, range(people))), range(models))
