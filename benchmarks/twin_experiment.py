"""Whether audits of a table's twins rank the approximate methods as audits of the table do.

python benchmarks/twin_experiment.py DATA_FOLDER [--home FOLDER] [--tables vowel ...] [--generators people ...]

It prints the tables of docs/explanation/twin-experiment.md. `real_tables.py` says what DATA_FOLDER holds. With
`--home`, a second run trains nothing.
"""

import argparse
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import real_tables
from direct import compute_all, recorded
from scipy import stats

from unlearnlab.audit.evidence import Evidence
from unlearnlab.audit.questions import PROBE_ROWS
from unlearnlab.stages.attack import ExamineMembership
from unlearnlab.store.home import Home
from unlearnlab.study import document
from unlearnlab.study.planner import make_plan

GENERATORS = ("people", "copula", "cart", "smote")
METHODS = [
    *("finetune", "neggrad", "neggrad_plus", "random_labels", "scrub", "salun", "ssd", "bad_teacher", "cf_k", "eu_k"),
    *("l1_sparse", "fisher", "influence", "boundary", "unsir", "noisy_finetune", "class_clown"),
]
MODELS = 16
AUDITS = {"vowel": 3}  # averaged on each side, since one audit of it has only four candidates
SPLITS = 16  # behind Gold's accuracy on each side
DRAWS = 4  # of a twin's people, among which those splits are shared


def separation(scores):
    """d′: how far membership moves a person's score, in standard deviations of that score from model to model.

    `scores` are [2, pairs, people], the members' first. Unlike an AUC, it still grows once the two sides are apart.
    """
    scores = scores.astype(np.float64)
    spread = np.sqrt(scores.var(axis=1, ddof=1).mean())
    return float((scores[0] - scores[1]).mean() / spread) if spread else 0.0


def strongest(store, job):
    """The largest separation and identity AUC over the audit's attacks. With no verdict, no design is redrawn."""
    answers = job.answers(store, job.models)
    member = job.member(store)
    population = answers.margins(answers.unseen, PROBE_ROWS)
    evidence = Evidence(
        member, answers.parts["candidates"].identity, answers.margins("candidates"), population, answers
    )
    found = []
    for attack in job._answered(store)[0]:
        (levels,) = attack.fitted(evidence, member[None, ::2]).scores
        (scores,) = (each for each in levels if each.level == "identity")
        apart = separation(scores.values)
        auc = scores.auc().value
        found.append((abs(apart), max(auc, 1 - auc)) if attack.two_sided else (apart, auc))
    return np.max(found, axis=0)


def drawn(study, seed):
    """A twin draws other people for each seed. A real table has only the one set."""
    return study | {"data": study["data"] | {"seed": seed}} if study["data"]["kind"] == "twin" else study


def audited(study, seed, store):
    """Each method's separation and AUC, and Full's. A method that diverged has NaN."""
    keys = {"methods": METHODS, "attacks": [], "audit": {"models": MODELS}, "seeds": [seed]}
    plan = make_plan(*document.read(drawn(study, seed) | keys, {}))
    (cell,) = plan.cells
    tests = {name: plan.jobs[each.membership] for name, each in cell.audit.results.items()}
    for key, job in list(plan.jobs.items()):
        if isinstance(job, ExamineMembership):
            del plan.jobs[key]
    compute_all(store, plan)
    failed = {name for name, job in tests.items() if any(store.manifest(key).failure for key in job.needs)}
    return {name: np.full(2, np.nan) if name in failed else strongest(store, job) for name, job in tests.items()}


def gold_accuracy(study, seeds, store):
    rows = recorded(store, drawn(study, seeds[0]) | {"methods": [], "attacks": [], "seeds": seeds}).rows("metrics")
    return np.mean([row["value"] for row in rows if (row["method"], row["metric"]) == ("gold", "accuracy_test")])


@dataclass(frozen=True)
class Side:
    """What one side of a comparison finds. Sides with different numbers share no seed."""

    leakage: np.ndarray  # of each of METHODS
    full_auc: float
    gold_accuracy: float

    @classmethod
    def measured(cls, table, study, number, store):
        count = AUDITS.get(table, 1)
        audits = [audited(study, seed, store) for seed in range(number * count, (number + 1) * count)]
        means = {name: np.mean([each[name] for each in audits], axis=0) for name in audits[0]}
        splits = np.arange(number * SPLITS, (number + 1) * SPLITS).reshape(DRAWS, -1).tolist()
        accuracy = np.mean([gold_accuracy(study, seeds, store) for seeds in splits])
        return cls(np.array([means[name][0] for name in METHODS]), means["full"][1], accuracy)


def spearman(side, others):
    return np.mean([stats.spearmanr(side.leakage, each.leakage, nan_policy="omit").statistic for each in others])


def print_table(title, rows, form, absolute=False):
    """`rows` has a mapping from column to number for each table."""
    columns = list(next(iter(rows.values())))
    print(f"\n{title}\n\n| Table | {' | '.join(columns)} |\n{'| --- ' * (len(columns) + 1)}|")
    for table, row in rows.items():
        print(f"| {table} | {' | '.join(format(value, '+' * absolute + form) for value in row.values())} |")
    for name, tables in {"Mean": list(rows), "Mean of the unseen": real_tables.UNSEEN}.items():
        if set(tables) <= set(rows):
            values = np.array([list(rows[table].values()) for table in tables])
            means = (np.abs(values) if absolute else values).mean(axis=0)
            print(f"| {name} | {' | '.join(format(mean, form) for mean in means)} |")


def print_results(real, twins):
    correlations = {}
    for table, (first, second) in real.items():
        row = {name: spearman(twin, real[table]) for name, twin in twins[table].items()}
        if others := [side for name, sides in real.items() if name != table for side in sides]:
            row["Another table"] = np.mean([spearman(side, others) for side in real[table]])
        correlations[table] = {"Ceiling": spearman(first, [second])} | row
    print_table("Spearman's correlation of leakage with the real table's", correlations, ".2f")
    for measure, scale, form in (("full_auc", 1, ".3f"), ("gold_accuracy", 100, ".1f")):
        differences = {}
        for table, sides in real.items():
            first, second = (scale * getattr(side, measure) for side in sides)
            mean = (first + second) / 2
            row = {name: scale * getattr(twin, measure) - mean for name, twin in twins[table].items()}
            differences[table] = {"Real against real": second - first} | row
            print(f"{table}: the real {measure} is {mean:{form}}")
        print_table(f"{measure}, less the real table's. Means are of absolute values", differences, form, absolute=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--home", type=Path)
    parser.add_argument("--tables", nargs="+", choices=real_tables.NAMES, default=real_tables.NAMES)
    parser.add_argument("--generators", nargs="*", choices=GENERATORS, default=GENERATORS)
    parser.add_argument("--set", type=json.loads, default={}, help="more keys for a twin's `data`, as JSON")
    parser.add_argument("--detail", action="store_true", help="also print each method's separation")
    options = parser.parse_args()
    real = {}
    twins = {}
    with tempfile.TemporaryDirectory() as fresh:
        home = options.home or Path(fresh)
        store = Home(home).store
        for table in options.tables:
            study = {"name": table, **real_tables.study_of(table, options.folder, home)}
            real[table] = [Side.measured(table, study, number, store) for number in (0, 1)]
            twins[table] = {}
            for name in options.generators:
                data = study["data"] | {"kind": "twin", "generator": name} | options.set
                twins[table][name] = Side.measured(table, study | {"data": data}, 2, store)
            if options.detail:
                sides = dict(zip(("real", "real again"), real[table], strict=True)) | twins[table]
                rows = {name: {key: side.leakage[n] for key, side in sides.items()} for n, name in enumerate(METHODS)}
                print_table(f"Separation on {table}", rows, ".2f")
    print_results(real, twins)


if __name__ == "__main__":
    main()
