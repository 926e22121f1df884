"""The presets of Felps et al. (2020) on CIFAR-10, at a scale that two cores finish in about an hour.

python benchmarks/class_clown.py FOLDER [--full] [--home FOLDER]

FOLDER holds cifar10-train.parquet and cifar10-test.parquet. --full leaves the presets at the paper's scale.
"""

import argparse
import tempfile
import time
from pathlib import Path

import unlearnlab

FEWER = {"redaction.points": 100, "redaction.test_rows": 1000}
SMALLER = {
    "clown-efficacy": {"redaction.points": 200, "redaction.attacks": 4},  # still the top 4% of the training points
    "clown-time": FEWER,
    "clown-batch": FEWER | {"redaction.points": 50},
    "clown-wrong-class": FEWER,
    "clown-sequence": {"redaction.test_rows": 4000},
    "clown-queue": {"redaction.points": 50},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--home")
    options = parser.parse_args()
    paths = {"data.path": "cifar10-train.parquet", "data.test_path": "cifar10-test.parquet"}
    data = {key: options.folder.resolve() / name for key, name in paths.items()}
    with tempfile.TemporaryDirectory() as fresh:
        for name, smaller in SMALLER.items():
            overrides = data if options.full else data | smaller | {"data.limit": 10_000}
            start = time.perf_counter()
            print(unlearnlab.run(name, overrides=overrides, home=options.home or fresh))
            print(f"{name} took {time.perf_counter() - start:.0f} s\n", flush=True)


if __name__ == "__main__":
    main()
