"""The tables of results."""

import json
from collections.abc import Sequence

from unlearnlab.audit.attack import Comparison, MembershipAttack, SeedAttack
from unlearnlab.audit.catalog import ATTACKS, two_sided
from unlearnlab.report.measures import measure
from unlearnlab.report.numbers import Numbers
from unlearnlab.report.table import Entry, Table

_NAMED = 8  # exposed identities to a row


def by_cell(numbers: Numbers, name: str, caption: str, header: Sequence[str], rows: Sequence[Sequence[Entry]]) -> Table:
    """Each row begins with its cell, which a study with no sweep leaves out."""
    start = 0 if numbers.cells[0] else 1
    return Table(name, caption, ["Cell", *header][start:], [row[start:] for row in rows])


def verdicts(numbers: Numbers) -> Table:
    keys = [*numbers.leakage[:1], "utility_row_accuracy_difference", "utility_row_cost"]
    rows = [
        [cell, method, row["verdict"], row["utility"], *(numbers.get(cell, method, key) for key in keys)]
        for (cell, method), (row,) in numbers.grouped("verdicts", "cell", "method").items()
    ]
    header = ["Method", "Verdict", "Utility", *(measure(key).title for key in keys)]
    return by_cell(numbers, "verdicts", "The verdicts in figures, with 95% intervals.", header, rows)


def comparison(numbers: Numbers) -> Table:
    attacked = [key for key in numbers.of_attacks(SeedAttack) if not measure(key).further]
    keys = numbers.present(
        "accuracy_test", "accuracy_retain", "accuracy_forget", *attacked, "out_before", "redacted", "cost"
    )
    counts = sorted({len(rows) for rows in numbers.grouped("datasets", "cell").values()})
    caption = f"Means over {' or '.join(map(str, counts))} seeds, with Student's 95% intervals."
    if any(cell.settings["data"].get("fixed_dataset", True) for cell in numbers.record.cells):
        caption += " The seeds share one data set, so the intervals cover splits and training, and not the data."
    return _estimates(numbers, "comparison", "One seed, so there are no intervals." if counts == [1] else caption, keys)


def further(numbers: Numbers) -> Table:
    of_seeds = set(numbers.record.tables["metrics"]["metric"].unique().to_pylist())
    attacked = [key for key in numbers.keys if key in of_seeds and measure(key).further]
    keys = numbers.present("accuracy_population", "tow", "entanglement", "seconds", *attacked, "cost_of_attack")
    return _estimates(numbers, "further", "Further measures over the same seeds.", keys)


def attacks(numbers: Numbers) -> Table:
    keys = sorted(numbers.of_attacks(MembershipAttack), key=lambda key: ("tpr" in key, key))
    caption = "The attacks that decide the verdict. Intervals cover the choice of people and of models."
    return _estimates(numbers, "attacks", caption, [*keys, *numbers.present("verdict_all_p_value")])


def utility(numbers: Numbers) -> Table:
    caption = "Utility and cost, over the audit's models."
    return _estimates(numbers, "utility", caption, numbers.starting("utility_", "zhao_"))


def comparisons(numbers: Numbers) -> list[Table]:
    kinds = [attack for attack in ATTACKS.values() if issubclass(attack, Comparison)]
    return [_estimates(numbers, kind.table, kind.caption, numbers.of_attacks(kind)) for kind in kinds]


def exposed(numbers: Numbers) -> Table:
    groups = numbers.grouped("exposures", "cell", "method", "attack")
    rows = []
    for (cell, method, attack), people in groups.items():
        if f"{attack}_identity_auc" == numbers.leakage[0]:
            floor = max(_strength(attack, each["auc"]) for each in groups[cell, "gold", attack])
            ranked = sorted(people, key=lambda each: -_strength(attack, each["auc"]))
            above = [each for each in ranked if _strength(attack, each["auc"]) > floor]
            names = ", ".join(f"{each['identity']} ({each['auc']:.2f})" for each in above[:_NAMED])
            rows.append([cell, method, len(above), len(people), names + ", …" * (len(above) > _NAMED)])
    caption = (
        "Identities that are easier to detect than any of them is under Gold. "
        "A method with no leak has about one such identity, by chance."
    )
    return by_cell(numbers, "exposed", caption, ["Method", "Exposed", "Candidates", "Most exposed (own AUC)"], rows)


def settings(numbers: Numbers) -> Table:
    trials = numbers.grouped("trials", "cell", "method")
    rows: list[list[Entry]] = []
    for cell in numbers.record.cells:
        for method, ran in cell.methods.items():
            own = trials.get((cell.label, method), [])
            chosen = [_listed(json.loads(each["settings"])) for each in own if each["outcome"].startswith("chosen")]
            tuning: list[Entry] = [len(own), "".join(chosen)] if trials else []
            rows.append([cell.label, method, _listed(ran), *tuning])
    header = ["Method", "Settings", *(["Trials", "Chosen by tuning"] if trials else [])]
    return by_cell(numbers, "settings", "The settings that each method ran with.", header, rows)


def trials(numbers: Numbers) -> Table:
    columns = ("cell", "method", "trial", "distance", "cost", "outcome")
    rows = [[*map(row.get, columns), _listed(json.loads(row["settings"]))] for row in numbers.record.rows("trials")]
    caption = "Tuning's trials. Distance is the total variation from Gold's mean probabilities, on other seeds."
    return by_cell(numbers, "trials", caption, ["Method", "Trial", "Distance", "Cost", "Outcome", "Settings"], rows)


def stages(numbers: Numbers) -> Table:
    columns = ("cell", "stage", "computed", "cached", "seconds")
    rows = [list(map(row.get, columns)) for row in numbers.record.rows("stages")]
    caption = "Artifacts that this run computed or found. One that several cells share counts in the first."
    return by_cell(numbers, "stages", caption, ["Stage", "Computed", "Cached", "Seconds"], rows)


def glossary(numbers: Numbers) -> Table:
    rows = [[each.title, each.meaning, each.ideal] for each in map(measure, numbers.keys)]
    used = [f"{kind} follows {attack.citation}." for kind, attack in ATTACKS.items() if numbers.of_attacks(attack)]
    return Table("measures", " ".join(used), ["Measure", "What it is", "Ideal value"], rows)


def _estimates(numbers: Numbers, name: str, caption: str, keys: Sequence[str]) -> Table:
    rows = [[*place, *map(own.get, keys)] for place, own in numbers.of.items() if any(key in own for key in keys)]
    return by_cell(numbers, name, caption, ["Method", *(measure(key).title for key in keys)], rows)


def _strength(attack: str, auc: float) -> float:
    return max(auc, 1 - auc) if two_sided(attack) else auc


def _listed(values: dict[str, object]) -> str:
    return ", ".join(
        f"{key}: {value if isinstance(value, str) else json.dumps(value)}" for key, value in values.items()
    )
