from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from unlearnlab import presets
from unlearnlab.store.artifacts import Store
from unlearnlab.study import document
from unlearnlab.study.cells import cells_of
from unlearnlab.study.planner import make_plan
from unlearnlab.tasks.blocks import read_block, write_blocks

STANDALONE = [name for name in presets.names() if "kind: images" not in presets.text(name)]
EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("own-*.yaml"))


def plan_of(study, overrides=None):
    return make_plan(*document.read(study, overrides))


def new_steps(before, after):
    old = plan_of(before).recipes
    return Counter(recipe.step for key, recipe in plan_of(after).recipes.items() if key not in old)


@pytest.mark.parametrize("study", [*STANDALONE, *EXAMPLES], ids=lambda study: Path(study).stem)
def test_every_preset_and_example_is_a_study(study):
    plan = plan_of(study, {"seeds": 2})
    assert plan.name == Path(study).stem
    assert plan.cells[0].cell.study.description


def test_what_each_change_makes_new(tiny):
    base = tiny(seeds=4)
    assert new_steps(base, base | {"name": "other", "description": "Words."}) == {}
    assert new_steps(base, base | {"methods": [base["methods"][0] | {"name": "renamed"}]}) == {}
    assert new_steps(base, base | {"methods": [*base["methods"], "ssd"]}) == {"unlearn": 4, "loss_mia": 4}
    assert new_steps(base, base | {"attacks": ["loss_mia", {"kind": "loss_mia", "matched": True}]}) == {"loss_mia": 12}
    assert new_steps(base, base | {"seeds": 8}) == {"split": 4, "train": 8, "unlearn": 4, "loss_mia": 12}
    assert new_steps(base, base | {"sweep": {"methods.finetune.lr": [0.01, 0.02]}}) == {"unlearn": 4, "loss_mia": 4}
    audited = base | {"attacks": ["lira"], "audit": {"models": 8}}
    assert new_steps(audited, audited | {"attacks": ["lira", "rmia", "two_model"]}) == {"membership": 3, "two_model": 2}
    grown = new_steps(audited, audited | {"audit": {"models": 12}})
    assert grown == {"train": 8, "unlearn": 4, "utility": 3, "membership": 3}


def test_a_sweep_is_a_product_and_an_override_beats_it(tiny):
    study = tiny(sweep={"data.kl": [1, 20.8], "model.optimizer": ["adam", "sgd"]})
    cells = cells_of(*document.read(study))
    assert cells[3].label == "data.kl=20.8, model.optimizer=sgd"
    assert [(cell.study.data.kl, cell.study.model.optimizer) for cell in cells[:2]] == [(1, "adam"), (1, "sgd")]
    assert [cell.study.data.kl for cell in cells_of(*document.read(study, {"data.kl": 5}))] == [5, 5]


def test_seeds_and_cells_share_a_stack(tiny, tmp_path):
    recipes = plan_of(tiny(seeds=3, sweep={"data.kl": [1, 5, 10]})).recipes.values()
    (block,) = write_blocks(Store(str(tmp_path)), [each for each in recipes if each.step == "train"], workers=1)
    assert len(read_block(Store(str(tmp_path)), block)) == 18


def test_an_exponent_is_a_number():
    assert document.parse("lr: 1e-3", "") == {"lr": 0.001}


def test_a_study_from_python_may_hold_arrays_and_paths(tiny):
    cells = cells_of(*document.read(tiny(seeds=range(2, 4), sweep={"data.kl": np.array([1.0, 2.0])})))
    assert [cell.study.seed_list for cell in cells] == [[2, 3], [2, 3]]
