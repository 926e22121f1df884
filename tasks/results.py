"""From a finished plan's artifacts to the rows of its record."""

import json
import platform
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from unlearnlab.audit.findings import Findings
from unlearnlab.audit.verdict import verdict
from unlearnlab.audit.zhao import tow
from unlearnlab.store.artifacts import Store
from unlearnlab.store.keys import digest_of
from unlearnlab.store.record import CellRecord, Record, now, tables_from
from unlearnlab.study.plan import AuditPlan, CellPlan, Plan, Repeat
from unlearnlab.study.settings import Study
from unlearnlab.tasks.points import points

_FINDINGS = TypeAdapter(Findings)
_PACKAGES = ("unlearnlab", "torch", "numpy", "scipy", "pyarrow", "duckdb", "prefect", "mlflow", "optuna")


def record_of(store: Store, plan: Plan, computed: Collection[str]) -> Record:
    results = _Results(store, plan)
    cells = [results.add_cell(each) for each in plan.cells]
    results.add_stages(computed)
    study = plan.cells[0].cell.study
    versions = {name: version(name) for name in _PACKAGES} | {"python": platform.python_version()}
    devices = {plan.machine.settings(each.cell.study.device)["device"] for each in plan.cells}
    versions |= {"torch": plan.machine.torch, "numpy": plan.machine.numpy, "device": ", ".join(sorted(devices))}
    content = digest_of([plan.document, list(plan.recipes), results.rows["failures"]])
    return Record(
        plan.name,
        study.description,
        now(),
        content,
        versions,
        plan.document,
        cells,
        tables_from(results.rows),
    )


class _Results:
    def __init__(self, store: Store, plan: Plan) -> None:
        self._store, self._plan, self._manifest = store, plan, cache(store.manifest)
        self.rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._cell = ""

    def _add(self, table: str, **row: Any) -> None:
        self.rows[table].append({"study": self._plan.name, "cell": self._cell, **row})

    def _facts(self, key: str) -> dict[str, Any]:
        return self._manifest(key).facts

    def add_cell(self, plan: CellPlan) -> CellRecord:
        self._cell, data = plan.cell.label, plan.repeats[0].data
        standing = self._standing(plan)
        for repeat in plan.repeats:
            fitted = self._facts(repeat.data.fit) if repeat.data.fit else {}
            self._add("datasets", seed=repeat.seed, **(fitted | self._facts(repeat.data.table)))
            for method in standing:
                for metric, value in self._metrics(repeat, method).items():
                    self._add("metrics", seed=repeat.seed, method=method, metric=metric, value=value)
        if plan.audit:
            self._add_audit(plan.audit, plan.cell.study, standing)
        notes = [note for key in (data.fit, data.table) if key for note in self._facts(key)["notes"]]
        methods = self._methods(plan, notes)
        notes += self._not_redacted(plan, standing)
        if standing:
            self._add_redactions(plan, notes)
        axes, sample = points(self._store.table(data.table, "data.parquet"))
        for point in sample:
            self._add("points", **point)
        truth = json.loads(self._store.read(data.fit, "truth.json")) if data.fit else None
        settings = plan.cell.study.model_dump(mode="json", exclude={"sweep"})
        return CellRecord(self._cell, plan.cell.values, settings, methods, axes, truth, notes)

    def _standing(self, plan: CellPlan) -> list[str]:
        """The methods that never failed. A mean over the seeds that happened to survive would flatter one."""
        failures = {}
        for method in plan.repeats[0].models:
            keys = [key for each in plan.repeats for key in (each.models[method], *each.mias[method].values())]
            keys += [each.shadow_mias[method] for each in plan.repeats if each.shadow_mias]
            keys += plan.audit.results[method].values() if plan.audit else ()
            failures[method] = next((reason for key in keys if (reason := self._manifest(key).failure)), None)
        broken = next((control for control in ("gold", "full") if failures[control]), None)
        for method, reason in failures.items():
            if broken and method != broken:
                reason = f"its control {broken} failed"
            if reason:
                self._add("failures", method=method, reason=reason)
        return [] if broken else [method for method, reason in failures.items() if not reason]

    def _metrics(self, repeat: Repeat, method: str) -> dict[str, float]:
        model, gold = self._manifest(repeat.models[method]), self._facts(repeat.models["gold"])
        metrics = {f"accuracy_{part}": value for part, value in model.facts["accuracy"].items()}
        for suffix, key in repeat.mias[method].items():
            ours, golds = self._facts(key)["accuracy"], self._facts(repeat.mias["gold"][suffix])["accuracy"]
            metrics[f"mia_accuracy{suffix}"] = ours
            metrics[f"forgetting_score{suffix}"] = abs(ours - 0.5)
            metrics[f"delta_forgetting_score{suffix}"] = abs(ours - 0.5) - abs(golds - 0.5)
        metrics |= self._facts(repeat.shadow_mias[method]) if repeat.shadow_mias else {}
        if stop := self._plan.recipes[repeat.models[method]].inputs.get("shadow"):
            metrics |= {
                "redacted": model.facts["redacted"],
                "out_before": model.facts["out_before"],
                "cost_of_attack": self._facts(stop)["processed"] / gold["processed"],
            }
        metrics["tow"] = tow(model.facts["accuracy"], gold["accuracy"])
        if model.facts["entanglement"] is not None:
            metrics["entanglement"] = model.facts["entanglement"]
        return metrics | {"cost": model.facts["processed"] / gold["processed"], "seconds": model.seconds}

    def _not_redacted(self, plan: CellPlan, standing: list[str]) -> Iterator[str]:
        for method in standing:
            shares = [self._facts(each.models[method]).get("redacted", 1) for each in plan.repeats]
            if left := 1 - sum(shares) / len(shares):
                yield f"{method} did not redact {left:.2%} of its points: its own attack still calls them in."

    def _add_redactions(self, plan: CellPlan, notes: list[str]) -> None:
        if plan.vulnerability and not self._manifest(plan.vulnerability).failure:
            for point in self._store.table(plan.vulnerability, "points.parquet").to_pylist():
                self._add("vulnerable", **point)
        if not (asked := plan.cell.study.redaction):
            return
        made = {repeat.seed: self._manifest(repeat.redaction) for repeat in plan.repeats if repeat.redaction}
        if reason := next((each.failure for each in made.values() if each.failure), None):
            self._add("failures", method="redaction", reason=reason)
            return
        for seed, each in made.items():
            for row in each.facts["rows"]:
                self._add("redactions", seed=seed, **row)
        if (fewest := min(len(each.facts["rows"]) for each in made.values())) < asked.points:
            notes.append(f"The attack detects only {fewest:,} training points, fewer than redaction.points.")

    def _add_audit(self, audit: AuditPlan, study: Study, standing: list[str]) -> None:
        pooled = all(each.kind == "lira" and each.pools(audit.models) for each in study.deciding)
        for method in standing:
            found = {step: self._facts(key) for step, key in audit.results[method].items()}
            if "membership" in found:
                self._add_membership(audit, method, found["membership"], found["utility"]["utility"], pooled)
            for facts in found.values():
                for estimate in facts.get("estimates", ()):
                    self._add("audits", method=method, **estimate)

    def _add_membership(self, audit: AuditPlan, method: str, facts: dict[str, Any], utility: str, pooled: bool) -> None:
        findings = _FINDINGS.validate_python(facts["findings"])
        for estimate in findings.estimates:
            self._add("audits", method=method, **asdict(estimate))
        self._add("audits", method=method, attack="verdict", level="all", metric="p_value", value=findings.p_value)
        for curve in findings.curves:
            for fpr, tpr in zip(curve.fpr, curve.tpr, strict=True):
                self._add("curves", method=method, attack=curve.attack, level=curve.level, fpr=fpr, tpr=tpr)
        for exposure in findings.exposures:
            for name, rows, auc in zip(facts["names"], facts["rows"], exposure.auc, strict=True):
                self._add("exposures", method=method, attack=exposure.attack, identity=name, rows=rows, auc=auc)
        reference = audit.references.get(method, method if method in audit.references.values() else "full")
        before = _FINDINGS.validate_python(self._facts(audit.results[reference]["membership"])["findings"])
        judged = verdict(findings, before, len(facts["names"]), audit.models)
        reason = judged.reason
        if pooled and judged.verdict == "no_leak_found" and method != "gold":
            reason += " lira pooled its variances, which can hide a leak: add rmia, or set its variance to per_row."
        if method == "gold" and judged.verdict == "leaks":
            reason = "Gold saw no candidate, so this is the false alarm that 1 audit in 20 raises. " + reason
        self._add(
            "verdicts",
            method=method,
            reference=reference,
            verdict=judged.verdict,
            utility=utility,
            reason=reason,
        )

    def _methods(self, plan: CellPlan, notes: list[str]) -> dict[str, dict[str, Any]]:
        methods = {}
        for method in plan.cell.study.methods:
            tuning = self._facts(plan.tuned[method.label]) if method.label in plan.tuned else {}
            methods[method.label] = method.with_settings(tuning.get("chosen", {})).model_dump(
                mode="json", exclude={"name": True, "ranges": True, "steps": {"__all__": {"name", "ranges"}}}
            )
            for number, trial in enumerate(tuning.get("trials", ())):
                self._add(
                    "trials",
                    method=method.label,
                    trial=number,
                    **(trial | {"settings": json.dumps(trial["settings"])}),
                )
            if not tuning.get("within_cost", True):
                notes.append(f"No trial of {method.label} kept within tune.max_cost, so its cheapest was taken.")
        return methods

    def add_stages(self, computed: Collection[str]) -> None:
        """An artifact that several cells share counts in the first."""
        totals: dict[tuple[str, str], dict[str, float]] = {}
        for key, recipe in self._plan.recipes.items():
            total = totals.setdefault(
                (self._plan.owner[key], recipe.stage), {"computed": 0, "cached": 0, "seconds": 0.0}
            )
            total["computed" if key in computed else "cached"] += 1
            total["seconds"] += self._manifest(key).seconds if key in computed else 0.0
            for used in (*self._facts(key).get("trial_keys", ()), key):
                self._add("artifacts", cell=self._plan.owner[key], key=used)
        for (cell, stage), total in totals.items():
            self._add("stages", cell=cell, stage=stage, **total)
