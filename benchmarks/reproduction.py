"""Run every thesis preset, and put a figure and a 95% interval on each of the thesis's claims.

python benchmarks/reproduction.py [--home FOLDER]

Differences are paired by seed. A fresh home gives the time from cold.
"""

import argparse
import subprocess
import sys
import tempfile
import time

import numpy as np
from scipy import stats

import unlearnlab
from unlearnlab import presets

DELTA = "delta_forgetting_score"


def show(name, values):
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    print(f"{name:<72} {values.mean():7.3f} [{low:.3f}, {high:.3f}]")


def claims(home):
    def by_seed(study, cell, metric, method="full"):
        """Each seed's mean over the cells that match the pattern."""
        where = f"study = 'thesis-{study}' and cell like '{cell}' and metric = '{metric}' and method = '{method}'"
        found = unlearnlab.query(f"select avg(value) from metrics where {where} group by seed order by seed", home=home)
        return found[0].to_numpy()

    def accuracy(study, kl="%"):
        return by_seed(study, f"data.kl={kl}", "accuracy_test")

    for study in ("accuracy", "accuracy-classes", "accuracy-attributes"):
        show(f"{study}: KL 1", accuracy(study, 1))
        show(f"{study}: KL 150", accuracy(study, 150))
        show(f"{study}: KL 150 less KL 1", accuracy(study, 150) - accuracy(study, 1))
    show("5 classes less 3", accuracy("accuracy-classes") - accuracy("accuracy"))
    show("15 attributes less 5", accuracy("accuracy-attributes") - accuracy("accuracy-classes"))
    show("scatter: KL 50 less KL 3", accuracy("scatter-kl", 50) - accuracy("scatter-kl", 3))
    for temperature in (5, 0.01):
        shares = []
        for seed in range(24):
            overrides = {"data.identities.0.temperature": temperature}
            table, _ = unlearnlab.generate("thesis-scatter-temperature", seed=seed, overrides=overrides)
            labels = table.sort_by("identity")["label"].to_numpy().reshape(10, 100)
            shares.append(np.mean([np.bincount(own).max() / 100 for own in labels]))
        show(f"share of an identity's commonest label at temperature {temperature}", np.array(shares))

    for study, last in (("mia-low-kl", 10), ("mia-kl", 100)):
        first, final = (by_seed(study, f"data.kl={kl}", DELTA) for kl in (1, last))
        show(f"{study}: Δ at KL 1", first)
        show(f"{study}: Δ at KL {last}", final)
        show(f"{study}: change", final - first)
    show("mia-low-kl: accuracy, KL 9 less KL 1", accuracy("mia-low-kl", 9) - accuracy("mia-low-kl", 1))
    for method in ("full", "gold"):
        show(f"mia-low-kl: MIA accuracy on {method}", by_seed("mia-low-kl", "%", "mia_accuracy", method))

    sizes = ("small", "medium", "large")
    by_size = {size: by_seed("mia-size", f"model.size={size},%", DELTA) for size in sizes}
    for size, values in by_size.items():
        show(f"Δ, {size}", values)
        fall = [by_seed("mia-size", f"model.size={size}, data.kl={kl}", DELTA) for kl in (100, 1)]
        show(f"Δ, {size}: KL 100 less KL 1", fall[0] - fall[1])
    show("Δ, large less small", by_size["large"] - by_size["small"])

    def at(temperature, metric, method="full"):
        return by_seed("mia-temperature", f"split.forget_temperature={temperature},%", metric, method)

    for temperature in (0.01, 1, 5):
        show(f"Δ at temperature {temperature}", at(temperature, DELTA))
    show("Δ, temperature 1 less 0.01", at(1, DELTA) - at(0.01, DELTA))
    show("Δ, temperature 5 less 1", at(5, DELTA) - at(1, DELTA))
    show("accuracy at temperature 5, Full less Gold", at(5, "accuracy_test") - at(5, "accuracy_test", "gold"))

    for method in ("full", "finetune", "neggrad", "neggrad_plus"):
        ours = by_seed("methods", "%", DELTA, method)
        show(f"{method}: Δ", ours)
        if method != "full":
            for size in sizes:
                cell = f"model.size={size},%"
                gain = by_seed("methods", cell, DELTA, method) - by_seed("methods", cell, DELTA)
                show(f"{method}, {size}: Δ less Full's", gain)
        gap = by_seed("methods", "%", "accuracy_test", method) - by_seed("methods", "%", "accuracy_test", "gold")
        show(f"{method}: accuracy less Gold's", gap)
    small, large = (by_seed("methods", f"model.size={size},%", "accuracy_test") for size in ("small", "large"))
    show("Full's accuracy, large less small", large - small)

    sql = "select study, cell, max(kl_error) from datasets where study like 'thesis-stress%' or cell like '%=150'"
    for row in unlearnlab.query(f"{sql} group by all order by all", home=home).to_pylist():
        print("worst relative miss of KL in {} {}: {:.2g}".format(*row.values()))
    _, truth = unlearnlab.generate("thesis-accuracy")
    print("means of height and weight at KL 150:", truth.means[:, :2].T.round(2).tolist())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home")
    with tempfile.TemporaryDirectory() as fresh:
        home = parser.parse_args().home or fresh
        start = time.perf_counter()
        for name in presets.names():
            if name.startswith("thesis-"):
                command = [sys.executable, "-m", "unlearnlab", "run", name, "--home", home]
                subprocess.run(command, check=True, capture_output=True)
                print(f"{name:<30} finished at {time.perf_counter() - start:4.0f} s", flush=True)
        claims(home)


if __name__ == "__main__":
    main()
