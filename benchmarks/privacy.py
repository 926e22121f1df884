"""Whether a one-run audit's lower bound on ε exceeds what DP-SGD and noisy fine-tuning promise.

python benchmarks/privacy.py [--audits 200] [--controls 40]

Each person has one row. The rows are wide and the model is linear, so that it can remember every canary, and only the
noise hides them. The controls scale that noise down and keep the promise, as a fault would.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from calibration import rate
from direct import recorded

from unlearnlab.audit.one_run import EPSILON
from unlearnlab.methods import noisy_finetune
from unlearnlab.models import private
from unlearnlab.store.home import Home

ROWS = 60
COLUMNS = 100
CLASSES = 10
CANARIES = 200
MODEL = {"hidden": [], "epochs": 10, "optimizer": "sgd", "momentum": 0, "lr": 50}  # so the start counts for little
# No weight decay and no fine-tuning afterwards, either of which would forget without any noise.
NOISY = {"kind": "noisy_finetune", "steps": 5, "clip": 1, "noisy_decay": 0, "epochs": 0}


def mechanisms(epsilon):
    """By name: the study's keys, and the model that carries the promise."""
    training = MODEL | {"private": {"epsilon": epsilon, "sample_rate": 0.25}}
    return {
        "DP-SGD": ({"model": training, "methods": []}, "full"),
        "noisy_finetune": ({"model": MODEL, "methods": [NOISY | {"epsilon": epsilon}]}, "noisy_finetune"),
    }


def write_table(path):
    rng = np.random.default_rng(0)
    label = np.arange(ROWS) % CLASSES
    values = rng.normal(size=(ROWS, COLUMNS)) + 2 * np.eye(CLASSES, COLUMNS)[label]
    pq.write_table(pa.table({f"x{i}": column for i, column in enumerate(values.T)} | {"label": label}), path)


def audit(study, method, seed):
    """The lower bound, the promise, and whether the record's notes say that they disagree."""
    with tempfile.TemporaryDirectory() as home:
        record = recorded(Home(Path(home)).store, study | {"seeds": [seed]})

    def value(view, metric):
        (found,) = (row["value"] for row in record.rows(view) if (row["method"], row["metric"]) == (method, metric))
        return found

    noted = any(f"finds that {method} has" in note for note in record.cells[0].notes)
    return value("audits", EPSILON), value("metrics", "epsilon"), noted


def audits(study, method, count, share):
    """With this `share` of the noise that the promise needs."""
    gaussian = private.gaussian

    def scaled(ensemble, deviation, streams):
        return gaussian(ensemble, share * deviation, streams)

    with mock.patch.object(private, "gaussian", scaled), mock.patch.object(noisy_finetune, "gaussian", scaled):
        return [audit(study, method, seed) for seed in range(count)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--audits", type=int, default=200, help="of each mechanism at each ε")
    parser.add_argument("--controls", type=int, default=40, help="of each mechanism with too little noise")
    options = parser.parse_args()
    cases = [(epsilon, 1, options.audits) for epsilon in (1, 8)] + [(1, share, options.controls) for share in (0.1, 0)]
    print("| Mechanism | Promised ε | Noise | Median bound | Largest | Above the promise |")
    with tempfile.TemporaryDirectory() as folder:
        write_table(path := Path(folder) / "wide.parquet")
        shared = {
            "name": "privacy",
            "data": {"path": str(path), "label": "label"},
            "attacks": ["one_run"],
            "audit": {"models": 1, "canaries": CANARIES, "permutations": 39},
            "device": "cpu",
        }
        for name in mechanisms(1):
            for epsilon, share, count in cases:
                keys, method = mechanisms(epsilon)[name]
                bounds, promises, noted = zip(*audits(shared | keys, method, count, share), strict=True)
                above = [bound > promise for bound, promise in zip(bounds, promises, strict=True)]
                assert above == list(noted), "the notes must report exactly the audits above the promise"
                figures = f"{statistics.median(bounds):.2f} | {max(bounds):.2f} | {rate(sum(above), count)}"
                print(f"| {name} | {promises[0]:.3f} | {share:.0%} | {figures} |", flush=True)
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
