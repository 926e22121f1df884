"""How often the verdict errs, over independent audits with all the attacks.

python benchmarks/calibration.py errors [--audits 400]    # false alarms and false all-clears, on small models
python benchmarks/calibration.py demo [--audits 20]       # what true retraining gets on the demo

Each audit has its own Gaussians, people, split, design and models.
"""

import argparse
import collections
import json
import multiprocessing
import statistics
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from direct import compute_all
from scipy import stats
from sklearn.datasets import load_digits

from unlearnlab.methods.retrain import Retrain
from unlearnlab.store.home import Home
from unlearnlab.study import document
from unlearnlab.study.planner import make_plan
from unlearnlab.study.results import record_of

# So little training that Full is detected in about half of the audits. It was chosen on seeds from 1000 up.
EPOCHS = 1
SMALL = {
    "name": "calibration",
    "data": {"kind": "synthetic", "kl": 20.8, "rows_per_identity": 10},
    "split": {"forget_temperature": 0.01},
    "model": {"hidden": [32, 32], "epochs": EPOCHS, "lr": 0.007},
    "methods": ["retrain", {"kind": "retrain", "name": "again", "epochs": EPOCHS}],
    "audit": {"models": 16},
}
STUDIES = {"errors": (SMALL, {}), "demo": ("demo", {"methods": ["retrain"]})}


class Again(Retrain):
    """Trains again on retain and forget, from other seeds. It leaks just as much as Full does."""

    def unlearn(self, ensemble, request):
        super().unlearn(ensemble, replace(request, retain=request.retain + request.forget))


def audit(study, overrides, seed):
    """Each method's row of `verdicts`."""
    plan = make_plan(*document.read(study, overrides | {"attacks": [], "seeds": [seed]}))
    for job in plan.jobs.values():
        if job.step == "unlearn" and job.method.settings.label == "again":
            vars(job.method)["settings"] = Again(**dict(job.method.settings))
    with tempfile.TemporaryDirectory() as home:
        store = Home(Path(home)).store
        compute_all(store, plan)
        return {row["method"]: row for row in record_of(store, plan, ()).rows("verdicts")}


def audits_of(study, overrides, seeds, workers):
    if workers == 1:
        return [audit(study, overrides, seed) for seed in seeds]
    with multiprocessing.get_context("spawn").Pool(workers) as pool:
        return pool.map(partial(audit, study, overrides), seeds, chunksize=1)


def rate(count, total):
    low, high = stats.binomtest(count, total).proportion_ci()
    return f"{count} of {total}, {count / total:.1%} [{low:.1%}, {high:.1%}]"


def digits_in(folder):
    """The path of scikit-learn's digits, written into `folder` as a table with the label `digit`."""
    digits = load_digits()
    table = pa.table({f"pixel{place}": values for place, values in enumerate(digits.data.T)} | {"digit": digits.target})
    pq.write_table(table, path := Path(folder) / "digits.parquet")
    return path


def print_errors(audits):
    count = len(audits)
    for method in audits[0]:
        rows = [each[method] for each in audits]
        print(f"{method}: the median of `remaining` is {statistics.median(row['remaining'] for row in rows):.2f}")
        verdicts = collections.Counter(row["verdict"] for row in rows)
        for verdict in ("leaks", "inconclusive", "no_leak_found"):
            print(f"  {verdict}: {rate(verdicts[verdict], count)}")
    if "again" in audits[0]:
        missed = sum(each["full"]["verdict"] == "leaks" != each["again"]["verdict"] for each in audits)
        print(f"Without the bound, `again` would get no_leak_found in {rate(missed, count)}")
        covered = sum(each["again"]["remaining"] >= 1 for each in audits)
        print(f"Its bound holds its true share, 1, in {rate(covered, count)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--audits", type=int)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--set", type=json.loads, default={}, help="dotted keys and their values, as JSON")
    options = parser.parse_args()
    study, overrides = STUDIES[options.study]
    count = options.audits or {"errors": 400, "demo": 20}[options.study]
    seeds = range(options.first_seed, options.first_seed + count)
    print_errors(audits_of(study, overrides | options.set, seeds, options.workers))


if __name__ == "__main__":
    main()
