"""Print the keys of a few studies on a fixed machine: for each step, their number and a digest of them all.

python tests/release/keys.py torch > tests/release/keys-torch.json
python tests/release/keys.py kernel > tests/release/keys-kernel.json

Users compute again whatever gets a new key, so write these files anew only for a change that is meant to do that.
`keys-released.json` is what commit 85bd31b printed, and never changes.
"""

import hashlib
import importlib.metadata
import json
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from unlearnlab.study import document, planner

LIBRARIES = {"scikit-learn": "1.0", "pillow": "1.0", "optuna": "5.1.0"}
TABLE = {"path": "people.csv", "label": "y", "identity": "who"}
SMALL = {"methods": ["finetune"], "seeds": 2}
METHODS = (
    "finetune neggrad neggrad_plus random_labels scrub salun ssd bad_teacher cf_k eu_k l1_sparse fisher sisa retrain"
)
AUDIT = {"attacks": ["loss_mia", "lira", "rmia", "two_model", "distance"], "audit": {"models": 8}}
STUDIES = {
    "every method": {"data": {}, "methods": [*METHODS.split(), {"kind": "chain", "steps": [{"kind": "ssd"}]}]},
    "tuned audit": {"data": {"kl": 5}, "methods": ["finetune", "sisa"], "tune": {"seeds": 1}} | AUDIT,
    "table": {"data": TABLE} | AUDIT,
    "tuned table": {"data": TABLE, "tune": {"seeds": 1}},
    "class_clown": {"data": {}, "methods": ["class_clown"], "attacks": ["shadow"], "redaction": {"points": 2}},
    "own method": {"data": {}, "methods": [{"kind": "custom", "function": "own.py:unlearn"}]},
    "own model": {"data": {}, "model": {"factory": "own.py:build"}},
    "cnn": {"data": {"kind": "images", "path": "images.npz"}, "model": {"kind": "cnn"}},
}
OWN = """from torch import nn
def build(features, classes): return nn.Linear(features, classes)
def unlearn(model, retain, forget, validation): pass
"""


def write_files(folder):
    (folder / "people.csv").write_text("who,x,y\n" + "".join(f"p{i // 3},{i % 7},{i % 2}\n" for i in range(240)))
    (folder / "own.py").write_text(OWN)
    # Sixty blank images. A file counts by its bytes, and those that `np.savez` writes depend on Python's version.
    shutil.copy(Path(__file__).with_name("images.npz"), folder)


def keys_of(study, folder, machine):
    plan = planner.make_plan(document.read(study)[0], folder, machine)
    steps = defaultdict(list)
    for key, job in sorted((plan.jobs if hasattr(plan, "jobs") else plan.recipes).items()):
        steps[job.step].append(key)
    return {step: f"{len(keys)} {hashlib.sha256(str(keys).encode()).hexdigest()[:12]}" for step, keys in steps.items()}


def all_keys(trainer):
    kernel = {}
    if trainer == "kernel":
        from unlearnlab.models.kernel.choice import VERSION

        kernel = {"kernel": VERSION}
    machine = planner.Machine(cuda=False, torch="2.0", numpy="2.0", **kernel)
    installed = importlib.metadata.distribution
    cell_jobs = sys.modules.get("unlearnlab.study.cell_jobs", planner)  # format 1 has no such module

    def distribution(name):
        return SimpleNamespace(version=LIBRARIES[name]) if name in LIBRARIES else installed(name)

    with (
        patch.object(importlib.metadata, "distribution", distribution),
        patch.object(cell_jobs, "_version", importlib.metadata.version, create=True),  # its own is cached
        tempfile.TemporaryDirectory() as folder,
    ):
        write_files(Path(folder))
        return {name: keys_of({"name": name} | SMALL | keys, Path(folder), machine) for name, keys in STUDIES.items()}


if __name__ == "__main__":
    print(json.dumps(all_keys(sys.argv[1]), indent=1, sort_keys=True))
