"""Notes on the methods that lost much utility or cost more than retraining, with the settings that limit each."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from unlearnlab.audit.arrays import Bools, Floats, Ints
from unlearnlab.audit.intervals import Z, mean_and_reach
from unlearnlab.audit.judging import CONTROLS
from unlearnlab.audit.questions import utility_of
from unlearnlab.audit.settings import Audit
from unlearnlab.audit.utility import row_utilities
from unlearnlab.methods.class_clown import ClassClown
from unlearnlab.methods.method import Limits, Method, Request
from unlearnlab.methods.retrain import Retrain
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.stages.split_data import load_split
from unlearnlab.store.artifacts import Store
from unlearnlab.study.plan import CellPlan, SeedPlan

_MOST_SEEDS = 16  # whose test rows are read, since each needs its split
_DEARER = 1.05  # of Gold's cost: what rounds to more than 1.0
_SLOWER = 1.0  # seconds more than Gold's. An external model's cost is time, and a shorter gap may be the machine's.

Metrics = dict[tuple[str, str], list[float]]  # by method and metric, for each seed


def damage_notes(store: Store, cell: CellPlan, rows: dict[str, list[dict[str, Any]]]) -> Iterator[str]:
    """`rows` are those of the cell's views."""
    study = cell.cell.study
    metrics: Metrics = defaultdict(list)
    for row in rows.get("metrics", ()):
        metrics[row["method"], row["metric"]].append(row["value"])
    if not metrics:
        return
    test = _TestRows(store, cell, metrics)
    for method in study.methods:
        name = method.label
        if not metrics[name, "cost"] or _is_a_second_gold(method):  # a method that failed has no metrics
            continue
        ran = method.with_settings(cell.tuned[name].chosen(store)) if name in cell.tuned else method
        if loss := test.loss(name):
            yield f"{name} {loss}. {_advice(ran.limits('damage'))}"
        if excess := _excess(metrics, name, timed=study.model_kind == "external"):
            yield f"{name} {excess}. {_advice(ran.limits('cost'))}"
    yield from _redaction_notes(store, cell)


def damage_warning(method: Method, before: Ensemble, after: Ensemble, request: Request) -> str | None:
    """For one model and no Gold: what it lost on the validation rows of the retained classes, each row a person."""
    rows = request.validation.picked([np.flatnonzero(np.isin(request.validation.labels[0], request.retain.labels[0]))])
    was, now = (row_utilities(each.logits(rows)[0], rows.labels[0]).astype(np.float64) for each in (before, after))
    if not is_damage(now - was, rows.index[0], Audit().tolerance):
        return None
    lost = f"{100 * (was - now).mean():.1f} points of validation accuracy: {now.mean():.1%}, from {was.mean():.1%}"
    return f"{method.label} lost {lost}. {_advice(method.limits('damage'))}"


def is_damage(gaps: Floats, people: Ints, tolerance: float) -> bool:
    """Whether the mean of `gaps` [rows] is below −`tolerance`, and its 95% interval below zero.

    The people are what was sampled, or the rows if there is only one.
    """
    if len(gaps) < 2:
        return False
    units = np.unique(people, return_inverse=True)[1] if np.ptp(people) else np.arange(len(gaps))
    mean, reach = mean_and_reach(np.bincount(units, gaps).astype(np.float64)[None], np.bincount(units))
    signs = Z * float(np.linalg.norm(gaps)) / len(gaps)  # McNemar's test, for a few rows that happen to agree
    return mean < -max(tolerance, reach, signs)


@dataclass(frozen=True)
class _Seed:
    plan: SeedPlan
    labels: Ints  # [test rows]
    kept: Bools  # [test rows]: those of classes that were not forgotten
    people: Ints  # [kept rows], numbered over all seeds


class _TestRows:
    """Damage is a loss against both controls. Gold excuses what forgetting costs, and Full what was lost before."""

    def __init__(self, store: Store, cell: CellPlan, metrics: Metrics) -> None:
        self._store = store
        self._cell = cell
        self._study = cell.cell.study
        self._metrics = metrics
        self._tolerance = _tolerance(cell)
        self._accuracy = self._study.model_kind == "classifier"

    def loss(self, method: str) -> str | None:
        if not self._may_have_lost(method):
            return None
        ours = self._utilities(method)
        controls = {name: self._utilities(name) for name in CONTROLS}
        people = np.concatenate([seed.people for seed in self._seeds])
        if not all(is_damage(ours - each, people, self._tolerance) for each in controls.values()):
            return None
        own = float(ours.mean())
        gold = float(controls["gold"].mean())
        where = " on the classes that stay" * bool(self._study.split.forget_classes)
        where += f" in the first {_MOST_SEEDS} seeds" * (len(self._cell.seeds) > _MOST_SEEDS)
        if self._accuracy:
            return f"lost {100 * (gold - own):.1f} points of test accuracy{where}: {own:.1%}, where Gold has {gold:.1%}"
        measure = "R²" if self._study.model_kind == "regression" else "utility"
        return f"lost {gold - own:.3g} of test {measure}{where}: {own:.3g}, where Gold has {gold:.3g}"

    def _may_have_lost(self, method: str) -> bool:
        """From the means alone, which spares most studies any reading. They count a forgotten class, so cannot tell."""
        metric = "accuracy_test" if self._accuracy else "utility_test"
        own, *controls = (fmean(self._metrics[name, metric]) for name in (method, *CONTROLS))
        return bool(self._study.split.forget_classes) or own < min(controls) - self._tolerance

    @cached_property
    def _seeds(self) -> list[_Seed]:
        """A person whom several seeds test on counts once."""
        numbers: dict[tuple[str, int], int] = {}
        seeds = []
        for seed in self._cell.seeds[:_MOST_SEEDS]:
            split = load_split.__wrapped__(self._store, seed.data.split)  # its cache would keep the inputs
            labels = split.encoded.label[split.rows["test"]]
            kept = ~np.isin(labels, split.forgotten_classes)
            persons = split.person[split.rows["test"]][kept].tolist()
            people = [numbers.setdefault((seed.data.table, person), len(numbers)) for person in persons]
            seeds.append(_Seed(seed, labels, kept, np.array(people, np.int64)))
        return seeds

    def _utilities(self, method: str) -> Floats:  # [the kept rows of all seeds]
        found = []
        for seed in self._seeds:
            answers = seed.plan.models[method].answers.arrays(self._store)
            given = answers.get(utility_of("test"))
            found.append((row_utilities(answers["test"], seed.labels) if given is None else given)[seed.kept])
        return np.concatenate(found, dtype=np.float64)


def _is_a_second_gold(method: Method) -> bool:
    """Whatever sets plain retraining apart from Gold is chance."""
    return isinstance(method, Retrain) and not method.ranges and method.content() == Retrain().content()


def _tolerance(cell: CellPlan) -> float:
    return (cell.cell.study.audit or Audit()).tolerance


def _excess(metrics: Metrics, method: str, timed: bool) -> str | None:
    cost = fmean(metrics[method, "cost"])
    if timed:
        seconds = zip(metrics[method, "seconds"], metrics["gold", "seconds"], strict=True)
        slower = all(own > max(2 * gold, gold + _SLOWER) for own, gold in seconds)
        return f"took {cost:.1f} times as long as retraining" if slower else None
    if cost < _DEARER:
        return None
    shadow = metrics[method, "cost_of_attack"]
    part = f", of which its shadow model is {fmean(shadow):.1f}" if shadow else ""
    return f"cost {cost:.1f} times as much as retraining{part}"


def _redaction_notes(store: Store, cell: CellPlan) -> Iterator[str]:
    """These experiments have no Gold and keep no row's answer, so this takes the widest interval for two accuracies."""
    asked = cell.cell.study.redaction
    done = [store.manifest(seed.redaction) for seed in cell.seeds if seed.redaction]
    if not asked or any(each.failure for each in done):
        return
    ends = [row for each in done for row in each.facts["rows"][-1 if asked.sequence else 0 :]]
    before = fmean(row["accuracy_before"] for row in ends)
    after = fmean(row["accuracy"] for row in ends)
    if before - after <= _tolerance(cell):
        return
    people = len(np.unique(load_split.__wrapped__(store, cell.seeds[0].data.split).parts["test"].identity))
    people = min(people, asked.test_rows or people)
    reach = Z * math.sqrt((before * (1 - before) + after * (1 - after)) / people)
    if before - after > max(reach, Z**2 / (people + Z**2)):
        limits = ClassClown(**dict(asked.method)).limits("damage")
        advice = _advice({f"redaction.method.{key}": change for key, change in limits.items()})
        lost = f"{100 * (before - after):.1f} points of test accuracy: {after:.1%}, where Full has {before:.1%}"
        yield f"The redaction lost {lost}. {advice}"


def _advice(limits: Limits) -> str:
    if not limits:
        return "It names no setting that limits that."
    *others, last = (f"{change} {key}" for key, change in limits.items())
    return f"To limit that, {', '.join(others)}{' or ' * bool(others)}{last}."
