"""A record's estimates, by cell, method and measure."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import pyarrow.compute as pc

from unlearnlab.audit import whole_class
from unlearnlab.audit.attack import AS_GOLD, Attack, Measure, SeedAttack
from unlearnlab.audit.catalog import BATTERY, two_sided
from unlearnlab.audit.differences import STRONGEST_AUC
from unlearnlab.audit.metrics import Best, Description, describe
from unlearnlab.report import marks
from unlearnlab.report.measures import EXCESS, STRONGEST, measure, measures_of
from unlearnlab.report.table import Mark, Ranked
from unlearnlab.report.wording import Wording
from unlearnlab.store.ranges import ranges_of
from unlearnlab.store.record import Record
from unlearnlab.store.redactions import redaction_means
from unlearnlab.store.summary import BREAKDOWNS, Mean, of_audits, over_seeds

_BEST: dict[str, Best] = {"tow": "high", "cost": "low", "delta_forgetting_score": "gold"}
_SHARES = ("accuracy_", "mia_accuracy", "redacted", "out_before")


class Numbers:
    def __init__(self, record: Record) -> None:
        self.record = record
        self._rows = cache(record.rows)
        self.cells = [cell.label for cell in record.cells]
        self.wording = Wording.of(record.cells)
        self._measures = {each.key: each for each in self.wording.measures()}
        # Each distinct list of metrics among the cells' settings.
        self._listings = {str(cell.settings.get("metrics")): cell.settings for cell in record.cells}.values()
        self.described = cache(self._described)
        self.of: dict[tuple[str, str], dict[str, Mean]] = over_seeds(record)
        self.of_seeds = {key for own in self.of.values() for key in own}
        for place, estimates in of_audits(record).items():
            self.of.setdefault(place, {}).update(estimates)
        self.range_of = ranges_of(record)
        self.verdicts = {(row["cell"], row["method"]): row for row in record.rows("verdicts")}
        tested = [row["attack"] for row in record.rows("audits") if row["metric"] == "p_value"]
        # Those that decide verdicts, with any that the record has and this installation lacks.
        self.attacks = [
            kind for kind in dict.fromkeys([*BATTERY, *tested]) if any(auc_of(kind) in own for own in self.of.values())
        ]
        self.class_attacks = [each.kind for each in whole_class.ATTACKS if each.kind in tested]
        self._name_the_strongest()
        # The one measure of each method's leak.
        self.leakage = EXCESS if self.class_attacks and not self.attacks else STRONGEST
        self.redactions = redaction_means(record)
        self.methods = list(dict.fromkeys(method for _, method in self.of))
        self.keys = list(dict.fromkeys(key for own in (*self.of.values(), *self.redactions.values()) for key in own))
        # By cell, the methods that compete. Judged scores come with no settings.
        self.ranked = {
            cell.label: [
                name
                for name in cell.methods or self.methods
                if (cell.label, name) in self.of and name not in ("full", "gold")
            ]
            for cell in record.cells
        }
        self.baselines = {
            (cell.label, name)
            for cell in record.cells
            for name, ran in cell.methods.items()
            if ran.get("kind") == "retrain" and ran.get("budget")
        }
        by_cell = self.grouped("metrics", "cell")
        self._counts = sorted({len({row["seed"] for row in rows}) for rows in by_cell.values()})
        self.marked: set[str] = set()  # the measures on which any method has a mark
        self._mark_seeds()
        self._mark_leaks()

    def _name_the_strongest(self) -> None:
        """A record of format 1 names no deciding attack, so the one with the highest identity AUC stands in."""
        for place, verdict in self.verdicts.items():
            own = self.of.get(place, {})
            if excess := own.get(excess_of(verdict["attack"])):
                own[EXCESS] = excess
            aucs = {kind: _turned(kind, own[auc_of(kind)]) for kind in self.attacks if auc_of(kind) in own}
            if aucs and STRONGEST not in own:
                verdict["attack"], own[STRONGEST] = max(aucs.items(), key=lambda each: each[1].value)

    def _mark_seeds(self) -> None:
        ranked_by = cache(self._ranked_by)
        for (cell,), rows in self.grouped("metrics", "cell").items():
            for method, key, mark in marks.of_seeds(rows, self.ranked[cell], ranked_by):
                self._mark(cell, method, key, mark)
        for (cell, method), own in self.of.items():
            # AIN divides by Gold's steps, so it is no lower bound if those are one.
            bounds = marks.RELEARNING[:1] if self.censored(cell, "gold") else marks.RELEARNING
            if self.censored(cell, method):
                own |= {key: Ranked(own[key].value, None, None, at_least=True) for key in bounds if key in own}

    def _mark_leaks(self) -> None:
        p_values: dict[str, dict[tuple[str, str], float]] = defaultdict(dict)
        for row in self.record.tables["comparisons"].filter(pc.field("metric") == STRONGEST_AUC).to_pylist():
            p_values[row["cell"]][row["method"], row["other"]] = row["p_value"]
        for cell, tests in p_values.items():
            aucs = {method: auc.value for method in self.ranked[cell] if (auc := self.get(cell, method, STRONGEST))}
            outcomes = {method: self.verdicts[cell, method]["verdict"] for method in aucs}
            for method, mark in marks.of_leaks(outcomes, aucs, tests):
                self._mark(cell, method, STRONGEST, mark)

    def _mark(self, cell: str, method: str, key: str, mark: Mark) -> None:
        mean = self.of[cell, method][key]
        self.of[cell, method][key] = Ranked(mean.value, mean.low, mean.high, mark)
        self.marked.add(key)

    def _ranked_by(self, key: str) -> Best | None:
        """Single classes and groups are not ranked, and nor is a cost that is a time."""
        timed = key == "cost" and "external" in self.wording.kinds
        return None if timed or key == marks.CENSORED or key.startswith(BREAKDOWNS) else self.best(key)

    def _described(self, key: str) -> Description | None:
        """If it is one of the field's metrics, or the study's own."""
        return next(filter(None, (describe(key, each) for each in self._listings)), None)

    def censored(self, cell: str, method: str) -> bool:
        """Whether any of its models had not relearnt when the steps ran out."""
        found = self.get(cell, method, marks.CENSORED)
        return bool(found and found.value)

    def best(self, key: str) -> Best | None:
        """Which value of a metric over seeds is best, if any is."""
        if found := self.described(key):
            return found.best
        return _BEST.get(key, "gold" if key in self.of_seeds and self.measure(key).ideal == AS_GOLD else None)

    def is_share(self, key: str) -> bool:
        return found.percent if (found := self.described(key)) else key.startswith(_SHARES)

    def measure(self, key: str) -> Measure:
        if found := self.described(key):
            return Measure(key, found.title, found.definition, found.ideal)
        return self._measures.get(key) or measure(key)

    def over(self) -> tuple[list[int], str]:
        """How many models the cells' means in `metrics` are over, and what each stands for."""
        # A one-run audit's own models stand in for the seeds', unless the study attacks its seeds.
        return self._counts, "model" if any(self.wording.one_run) and not self.of_attacks(SeedAttack) else "seed"

    @cached_property
    def one_row_each(self) -> set[str]:
        """The cells in which whoever is audited has a single row, so that rows and identities are one thing."""
        single = {
            cell: all(each["rows"] == each["identities"] for each in seeds)
            for (cell,), seeds in self.grouped("datasets", "cell").items()
        }
        for (cell,), people in self.grouped("exposures", "cell").items():
            single[cell] = all(each["rows"] == 1 for each in people)
        return {cell for cell, is_single in single.items() if is_single}

    def repeats(self, key: str) -> bool:
        """Whether it is an attack's measure by row, in a study where that is its measure by identity."""
        return key.endswith(("_row_auc", "_row_tpr_at_1pct_fpr")) and self.one_row_each.issuperset(self.cells)

    def get(self, cell: str, method: str, key: str) -> Mean | None:
        return self.of.get((cell, method), {}).get(key)

    def present(self, *keys: str) -> list[str]:
        return [key for key in keys if key in self.keys]

    def starting(self, *prefixes: str) -> list[str]:
        return [key for prefix in prefixes for key in self.keys if key.startswith(prefix)]

    def of_attacks(self, kind: type[Attack]) -> list[str]:
        return self.present(*(each.key for each in measures_of(kind)))

    def cells_with(self, key: str) -> list[str]:
        return [cell for cell in self.cells if any(self.get(cell, method, key) for method in self.methods)]

    def grouped(self, table: str, *columns: str) -> dict[tuple[Any, ...], list[dict[str, Any]]]:
        groups = defaultdict(list)
        for row in self._rows(table):
            groups[tuple(row[column] for column in columns)].append(row)
        return dict(groups)


def auc_of(attack: str) -> str:
    return f"{attack}_identity_auc"


def excess_of(attack: str) -> str:
    return f"{attack}_row_excess"


def p_value_of(attack: str) -> str:
    return f"{attack}_all_p_value"


def _turned(attack: str, auc: Mean) -> Mean:
    if two_sided(attack) and auc.value < 0.5 and auc.low is not None and auc.high is not None:
        return Mean(1 - auc.value, 1 - auc.high, 1 - auc.low)
    return auc


def spread(items: Sequence[str], most: int) -> tuple[list[str], str]:
    """At most `most` items, evenly from the first to the last, and a sentence that says so if any are left out."""
    if len(items) <= most:
        return list(items), ""
    chosen = [items[round(i * (len(items) - 1) / (most - 1))] for i in range(most)]
    return chosen, f" {most} of {len(items)} are drawn; the tables and views have them all."
