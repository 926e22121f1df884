"""SISA with thousands of people: its accuracy against Gold's, and its cost by shards and by the size of a request.

python benchmarks/sisa.py [PATH/TO/dataset_diabetes.zip] [--home FOLDER]

It prints the table on SISA in docs/explanation/leaderboard.md.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from direct import recorded

from unlearnlab.store.home import Home
from unlearnlab.store.summary import Mean

SHARDS = (2, 5, 20)
REQUESTS = (1, 5, 25)  # people
LEVELS = [{"temperature": each, "count": count} for each, count in ((0.01, 1000), (1, 2000), (5, 1000))]
SYNTHETIC = {"name": "sisa", "data": {"bayes_accuracy": 0.8, "identities": LEVELS, "rows_per_identity": 5}, "seeds": 4}
DIABETES = Path(__file__).parents[1] / "examples" / "diabetes.yaml"
CODES = ["diag_1", "diag_2", "diag_3"]  # left out for speed, since they make nine in ten of the inputs


def measured(store, study, keys, people, sizes):
    """Each seed's values, by the request's size, the method and the metric. A fifth of the `people` is held out."""
    methods = [{"kind": "sisa", "name": f"sisa {shards}", "shards": shards} for shards in SHARDS]
    methods += [{"kind": "retrain", "name": f"retrain {shards}", "budget": 1 / shards} for shards in SHARDS]
    found = defaultdict(list)
    for size in sizes:
        own = {"methods": methods, "attacks": [], "audit": None, "split": {"forget": size / (0.8 * people)}}
        for row in recorded(store, study, keys | own).rows("metrics"):
            found[size, row["method"], row["metric"]].append(row["value"])
    return found


def show(title, found, accuracy):
    def by_seed(method):
        return 100 * np.mean([each for key, each in found.items() if key[1:] == (method, accuracy)], axis=0)

    def less_golds(method):
        gap = Mean.of((by_seed(method) - by_seed("gold")).tolist())
        return f"{gap.value:+.1f} ± {gap.high - gap.value:.1f}"

    for shards in SHARDS:
        by_size = (found.get((size, f"sisa {shards}", "cost")) for size in REQUESTS)
        costs = " | ".join(f"{np.mean(each):.2f}" if each else "" for each in by_size)
        print(f"| {title} | {shards} | {less_golds(f'sisa {shards}')} | {costs} | {less_golds(f'retrain {shards}')} |")
    print(
        f"Gold's accuracy is {by_seed('gold').mean():.1f}%. {time.process_time():.0f} CPU seconds so far.", flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("diabetes", type=Path, nargs="?")
    parser.add_argument("--home", type=Path)
    options = parser.parse_args()
    costs = " | ".join(f"Cost of {size}" for size in REQUESTS)
    print(f"| Data | Shards | Accuracy less Gold's | {costs} | Retraining at 1 / shards, less Gold's |")
    with tempfile.TemporaryDirectory() as fresh:
        store = Home(options.home or Path(fresh)).store
        show("Synthetic", measured(store, SYNTHETIC, {}, 4_000, REQUESTS), "accuracy_population")
        if options.diabetes:
            keys = {"data.path": options.diabetes.resolve(), "data.drop": ["encounter_id", *CODES], "seeds": 3}
            # Which shards a request reaches does not depend on the data, so one size is enough here.
            show("Diabetes", measured(store, DIABETES, keys, 71_518, REQUESTS[:1]), "accuracy_test")


if __name__ == "__main__":
    main()
