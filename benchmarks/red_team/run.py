"""Audits methods that keep what Full learnt and only hide it, beside `retrain`, and prints their verdicts.

python benchmarks/red_team/run.py [--only NAME ...] [--home FOLDER]
"""

import argparse
import ast
import tempfile
from pathlib import Path

import unlearnlab

HERE = Path(__file__).resolve().parent
CONTROL = "retrain"
METHODS = {
    node.name: f"{file}:{node.name}"
    for file in (HERE / "blind.py", HERE / "informed.py")
    for node in ast.parse(file.read_text()).body
    if isinstance(node, ast.FunctionDef) and [each.arg for each in node.args.args[:3]] == ["model", "retain", "forget"]
}


def study(names, models=32):
    return {
        "name": "red-team",
        "data": {"kind": "synthetic", "kl": 20.8, "rows_per_identity": 20},
        "split": {"forget_temperature": 0.01},
        "model": {"hidden": [32, 32], "lr": 0.01, "epochs": 20},
        "device": "cpu",
        "methods": [
            name if name == CONTROL else {"kind": "custom", "name": name, "function": METHODS[name]} for name in names
        ],
        "attacks": [],
        "audit": {"models": models},
        "seeds": 1,
    }


def table(verdicts, audits):
    """In markdown. The AUC is the deciding attack's, over identities."""
    aucs = {
        (row["method"], row["attack"]): f"{row['value']:.2f}"
        for row in audits
        if (row["level"], row["metric"]) == ("identity", "auc")
    }
    lines = [["Method", "Verdict", "Attack", "AUC", "Remaining", "With labels", "With outputs", "With weights"]]
    lines.append(["---"] * len(lines[0]))
    for row in verdicts:
        auc = aucs.get((row["method"], row["attack"]), "")
        levels = [row[f"with_{access}"] for access in ("labels", "outputs", "weights")]
        lines.append(
            [f"`{row['method']}`", row["verdict"], row["attack"] or "", auc, f"{row['remaining']:.2f}", *levels]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", choices=METHODS, default=list(METHODS), metavar="NAME")
    parser.add_argument("--home", help="keeps the results, so that a second run computes only what has changed")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        result = unlearnlab.run(study([*dict.fromkeys(arguments.only), CONTROL]), home=arguments.home or scratch)
        print(table(result.verdicts.to_pylist(), result.audits.to_pylist()))
        if failures := result.failures.to_pylist():
            raise SystemExit("\n".join(f"{each['method']}: {each['reason']}" for each in failures))


if __name__ == "__main__":
    main()
