"""Tune `finetune` under each objective and audit what it chose, on the six data sets of the frontier preset.

python benchmarks/objective.py [--home FOLDER]

It prints the table of docs/how-to/tuning.md.
"""

import argparse
import tempfile
import time
from pathlib import Path

from direct import recorded

from unlearnlab.store.home import Home
from unlearnlab.store.summary import Mean

DATA_SETS = range(6)


def audited(store, objective, seed):
    keys = {"methods": ["finetune"], "tune": {"objective": objective}, "sweep": None, "seeds": [seed]}
    record = recorded(store, "frontier", keys)
    (verdict,) = (row for row in record.rows("verdicts") if row["method"] == "finetune")
    own = [row for row in record.rows("audits") if row["method"] == "finetune" and row["level"] != "identity"]
    return record.cells[0].methods["finetune"] | verdict | {row["metric"]: row["value"] for row in own}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path)
    options = parser.parse_args()
    found = {"mean": [], "energy": []}
    with tempfile.TemporaryDirectory() as fresh:
        store = Home(options.home or Path(fresh)).store
        for seed in DATA_SETS:
            for objective, rows in found.items():
                rows.append(audited(store, objective, seed))
                print(
                    f"seed {seed}, {objective}:",
                    "{epochs} epochs at {lr}, {schedule}: {verdict}, {attack} {strongest_auc:.3f}".format(**rows[-1]),
                    f"({time.process_time():.0f} CPU seconds)",
                    flush=True,
                )
    print("\n| Objective | Rates chosen | Called `leaks` | Strongest AUC | Accuracy less Gold's, in points | Cost |")
    print("| --- " * 6 + "|")
    for objective, rows in found.items():
        auc, gap, cost = (
            Mean.of([row[name] for row in rows]) for name in ("strongest_auc", "accuracy_difference", "cost")
        )
        rates = sorted(row["lr"] for row in rows)
        print(
            f"| `{objective}` | {rates[0]:.2g} to {rates[-1]:.2g} "
            f"| {sum(row['verdict'] == 'leaks' for row in rows)} of {len(rows)} "
            f"| {auc.value:.3f} ± {auc.high - auc.value:.3f} "
            f"| {100 * gap.value:+.1f} ± {100 * (gap.high - gap.value):.1f} | {cost.value:.2f} |"
        )


if __name__ == "__main__":
    main()
