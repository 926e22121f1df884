"""The memory estimate against measured peaks, on studies that each strain one of its terms.

python benchmarks/memory.py [NAME ...]

A fresh process plans a study and computes it as one worker would. Its peak resident size is compared with the estimate
for one worker, less what that allows for the command's imports and Prefect's server.
"""

import resource
import sys
import tempfile
from pathlib import Path

import loky
import numpy as np
from direct import compute_all

from unlearnlab.store.artifacts import Store
from unlearnlab.study import document, memory
from unlearnlab.study.planner import make_plan

SMALL = {"hidden": [32], "epochs": 1, "batch_size": 2048}
STUDIES = {
    "small": {},
    "rows": {"data": {"rows_per_identity": 25_000}, "seeds": 4},
    "classes": {"data": {"path": "classes.csv", "label": "y", "identity": "who"}, "seeds": 2},
    "one-hot": {"data": {"path": "towns.csv", "label": "y"}, "model": SMALL | {"hidden": [8]}, "seeds": 4},
    "weights": {"data": {"rows_per_identity": 3}, "model": {"hidden": [4096, 4096], "epochs": 1}, "attacks": []},
    "audit": {
        "data": {"rows_per_identity": 1_000},
        "split": {"forget": 0.4},
        "audit": {"models": 128, "permutations": 39},
    },
    "images": {"data": {"kind": "images", "path": "images.npz"}, "model": {"hidden": [32], "epochs": 1}},
    "cnn": {"data": {"kind": "images", "path": "few.npz"}, "model": {"kind": "cnn", "epochs": 1}},
}


def write_data(folder):
    rng = np.random.default_rng(0)
    lines = (f"p{i // 100},{rng.random():.3f},c{i % 500}\n" for i in range(50_000))
    (folder / "classes.csv").write_text("who,x,y\n" + "".join(lines))
    lines = (f"a{i % 3000},b{i % 3001},{i % 2}\n" for i in range(10_000))
    (folder / "towns.csv").write_text("a,b,y\n" + "".join(lines))
    for name, count, side in (("images", 20_000, 32), ("few", 400, 64)):
        images = rng.integers(256, size=(count, side, side, 3), dtype=np.uint8)
        np.savez(folder / f"{name}.npz", images=images, label=np.arange(count) % 10)


def peak_and_estimate(name, folder):
    values = {"name": name, "data": {}, "model": SMALL, "device": "cpu", "methods": [], "seeds": 1} | STUDIES[name]
    plan = make_plan(document.plain(values), folder)
    compute_all(Store(str(folder / name)), plan)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return peak, sum(memory.estimate(plan.loads, 1).values()) - memory.COMMAND


def main():
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder))
        for name in sys.argv[1:] or STUDIES:
            with loky.ProcessPoolExecutor(1) as fresh:
                peak, estimate = fresh.submit(peak_and_estimate, name, Path(folder)).result()
            print(
                f"{name:<8} {peak / 1e9:.2f} GB, estimated {estimate / 1e9:.2f} GB: {estimate / peak:.2f}×", flush=True
            )


if __name__ == "__main__":
    main()
