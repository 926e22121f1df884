"""Fit a twin to real tables and draw from it, in CPU seconds on one core: python benchmarks/twin_fit.py DATA_FOLDER

DATA_FOLDER holds the files that examples/vowel.yaml and examples/diabetes.yaml name.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import unlearnlab
from unlearnlab.study import document

EXAMPLES = Path(__file__).parents[1] / "examples"


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    print("| Table | Rows | Latent columns | Read and fit | Draw as many | Median KL | Bayes accuracy |")
    print("| --- " * 7 + "|")
    for name in ("vowel", "diabetes"):
        data = document.read(EXAMPLES / f"{name}.yaml")[0]["data"]
        twin, fitting = timed(unlearnlab.fit_twin, **data | {"kind": "twin", "path": folder / data["path"]})
        rows, drawing = timed(twin.draw)
        summary = twin.summary()
        kl = np.median(summary.kl[~np.eye(len(summary.kl), dtype=bool)])
        print(
            f"| {name} | {len(rows):,} | {len(summary.latents)} | {fitting:.0f} s | {drawing:.1f} s | {kl:.2g} | "
            f"{summary.bayes_accuracy:.2f} |"
        )


if __name__ == "__main__":
    main()
