"""Choose each method's setting by the average gap, as papers do, and then audit it, on the vowel data.

python benchmarks/customary.py PATH/TO/vowel.csv [--home FOLDER]

It prints the table of docs/how-to/metrics.md.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
from direct import recorded

from unlearnlab.store.home import Home
from unlearnlab.store.summary import over_seeds

STUDY = Path(__file__).parents[1] / "examples" / "vowel.yaml"
CHOOSING_SEEDS = list(range(100, 106))  # the table is of seeds 0 to 11
GRIDS = {
    "finetune": {"lr": [0.01, 0.02, 0.04], "epochs": [10, 30], "schedule": ["linear"]},
    "neggrad_plus": {"lr": [0.001, 0.003], "beta": [0.9, 0.95, 0.99], "epochs": [20]},
    "random_labels": {"lr": [0.001, 0.003], "epochs": [10, 20, 40]},
    "salun": {"lr": [0.001, 0.003], "epochs": [10, 20, 40]},
}
SHOWN = ("ua", "ra", "ta", "mia_efficacy", "average_gap")


def chosen(store, data):
    tried = [
        {"kind": kind, "name": f"{kind} {place}", **dict(zip(grid, values, strict=True))}
        for kind, grid in GRIDS.items()
        for place, values in enumerate(itertools.product(*grid.values()))
    ]
    keys = {"methods": tried, "metrics": ["average_gap"], "attacks": [], "audit": None, "seeds": CHOOSING_SEEDS}
    gaps = {
        name: each["average_gap"].value for (_, name), each in over_seeds(recorded(store, STUDY, data | keys)).items()
    }
    return [
        min((each for each in tried if each["kind"] == kind), key=lambda each: gaps.get(each["name"], np.inf))
        | {"name": kind}
        for kind in GRIDS
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vowel", type=Path)
    parser.add_argument("--home", type=Path)
    options = parser.parse_args()
    data = {"data.path": options.vowel.resolve()}
    with tempfile.TemporaryDirectory() as fresh:
        store = Home(options.home or Path(fresh)).store
        methods = chosen(store, data)
        print(*methods, sep="\n")
        record = recorded(
            store, STUDY, data | {"methods": ["retrain", *methods], "metrics": ["customary"], "attacks": []}
        )
    verdicts = {row["method"]: row for row in record.rows("verdicts")}
    aucs = {row["method"]: row for row in record.rows("audits") if row["metric"] == "strongest_auc"}
    print("\n| Method | UA | RA | TA | MIA efficacy | Average gap | AUS | AIN | Verdict | Strongest attack |")
    print("| --- " * 10 + "|")
    for (_, method), means in over_seeds(record).items():
        shares = " | ".join(f"{100 * means[name].value:.1f}" for name in SHOWN[:-1])
        gap = means["average_gap"]
        print(
            f"| `{method}` | {shares} | {100 * gap.value:.1f} ± {100 * (gap.high - gap.value):.1f} "
            f"| {means['aus'].value:.2f} | {means['ain'].value:.2f} | {verdicts[method]['verdict']} "
            "| {value:.2f} [{low:.2f}, {high:.2f}]".format(**aucs[method]),
            f"`{verdicts[method]['attack']}` |",
        )
    print("\nCensored:", sum(row["value"] for row in record.rows("metrics") if row["metric"] == "relearning_censored"))


if __name__ == "__main__":
    main()
