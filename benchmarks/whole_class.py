"""How often the audit of a forgotten class errs, and what it says of the methods, on scikit-learn's digits.

python benchmarks/whole_class.py errors [--audits 400]    # each audit forgets the next digit, with other seeds
python benchmarks/whole_class.py methods [--audits 10]
"""

import argparse
import collections
import tempfile

from calibration import audit, digits_in, rate

EPOCHS = 10
METHODS = {
    "errors": ["retrain", {"kind": "retrain", "name": "again", "epochs": EPOCHS}],  # `again` forgets nothing
    "methods": ["finetune", "neggrad", "scrub", "ssd", "boundary", "unsir"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=METHODS)
    parser.add_argument("--audits", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = digits_in(folder)
        study = {
            "name": "whole-class",
            "data": {"path": str(path), "label": "digit"},
            "model": {"hidden": [32, 16], "epochs": EPOCHS, "lr": 0.01},
            "methods": METHODS[options.measure],
            "audit": {"models": 8},
        }
        count = options.audits or {"errors": 400, "methods": 10}[options.measure]
        audits = [audit(study, {"split.forget_classes": [seed % 10]}, seed) for seed in range(count)]
    for method in audits[0]:
        print(method)
        for column in ("verdict", "with_labels", "with_outputs", "utility"):
            found = collections.Counter(each[method][column] for each in audits)
            print(f"  {column}: " + "; ".join(f"{name} {rate(times, count)}" for name, times in found.most_common()))


if __name__ == "__main__":
    main()
