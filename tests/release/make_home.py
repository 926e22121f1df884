"""Write `format-1.tar.xz`: a user's folder as the release, commit 85bd31b, left it. Run it with that commit installed.

python tests/release/make_home.py

The folder holds the user's files, the home, and in `seen` what the release itself read from that home.
"""

import json
import os
import shutil
import tarfile
from pathlib import Path

os.environ["LOGNAME"] = "user"  # which MLflow records

import mlflow
import numpy as np
import pandas as pd
import pyarrow.parquet as pq

import unlearnlab
from unlearnlab.store.views import VIEWS

FOLDER = Path("/tmp/format-1")  # stored in the ledgers and in MLflow
MODEL = {"hidden": [8], "epochs": 4, "lr": 0.01}
TABLE = {"path": "people.csv", "label": "y", "identity": "who"}
STUDIES = {
    "audited": {
        "data": TABLE,
        "methods": ["finetune", {"kind": "sisa", "shards": 2, "slices": 2}],
        "tune": {"trials": 2, "seeds": 1, "max_cost": 1},
        "attacks": ["loss_mia", "lira", "rmia"],
        "audit": {"models": 8, "permutations": 39},
    },
    "synthetic": {
        "data": {"classes": 2, "kl": 2, "attributes": [{"role": "stable", "count": 2}], "rows_per_identity": 6},
        "methods": ["neggrad"],
        "attacks": ["loss_mia", "shadow"],
    },
}
SERVICES = {
    "clown": {"method": {"kind": "class_clown", "lr": 0.01}, "model": MODEL, "attacks": 1},
    "shards": {"method": {"kind": "sisa", "shards": 2, "slices": 2}, "model": MODEL},
    "own": {"method": "retrain", "model": {"factory": "net.py:build", "params": {"width": 4}, "epochs": 2}},
}
NET = """from torch import nn


def build(features, classes, width):
    return nn.Sequential(nn.Linear(features, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, classes))
"""


def people():
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(60), 4)
    numbers = rng.normal(size=(len(who), 2)) + np.eye(3, 2)[who % 3]
    columns = {"who": who, "x0": numbers[:, 0], "x1": numbers[:, 1], "town": np.array(list("xyz"))[who // 3 % 3]}
    return pd.DataFrame(columns | {"y": np.array(list("abc"))[who % 3]}).round(3)


def run_studies():
    for name, keys in STUDIES.items():
        study = {"name": name, "model": MODEL, "device": "cpu", "seeds": 1} | keys
        Path(f"{name}.yaml").write_text(json.dumps(study))
        unlearnlab.run(f"{name}.yaml", home="home")
    for view in VIEWS:
        pq.write_table(unlearnlab.query(f"from {view}", home="home"), f"seen/{view}.parquet")


def run_service(name, keys):
    """Person 3's request is processed and has a receipt, and person 4's is waiting."""
    Path(f"{name}.yaml").write_text(json.dumps({"name": name, "data": TABLE, "max_drop": 1} | keys))
    service = unlearnlab.ErasureService.init(f"{name}.yaml", home="home")
    service.request(["3"])
    assert service.process()["held"] is None
    receipt = service.receipt("3")
    shutil.copy(receipt["files"][0], f"seen/{name}-receipt.json")
    service.request(["4"])
    mlflow.set_tracking_uri(f"sqlite:///{FOLDER}/home/mlflow/mlflow.db")
    answers = mlflow.pyfunc.load_model(f"models:/{name}@production").predict(people().head(20))
    seen = {"status": service.status(), "releases": service.releases(), "answers": answers.to_dict("list")}
    Path(f"seen/{name}.json").write_text(json.dumps(seen))


def packed_as(member):
    """Left out are Prefect's history, which names the machine, and the reports' figures, which are large."""
    if Path(member.name).name in ("prefect", "figures", "__pycache__"):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("format-1.tar.xz")
    (FOLDER / "seen").mkdir(parents=True)
    os.chdir(FOLDER)
    people().to_csv("people.csv", index=False)
    Path("net.py").write_text(NET)
    run_studies()
    for name, keys in SERVICES.items():
        run_service(name, keys)
    with tarfile.open(archive, "w:xz", preset=9) as packed:
        packed.add(FOLDER, ".", filter=packed_as)
    shutil.rmtree(FOLDER)
