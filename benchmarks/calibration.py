"""How often true retraining, run as a method, is called `leaks`, over independent small audits.

python benchmarks/calibration.py [--audits 100] [--home FOLDER]

Each audit has its own Gaussians, people, split, design and models.
"""

import argparse
import tempfile

import unlearnlab

STUDY = {
    "name": "calibration",
    "data": {"kind": "synthetic", "kl": 20.8, "rows_per_identity": 20},
    "split": {"forget_temperature": 0.01},
    "model": {"hidden": [32, 32], "epochs": 20, "lr": 0.01},
    "methods": ["retrain"],
    "attacks": ["lira", "rmia"],
    "audit": {"models": 16},
}
QUERIES = (
    "select method, verdict, count(*) as audits from verdicts where study = 'calibration' group by all order by all",
    "select method, attack, level, round(avg(value), 3) as mean_auc, avg((low <= 0.5 and 0.5 <= high)::int) as covering"
    " from audits where study = 'calibration' and metric = 'auc' and method != 'full' group by all order by all",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=int, default=100)
    parser.add_argument("--home")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as fresh:
        home = options.home or fresh
        unlearnlab.run(STUDY | {"sweep": {"seeds": [[seed] for seed in range(options.audits)]}}, home=home)
        for sql in QUERIES:
            print(*unlearnlab.query(sql, home=home).to_pylist(), sep="\n")


if __name__ == "__main__":
    main()
