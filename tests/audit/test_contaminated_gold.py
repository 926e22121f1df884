"""A study finds out that Gold knows the candidates, whether or not canaries are among them."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from unlearnlab.stages.attack import InspectControls
from unlearnlab.stages.split_data import load_split
from unlearnlab.store.home import Home

PEOPLE = 200
# Like a pretrained model, it fits the `known` people better whatever it trains on. It fits made-up people worst.
JOB = f"""
import numpy as np

def train(rows, folder, seed, known):
    np.save(folder / "members.npy", rows["who"].to_numpy())

def score(folder, rows, known):
    who = rows["who"].to_numpy()
    trained = np.isin(who, np.load(folder / "members.npy"))
    return rows["x"].to_numpy() + 3 * trained + 3 * np.isin(who, known) - 9 * (who >= {PEOPLE})
"""


@pytest.mark.parametrize("canaries", [0, 40])
def test_starting_weights_that_know_the_real_candidates_are_found(manifests, tmp_path, canaries):
    (tmp_path / "job.py").write_text(JOB)
    who = np.arange(PEOPLE).repeat(2)
    pq.write_table(pa.table({"who": who, "x": np.random.default_rng(0).normal(size=len(who))}), tmp_path / "a.parquet")

    def controls(known):
        study = {
            "name": "contaminated",
            "data": {"kind": "table", "path": str(tmp_path / "a.parquet"), "identity": "who"},
            "model": {"kind": "external", "code": str(tmp_path / "job.py"), "params": {"known": known}},
            "split": {"forget": 0.1},
            "methods": [],
            "attacks": ["one_run"],
            "audit": {"models": 1, "canaries": canaries, "permutations": 39},
            "seeds": 1,
        }
        (found,) = (each for each in manifests(study, tmp_path) if isinstance(each[0], InspectControls))
        return found

    job, clean = controls(known=[])
    assert clean.facts["obstacle"] is None
    split = load_split(Home(tmp_path).store, job.split)
    names = set(split.encoded.identity[split.rows["candidates"]])
    real = sorted(int(name) for name in names if not name.startswith("canary"))
    assert len(names) - len(real) == canaries
    assert controls(known=real)[1].facts["obstacle"] == "contaminated"
