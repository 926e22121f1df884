"""From a finished plan's artifacts to its record."""

import json
import math
import platform
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from importlib.metadata import version
from typing import Any

import pyarrow as pa
from pydantic import TypeAdapter

from unlearnlab._schemas import SCHEMAS
from unlearnlab.audit.audited import Audited
from unlearnlab.audit.class_verdict import ClassFindings, class_rows
from unlearnlab.audit.findings import Findings
from unlearnlab.audit.zhao import tow
from unlearnlab.data.parts import unlearnt_notes
from unlearnlab.stages.attack import cost_of
from unlearnlab.stages.external import OnExternal
from unlearnlab.stages.keys import ANSWERS, TRUTH, WEIGHTS, Key
from unlearnlab.stages.train import Train
from unlearnlab.stages.unlearn import Unlearn
from unlearnlab.store.artifacts import Store
from unlearnlab.store.keys import digest_of
from unlearnlab.store.record import CellRecord, Record, now, tables_from
from unlearnlab.study.comparisons import comparisons_of
from unlearnlab.study.damage import damage_notes
from unlearnlab.study.guarantees import guarantee_notes, promised
from unlearnlab.study.metric_jobs import metrics_of
from unlearnlab.study.plan import AuditPlan, CellPlan, Plan, SeedPlan
from unlearnlab.study.points import points
from unlearnlab.study.sequence import Steps
from unlearnlab.synthesis.settings import SyntheticData

_FINDINGS = TypeAdapter(Findings)
_CLASS_FINDINGS = TypeAdapter(ClassFindings)
_PACKAGES = ("unlearnlab", "torch", "numpy", "scipy", "pyarrow", "duckdb", "prefect", "mlflow", "optuna")
_DIVIDED = (
    "split.unit is row, so a person's rows lie in several parts. Forgetting a row says nothing of forgetting its "
    "person, and test rows that the split drew are not of new people."
)
_BACKWARDS = (
    "Full scores the people it trained on lower than the others. A score should be higher where the model fits a row "
    "better: if yours is a loss, negate it. The verdicts do not depend on that, but utility does."
)


def record_of(store: Store, plan: Plan, computed: Collection[Key]) -> Record:
    """One cell at a time, so that only one cell's rows are ever Python objects."""
    owned: dict[str, list[Key]] = defaultdict(list)  # an artifact that several cells share counts in the first
    for key, place in plan.places.items():
        owned[place.cell].append(key)
    cells = []
    parts = []
    for count, cell in enumerate(plan.cells, start=1):
        results = _CellResults(store, plan, cell, plan.cells[count - cell.cell.served : count])
        cells.append(results.record())
        results.add_stages(owned[cell.cell.label], computed)
        parts.append(results.tables())
    tables = {name: pa.concat_tables(part[name] for part in parts) for name in SCHEMAS}
    versions = {name: version(name) for name in _PACKAGES} | {"python": platform.python_version()}
    devices = ", ".join(sorted({load.device for load in plan.loads}))
    versions |= {"torch": plan.machine.torch, "numpy": plan.machine.numpy, "device": devices}
    if any(job.model.kernel for job in plan.jobs.values() if isinstance(job, Train)):
        versions["kernel"] = str(plan.machine.kernel)
    content = digest_of([plan.document, list(plan.jobs), tables["failures"].to_pylist()])
    description = plan.cells[0].cell.study.description
    return Record(plan.name, description, now(), content, versions, plan.document, cells, tables)


class _CellResults:
    def __init__(self, store: Store, plan: Plan, cell: CellPlan, steps: list[CellPlan]) -> None:
        """`steps` are the cells of a sequence so far, if this is one of them."""
        self._steps = steps
        self.rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._store = store
        self._plan = plan
        self._cell = cell
        self._study = cell.cell.study
        self._manifest = cache(store.manifest)
        self._findings = cache(lambda key: _FINDINGS.validate_python(self._facts(key)["findings"]))

    def _add(self, table: str, **row: Any) -> None:
        self.rows[table].append({"study": self._plan.name, "cell": self._cell.cell.label, **row})

    def _facts(self, key: Key) -> dict[str, Any]:
        return self._manifest(key).facts

    def record(self) -> CellRecord:
        cell = self._cell
        data = cell.seeds[0].data
        standing = self._standing()
        for seed in cell.seeds:
            fitted = self._facts(seed.data.fit) if seed.data.fit else {}
            self._add("datasets", seed=seed.seed, **(fitted | self._facts(seed.data.table)))
            for method in standing:
                for metric, value in self._metrics(seed, method).items():
                    self._add("metrics", seed=seed.seed, method=method, metric=metric, value=value)
        if cell.audit:
            for method in standing:
                self._add_audit(cell.audit, method)
        notes = [note for key in (data.fit, data.table) if key for note in self._facts(key)["notes"]]
        notes += self._split_notes()
        notes += self._add_steps(standing) if self._steps else ()
        notes += self._add_trials()
        notes += self._remarks(standing)
        notes += damage_notes(self._store, cell, self.rows)
        notes += guarantee_notes(self._store, cell, self.rows)
        notes += self._add_redactions() if standing else ()
        if self._controls().get("backwards"):
            notes.append(_BACKWARDS)
        axes, sample = ([], []) if self._study.model_kind == "external" else points(data.table.table(self._store))
        for point in sample:
            self._add("points", **point)
        described = data.fit or data.table  # a twin's truth is with its people, since it depends on their difficulty
        truth = json.loads(self._store.read(described, TRUTH)) if TRUTH in self._manifest(described).files else None
        settings = self._study.model_dump(mode="json", exclude={"sweep"})
        return CellRecord(cell.cell.label, cell.cell.values, settings, self._methods(), axes, truth, notes)

    def tables(self) -> dict[str, pa.Table]:
        compared = comparisons_of(self._plan, self._cell, self.rows, self._findings)
        return tables_from(self.rows) | {"comparisons": compared}

    def _split_notes(self) -> list[str]:
        splits = dict.fromkeys(seed.data.split for seed in self._cell.seeds)
        notes = unlearnt_notes([self._facts(key).get("unlearnt", {}) for key in splits])
        facts = self._facts(self._cell.seeds[0].data.table)
        if self._study.split.unit == "row" and facts["rows"] > facts["identities"]:
            notes.append(_DIVIDED)
        return notes

    def _add_steps(self, standing: list[str]) -> list[str]:
        """Returns notes."""
        steps = Steps(self._store, self._steps, self.rows)
        for row in [row for method in standing for row in steps.rows(method)]:
            self._add("requests", **row)
        return [note for method in standing for note in steps.notes(method)]

    def _controls(self) -> dict[str, Any]:
        audit = self._cell.audit
        return self._facts(audit.controls) if audit and audit.controls else {}

    def _pilot_failure(self) -> str | None:
        """Nothing else lets a split fail."""
        return next(filter(None, (self._manifest(seed.data.split).failure for seed in self._cell.seeds)), None)

    def _standing(self) -> list[str]:
        """The methods that never failed. A mean over the seeds that happened to survive would flatter one."""
        failures = {}
        for method in self._cell.seeds[0].models:
            keys = [key for seed in self._cell.seeds for key in seed.models[method].keys]
            keys += self._cell.audit.results[method].keys if self._cell.audit else ()
            failures[method] = next((reason for key in keys if (reason := self._manifest(key).failure)), None)
        if pilot := self._pilot_failure():
            failures = dict.fromkeys(failures, f"a pilot model failed: {pilot}")
        broken = next((control for control in ("gold", "full") if failures[control]), None)
        for method, reason in failures.items():
            if broken and method != broken:
                reason = f"its control {broken} failed"
            if reason:
                self._add("failures", method=method, reason=reason)
        return [] if broken else [method for method, reason in failures.items() if not reason]

    def _metrics(self, seed: SeedPlan, method: str) -> dict[str, float]:
        model = seed.models[method]
        gold = seed.models["gold"]
        observed = self._facts(model.answers)
        measure = "accuracy" if "accuracy" in observed else "utility"
        metrics = {f"{measure}_{part}": value for part, value in observed[measure].items()}
        for attack, suffix, own, golds in zip(
            self._study.seed_attacks, self._study.suffixes, model.scores, gold.scores, strict=True
        ):
            found = attack.metrics(self._facts(own), self._facts(golds))
            metrics |= {name + suffix: value for name, value in found.items()}
        if model.shadow and model.stopping:
            metrics |= self._facts(model.stopping)
            metrics["cost_of_attack"] = cost_of(self._manifest(model.shadow), self._manifest(gold.weights))
        if measure == "accuracy":
            metrics["tow"] = tow(observed["accuracy"], self._facts(gold.answers)["accuracy"])
        if observed.get("entanglement") is not None:
            metrics["entanglement"] = observed["entanglement"]
        metrics |= metrics_of(self._store, self._study, seed, method) | promised(self._store, self._cell, method)
        trained = self._manifest(model.weights)
        return metrics | {"cost": cost_of(trained, self._manifest(gold.weights)), "seconds": trained.seconds}

    def _remarks(self, standing: list[str]) -> Iterator[str]:
        seeds = self._cell.seeds
        kept = "score" if self._study.model_kind == "external" else "weight"
        for method in standing:
            models = [seed.models[method] for seed in seeds]
            shares = [self._facts(model.stopping)["redacted"] if model.stopping else 1 for model in models]
            if left := 1 - sum(shares) / len(shares):
                yield f"{method} did not redact {left:.2%} of its points: its own attack still calls them in."
            if unchanged := sum(self._unchanged(seed, method) for seed in seeds):
                where = "" if unchanged == len(seeds) else f" in {unchanged} of {len(seeds)} seeds"
                yield f"{method} changed nothing{where}: every {kept} is as it was before."
        if any(
            row["metric"].startswith("statistical_parity:") and math.isnan(row["value"]) for row in self.rows["metrics"]
        ):
            yield "Some seed's test rows are all of one group, so its fairness gaps have no value; raise split.test."
        if self._study.tuned and len(self._study.seed_list) > 1 and not isinstance(self._study.data, SyntheticData):
            yield "All seeds share one test set, which tuning never saw, so the intervals do not cover its choice."

    def _unchanged(self, seed: SeedPlan, method: str) -> bool:
        model = seed.models[method].weights
        job = self._plan.jobs[model]
        if isinstance(job, OnExternal) and job.method:
            return self._manifest(model).files[ANSWERS] == self._manifest(seed.models["full"].weights).files[ANSWERS]
        return (
            isinstance(job, Unlearn)
            and self._manifest(model).files[WEIGHTS] == self._manifest(job.start).files[WEIGHTS]
        )

    def _add_redactions(self) -> list[str]:
        """Returns notes."""
        if (ranking := self._cell.ranking) and not self._manifest(ranking).failure:
            for point in ranking.points(self._store).to_pylist():
                self._add("vulnerable", **point)
        if not (asked := self._study.redaction):
            return []
        done = {seed.seed: self._manifest(seed.redaction) for seed in self._cell.seeds if seed.redaction}
        if reason := next((each.failure for each in done.values() if each.failure), None):
            self._add("failures", method="redaction", reason=reason)
            return []
        for seed, each in done.items():
            for row in each.facts["rows"]:
                self._add("redactions", seed=seed, **row)
        if (fewest := min(len(each.facts["rows"]) for each in done.values())) < asked.points:
            return [f"The attack detects only {fewest:,} training points, fewer than redaction.points."]
        return []

    def _add_audit(self, audit: AuditPlan, method: str) -> None:
        results = audit.results[method]
        if results.membership and results.utility:
            reference = audit.references.get(method, method if method in audit.references.values() else "full")
            start = audit.results[reference].membership
            assert start
            facts = self._facts(results.membership)
            audited = Audited(method, self._findings(results.membership), facts["names"], facts["rows"])
            utility = self._facts(results.utility)["utility"]
            rows = audited.rows_of(
                reference,
                self._findings(start),
                utility,
                audit.settings,
                obstacle=self._controls().get("obstacle"),
                trainer="external" if self._study.model_kind == "external" else "built_in",
            )
            for table, row in rows:
                self._add(table, method=method, **row)
        if results.classes and results.utility and (full := audit.results["full"].classes):
            own = _CLASS_FINDINGS.validate_python(self._facts(results.classes)["findings"])
            of_full = _CLASS_FINDINGS.validate_python(self._facts(full)["findings"])
            utility = self._facts(results.utility)["utility"]
            for table, row in class_rows(method, own, of_full, utility, audit.settings):
                self._add(table, method=method, **row)
        for key in results.keys:
            for estimate in self._facts(key).get("estimates", ()):
                self._add("audits", method=method, **estimate)

    def _methods(self) -> dict[str, dict[str, Any]]:
        """The settings that ran."""
        left_out: dict[str, Any] = {"name": True, "ranges": True, "steps": {"__all__": {"name", "ranges"}}}
        chosen = {name: key.chosen(self._store) for name, key in self._cell.tuned.items()}
        return {
            method.label: method.with_settings(chosen.get(method.label, {})).model_dump(mode="json", exclude=left_out)
            for method in self._study.methods
        }

    def _add_trials(self) -> list[str]:
        """Returns notes."""
        tunings = {method: self._facts(key) for method, key in self._cell.tuned.items()}
        for method, tuning in tunings.items():
            for number, trial in enumerate(tuning.get("trials", ())):
                self._add("trials", method=method, trial=number, **trial | {"settings": json.dumps(trial["settings"])})
        return [
            f"No trial of {method} kept within tune.max_cost, so its cheapest was taken."
            for method, tuning in tunings.items()
            if not tuning.get("within_cost", True)
        ]

    def add_stages(self, keys: list[Key], computed: Collection[Key]) -> None:
        totals: dict[str, dict[str, float]] = defaultdict(lambda: {"computed": 0, "cached": 0, "seconds": 0.0})
        for key in keys:
            total = totals[self._plan.jobs[key].name]
            total["computed" if key in computed else "cached"] += 1
            total["seconds"] += self._manifest(key).seconds if key in computed else 0.0
            trials = self._facts(key).get("trial_keys", ()) if key in self._cell.tuned.values() else ()
            for used in (*trials, key):
                self._add("artifacts", key=used)
        for stage, total in totals.items():
            self._add("stages", stage=stage, **total)
