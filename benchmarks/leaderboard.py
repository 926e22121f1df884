"""The leaderboard preset's methods on three synthetic levels and five real tables.

python benchmarks/leaderboard.py DATA_FOLDER [--home FOLDER] [--columns easy vowel ...] [--as-preset]

It prints the tables of docs/explanation/leaderboard.md. `real_tables.py` says what DATA_FOLDER holds. The search is
smaller than the preset's, unless `--as-preset` is given. With `--home`, a second run computes nothing.
"""

import argparse
import tempfile
import time
from pathlib import Path

import real_tables
from direct import recorded

from unlearnlab.store.home import Home

LEVELS = {"easy": 0.95, "medium": 0.8, "hard": 0.6}  # Bayes accuracy
SMALLER = {"tune.trials": 12, "tune.seeds": 1}
MANY_CANDIDATES = ("diabetes", "psid", "cracker", "egsingle")  # so half the models are enough
MARKS = {"leaks": "", "inconclusive": " ?", "no_leak_found": " ✓", "kept": "", "unclear": " ?", "damaged": " ✗"}


def overrides_of(column, folder, home):
    one_audit = {"sweep": None, "seeds": [0], "attacks": []}
    if column in LEVELS:
        return one_audit | {"data.bayes_accuracy": LEVELS[column]}
    fewer = {"audit.models": 32} if column in MANY_CANDIDATES else {}
    return one_audit | real_tables.study_of(column, folder, home) | {"split": {}} | fewer


def measured(overrides, home):
    """Each method's verdict, with its numbers from `audits`."""
    record = recorded(Home(home).store, "leaderboard", overrides)
    methods = {row["method"]: row for row in record.rows("verdicts")}
    for row in record.rows("audits"):
        if row["metric"] in ("strongest_auc", "accuracy", "accuracy_difference", "cost"):
            methods[row["method"]][row["metric"]] = row["value"]
        if row["metric"] == "strongest_auc":
            methods[row["method"]] |= {"low": row["low"], "high": row["high"]}
    for row in record.rows("failures"):
        print(f"{row['method']} failed: {row['reason']}")
    return methods


def passes(row):
    return row["verdict"] == "no_leak_found"


def leakage(row):
    return "{strongest_auc:.2f} [{low:.2f}, {high:.2f}]".format(**row) + MARKS[row["verdict"]]


def accuracy(row):
    return f"{100 * row['accuracy_difference']:+.1f}{MARKS[row['utility']]}".replace("-", "−")


def print_table(title, columns, methods, entry):
    print(f"\n{title}\n\n| Method | {' | '.join(columns)} |\n{'| --- ' * (len(columns) + 1)}|")
    for method in methods:
        entries = [entry(rows[method]) if method in rows else "failed" for rows in columns.values()]
        print(f"| `{method}` | {' | '.join(entries)} |")


def main():
    names = [*LEVELS, *real_tables.NAMES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--home", type=Path)
    parser.add_argument("--columns", nargs="+", choices=names, default=names)
    parser.add_argument("--as-preset", action="store_true")
    options = parser.parse_args()
    columns = {}
    with tempfile.TemporaryDirectory() as fresh:
        home = options.home or Path(fresh)
        for column in options.columns:
            start = time.process_time()
            overrides = overrides_of(column, options.folder, home) | ({} if options.as_preset else SMALLER)
            columns[column] = measured(overrides, home)
            print(f"{column} took {time.process_time() - start:.0f} CPU seconds", flush=True)
    by_method = {}
    for rows in columns.values():
        for method, row in rows.items():
            by_method.setdefault(method, []).append(row)
    methods = sorted(by_method, key=lambda method: sum(row["strongest_auc"] for row in by_method[method]))
    for title, group in {"Synthetic leakage": LEVELS, "Real leakage": real_tables.NAMES}.items():
        print_table(title, {name: rows for name, rows in columns.items() if name in group}, methods, leakage)
    print_table("Accuracy", columns, methods, accuracy)
    print_table("Gold's accuracy", columns, ["gold"], lambda row: f"{100 * row['accuracy']:.1f}")
    print("\n| Method | Passes | And keeps its accuracy | Leaks | Cost |\n" + "| --- " * 5 + "|")
    for method in methods:
        rows = by_method[method]
        useful = sum(passes(row) and row["utility"] == "kept" for row in rows)
        leaks = sum(row["verdict"] == "leaks" for row in rows)
        costs = [row["cost"] for row in rows]
        print(f"| `{method}` | {sum(map(passes, rows))} | {useful} | {leaks} | {min(costs):.2f} to {max(costs):.2f} |")


if __name__ == "__main__":
    main()
