"""What Class Clown costs in accuracy and in work to redact 1% of two small image sets, and which settings limit that.

python benchmarks/class_clown_damage.py CIFAR_TRAIN.parquet [--home FOLDER]

The other set is scikit-learn's copy of the UCI digits (Alpaydin and Kaynak 1998).
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from direct import recorded
from sklearn.datasets import load_digits

from unlearnlab.store.home import Home

SETTINGS = {
    "defaults": {},
    "no_rechecks": {"rechecks": 0},
    "true_from_all": {"true_from": "all"},
    "checks_alone": {"max_drop": 1},  # a floor that is checked, and never reached
    "max_drop": {"max_drop": 0.01},
    "short_recovery": {"max_drop": 0.01, "recovery_epochs": 0.2, "check_rows": 200},
    "both": {"true_from": "all", "max_drop": 0.01},
}


def studies(cifar, folder):
    digits = load_digits()
    np.savez(folder / "digits.npz", images=(digits.images * 255 / 16).astype(np.uint8), label=digits.target)
    yield {
        "name": "digits",
        "data": {"kind": "images", "path": str(folder / "digits.npz"), "size": 16},
        "split": {"forget": 0.01},
        "seeds": 12,
    }
    yield {
        "name": "cifar",
        "data": {"kind": "images", "path": str(cifar.resolve()), "limit": 5000, "size": 16},
        "model": {"kind": "cnn", "epochs": 6},
        "split": {"forget": 0.01, "test": 0.2},
        "seeds": 3,
    }


def show(record):
    values = defaultdict(list)
    for row in record.rows("metrics"):
        values[row["method"], row["metric"]].append(row["value"])
    for name in ("full", "gold", *SETTINGS):
        change = 100 * np.subtract(values[name, "accuracy_test"], values["full", "accuracy_test"])
        others = ("accuracy_test", "accuracy_forget", "shadow_detected", "redacted", "cost", "cost_of_attack")
        means = (f"{metric} {np.mean(values[name, metric]):.3f}" for metric in others if values[name, metric])
        print(f"{name:15} points {change.mean():+.1f} ({change.min():+.1f} to {change.max():+.1f})", *means, sep="  ")
    print(*record.cells[0].notes, sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar", type=Path)
    parser.add_argument("--home", type=Path)
    options = parser.parse_args()
    methods = [{"kind": "class_clown", "name": name, **settings} for name, settings in SETTINGS.items()]
    shared = {"methods": methods, "attacks": [{"kind": "shadow", "models": 1}], "device": "cpu"}
    with tempfile.TemporaryDirectory() as fresh:
        store = Home(options.home or Path(fresh) / "home").store
        for study in studies(options.cifar, Path(fresh)):
            print(f"\n{study['name']}")
            show(recorded(store, study | shared))


if __name__ == "__main__":
    main()
