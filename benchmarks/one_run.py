"""How often a one-run audit errs, how many candidates it needs, and whether its bound on ε holds.

python benchmarks/one_run.py errors [--audits 400]    # false alarms and false all-clears, with one small model
python benchmarks/one_run.py power [--audits 20]      # on scikit-learn's digits, by candidates, canaries and models
python benchmarks/one_run.py epsilon [--audits 400]   # against randomised response, whose ε is known

`errors` and `power` train their models through the pipeline, and run every attack.
"""

import argparse
import collections
import itertools
import statistics
import tempfile

import numpy as np
from calibration import audits_of, digits_in, print_errors, rate
from scipy import special

from unlearnlab.audit.assignment import assignment
from unlearnlab.audit.one_run import EPSILON, OneRun, examine_one_run
from unlearnlab.audit.questions import Answers
from unlearnlab.audit.settings import ONE_RUN_MODELS, Audit

# So little training that Full is detected in about half of the audits. It was chosen on seeds from 1000 up.
EPOCHS = 10
SMALL = {
    "name": "one-run-errors",
    "data": {
        "kind": "synthetic",
        "kl": 20.8,
        "rows_per_identity": 5,
        "identities": [{"temperature": 0.01, "count": 200}],
    },
    "split": {"forget": 0.6},
    "model": {"hidden": [32, 32], "epochs": EPOCHS, "lr": 0.007},
    "methods": ["retrain", {"kind": "retrain", "name": "again", "epochs": EPOCHS}],
    "audit": {"models": 1},
}
DIGITS_IN_TRAINING = 1437
CANDIDATES = (50, 200, 800)
CANARIES = (0, 200)


def run(study, options):
    """For each audit, each method's row of `verdicts`."""
    return audits_of(study, {}, range(options.first_seed, options.first_seed + options.audits), options.workers)


def errors(options):
    print_errors(run(SMALL, options))


def power(options):
    print(f"Of {options.audits} audits: real candidates, canaries, models | Full detected | retrain cleared, accused")
    with tempfile.TemporaryDirectory() as folder:
        path = digits_in(folder)
        for canaries, candidates, models in itertools.product(CANARIES, CANDIDATES, ONE_RUN_MODELS):
            study = {
                "name": "one-run-power",
                "data": {"kind": "table", "path": str(path), "label": "digit"},
                "split": {"forget": candidates / 2 / DIGITS_IN_TRAINING},
                "model": {"hidden": [64], "epochs": 30, "lr": 0.007},
                "methods": ["retrain"],
                "audit": {"models": models, "canaries": canaries},
            }
            audits = run(study, options)
            detected = sum(each["full"]["verdict"] == "leaks" for each in audits)
            verdicts = collections.Counter(each["retrain"]["verdict"] for each in audits)
            print(
                f"{candidates}, {canaries}, {models} | {detected} | {verdicts['no_leak_found']}, {verdicts['leaks']}",
                flush=True,
            )


def bound_on_randomised_response(epsilon, candidates, seed):
    """Each score is the coin with the chance sigmoid(ε), and otherwise its opposite. A little noise breaks the ties."""
    rng = np.random.default_rng(seed)
    member = assignment(candidates, 1, seed)
    told = member ^ (rng.random(member.shape) > special.expit(epsilon))
    answers = Answers.of_scores(told + rng.uniform(0, 0.5, member.shape), np.arange(candidates))
    findings = examine_one_run(member, answers, None, [OneRun()], Audit(models=1, permutations=39), seed)
    return next(each.value for each in findings.rates if each.metric == EPSILON)


def epsilon(options):
    seeds = range(options.first_seed, options.first_seed + options.audits)
    for true, candidates in itertools.product((0, 1, 2, 4), (100, 1000, 10_000)):
        bounds = [bound_on_randomised_response(true, candidates, seed) for seed in seeds]
        held = rate(sum(bound <= true for bound in bounds), len(bounds))
        print(f"ε {true}, {candidates} candidates: median bound {statistics.median(bounds):.2f}; it holds in {held}")


def main():
    measures = {"errors": errors, "power": power, "epsilon": epsilon}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--audits", type=int)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    options.audits = options.audits or (20 if options.measure == "power" else 400)
    measures[options.measure](options)


if __name__ == "__main__":
    main()
