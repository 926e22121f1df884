"""Measure the generator on one core, in CPU seconds: python benchmarks/generator.py [--rows N] [--seeds N]"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pyarrow import parquet
from released import COMMIT, released
from scipy.stats import multivariate_normal

from unlearnlab.synthesis import Truth
from unlearnlab.synthesis.export import write
from unlearnlab.synthesis.fit import fit
from unlearnlab.synthesis.sample import population
from unlearnlab.synthesis.settings import SyntheticData

# Three million rows, once in each process: a repeat would measure how much memory the allocator happened to keep.
SAMPLING = """
import hashlib, time
from unlearnlab.synthesis.fit import fit
from unlearnlab.synthesis.sample import population, sample
from unlearnlab.synthesis.settings import SyntheticData

spec = SyntheticData.model_validate({"identities": [{"temperature": 1, "count": 15_000}]})
truth = fit(spec, 0)
population(spec, truth, 1, 0)  # pyarrow imports pandas when it first makes an array
start = time.process_time()
table = sample(spec, truth, 0)
seconds = time.process_time() - start
print(len(table) / seconds, hashlib.sha256(b"".join(each.to_numpy().tobytes() for each in table.columns)).hexdigest())
"""


def make_spec(**keys: object) -> SyntheticData:
    return SyntheticData.model_validate(keys)


def kl_error(truth: Truth, target: float) -> float:
    """The worst pair's relative miss, by the textbook formula and not by the fit's own code."""
    misses = []
    for p, q in np.argwhere(~np.eye(len(truth.means), dtype=bool)):
        ratio = np.linalg.solve(truth.covariances[q], truth.covariances[p])
        gap = truth.means[p] - truth.means[q]
        distance = gap @ np.linalg.solve(truth.covariances[q], gap)
        kl = (np.trace(ratio) + distance - len(gap) - np.linalg.slogdet(ratio).logabsdet) / 2
        misses.append(abs(kl / target - 1))
    return float(max(misses))


def export_memory(rows: int) -> None:
    spec = make_spec(identities=[{"temperature": 1, "count": max(rows // 200, 1)}])
    truth = fit(spec, 0)
    with TemporaryDirectory() as folder:
        path = Path(folder, "data.parquet")
        start = time.process_time()
        write(spec, truth, 0, path)
        seconds = time.process_time() - start
        written = parquet.read_metadata(path).num_rows
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    print(f"{written:,} rows to Parquet: {seconds:.1f} s, peak memory {peak:.0f} MB")


def sampled(variables: dict[str, str]) -> tuple[float, str]:
    """Rows a second, and a digest of the rows, from a new process with these variables."""
    command = [sys.executable, "-P", "-c", SAMPLING]
    rate, digest = subprocess.check_output(command, env=os.environ | variables, text=True).split()
    return float(rate), digest


def sampling_speed() -> None:
    with released() as variables:
        rounds = [(sampled({}), sampled(variables)) for _ in range(5)]
    ratios = sorted(now / then for (now, _), (then, _) in rounds)
    rate = statistics.median(now for (now, _), _ in rounds)
    same = len({digest for both in rounds for _, digest in both}) == 1
    print(
        f"sampling 6 attributes: {rate / 1e6:.1f} million rows a second, "
        f"{statistics.median(ratios):.1f}× commit {COMMIT} ({ratios[0]:.1f} to {ratios[-1]:.1f}), "
        f"with {'the same' if same else 'OTHER'} rows"
    )


def fit_speed(classes: int, size: int) -> None:
    spec = make_spec(classes=classes, kl=20.8, attributes=[{"count": size}])
    seconds = []
    errors = []
    for seed in range(3):
        start = time.process_time()
        truth = fit(spec, seed)
        seconds.append(time.process_time() - start)
        errors.append(kl_error(truth, 20.8))
    print(f"fit {classes} × {size}, worst of 3 seeds: {max(seconds):.3f} s, KL error {max(errors):.1e}")


def difficulty(kl: float, covariance: str, seeds: int) -> None:
    """The Bayes accuracy, and what the same rule scores on rows of the default identities."""
    spec = make_spec(kl=kl, covariance=covariance)
    stated = []
    scored = []
    for seed in range(seeds):
        truth = fit(spec, seed)
        table = population(spec, truth, 20_000, seed)
        x = np.column_stack([table[name] for name in truth.columns])
        densities = [law.logpdf(x) for law in map(multivariate_normal, truth.means, truth.covariances)]
        stated.append(truth.bayes_accuracy)
        scored.append(np.mean(np.argmax(densities, axis=0) == table["label"].to_numpy()))
    print(
        f"KL {kl:g}, {covariance}, {seeds} seeds: Bayes accuracy {np.mean(stated):.3f} "
        f"({min(stated):.3f} to {max(stated):.3f}); that rule on identities {np.mean(scored):.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000_000, help="rows to write, at about 40 bytes each")
    parser.add_argument("--seeds", type=int, default=24, help="fits per line of difficulty")
    arguments = parser.parse_args()
    export_memory(arguments.rows)  # first, since the peak is the whole process's
    sampling_speed()
    for classes, size in ((3, 6), (10, 50), (20, 100)):
        fit_speed(classes, size)
    for kl, covariance in ((1, "free"), (10, "free"), (10, "shared"), (20.8, "free"), (100, "free")):
        difficulty(kl, covariance, arguments.seeds)


if __name__ == "__main__":
    main()
