"""The tune step: Optuna searches a method's ranges for the settings that come closest to Gold."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import optuna
from scipy.special import softmax

from unlearnlab.methods.method import Method, Range
from unlearnlab.methods.sisa import Sisa
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.store.artifacts import DamagedError, Manifest, Store
from unlearnlab.study.recipe import Recipe
from unlearnlab.tasks.made import Made
from unlearnlab.tasks.models import method_of, sisa_full
from unlearnlab.tasks.outputs import DIVERGED, weights_of
from unlearnlab.tasks.shadows import attack_of
from unlearnlab.tasks.stack import Stack, stacks

_PARTS = ("forget", "retain_probe", "validation")  # never test
Probabilities = list[np.ndarray]  # for each part that has rows: [rows, classes]


def tune(store: Store, recipe: Recipe) -> Made:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    settings, bench = recipe.settings, _Bench(store, recipe)
    longest = settings["max_cost"] * settings["model"]["epochs"]
    space = {name: _distribution(name, Range(**each), longest) for name, each in sorted(settings["ranges"].items())}
    # The sampler is seeded and sees the same results again, so more trials replay the cached ones first.
    search = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=6, multivariate=True))
    trials = []
    for _ in range(settings["trials"]):
        trial = search.ask(space)
        chosen = {name: _plain(value, settings["ranges"][name]) for name, value in trial.params.items()}
        result = bench.trial(chosen)
        if result.failure and result.retry:
            return Made(bench.made, failure=result.failure, retry=True)
        distance, cost = result.facts.get("distance"), result.facts.get("cost")
        outcome = "diverged" if result.failure else "over_cost" if result.facts["cost"] > settings["max_cost"] else "ok"
        # Distances are at most 1, so any trial within the cap beats any beyond it, and those lean towards it.
        search.tell(trial, {"ok": distance, "over_cost": 1 + (cost or 0), "diverged": 1e6}[outcome])
        trials.append({"settings": chosen, "distance": distance, "cost": cost, "outcome": outcome})
    best = trials[search.best_trial.number]
    if best["outcome"] == "diverged":
        return Made(bench.made, failure="every tuning trial diverged; lower its ranges")
    within = best["outcome"] == "ok"
    best["outcome"] = "chosen" if within else "chosen_over_cost"
    return Made({"chosen": best["settings"], "within_cost": within, "trials": trials} | bench.made)


def _distribution(name: str, values: Range, longest: float) -> optuna.distributions.BaseDistribution:
    if values.choices is not None:
        return optuna.distributions.CategoricalDistribution(range(len(values.choices)))
    assert values.low is not None and values.high is not None
    low, high = values.low, values.high
    if name.rpartition(".")[2] == "epochs":  # spend no trial on more passes than the cap on cost could allow
        high = max(low, min(high, longest))
    if values.whole:
        return optuna.distributions.IntDistribution(int(low), math.floor(high), values.log)
    return optuna.distributions.FloatDistribution(low, high, values.log)


def _plain(value: Any, values: dict[str, Any]) -> Any:
    """Four digits, so that the settings in a report are exactly those that ran."""
    if values["choices"] is not None:
        return values["choices"][value]
    return min(max(float(f"{value:.4g}"), values["low"]), values["high"]) if isinstance(value, float) else value


class _Bench:
    """The tuning seeds' Full models, and the mean output of their Gold models."""

    def __init__(self, store: Store, recipe: Recipe) -> None:
        self._store, self._recipe, self._method = store, recipe, method_of(store, recipe)
        self._fulls = [self._stored(key) for key in recipe.inputs["full"]]
        shadows = zip(self._fulls, recipe.inputs.get("shadows", ()), strict=False)
        self._attacks = {full.key: attack_of(store, key) for full, key in shadows}
        self._gold: dict[str, list[Probabilities]] = {}  # by split
        self._gold_rows: dict[str, int] = {}
        self.made: dict[str, Any] = {"trial_keys": []}  # for the record, since no plan can list them
        for stack in stacks(store, [self._stored(key) for key in recipe.inputs["gold"]]):
            for gold, found in zip(stack.recipes, _probabilities(stack, self._loaded(stack)), strict=True):
                self._gold.setdefault(gold.inputs["split"], []).append(found)
                self._gold_rows[gold.inputs["split"]] = store.manifest(gold.key).facts["processed"]

    def trial(self, chosen: dict[str, Any]) -> Manifest:
        trial = Recipe("trial", {"method": self._recipe.settings["method"], "chosen": chosen}, self._recipe.inputs)
        if trial.key not in self.made["trial_keys"]:
            self.made["trial_keys"].append(trial.key)
        if not self._store.has(trial.key):
            try:
                made = self._scored(self._method.with_settings(chosen))
            except DamagedError:
                raise
            except (Exception, SystemExit) as error:
                made = Made.raised(error)
            self._store.put(
                trial.key, Manifest(made.facts, recipe=trial.content, failure=made.failure, retry=made.retry)
            )
        return self._store.manifest(trial.key)

    def _scored(self, method: Method) -> Made:
        """The total variation from Gold's mean probabilities, averaged over rows, then parts, then seeds."""
        distances, costs = [], []
        for stack in stacks(self._store, self._fulls, alone=not method.stacks):
            ensemble = sisa_full(method, stack) if isinstance(method, Sisa) else self._loaded(stack)
            ensemble.processed[:] = 0
            attacks = [self._attacks[full.key] for full in stack.recipes if self._attacks]
            method.unlearn(ensemble, stack.request(attacks))
            splits = [full.inputs["split"] for full in stack.recipes]
            costs += [
                rows / self._gold_rows[split] for rows, split in zip(ensemble.processed.tolist(), splits, strict=True)
            ]
            for ours, split in zip(_probabilities(stack, ensemble), splits, strict=True):
                gold = (np.mean(part, axis=0) for part in zip(*self._gold[split], strict=True))
                distances.append(np.mean([abs(p - q).sum(1).mean() / 2 for p, q in zip(ours, gold, strict=True)]))
        if not np.isfinite(distances).all():
            return Made(failure=DIVERGED)
        return Made({"distance": float(np.mean(distances)), "cost": float(np.mean(costs))})

    def _stored(self, key: str) -> Recipe:
        content = self._store.manifest(key).recipe
        return replace(self._recipe, step=content["step"], settings=content["settings"], inputs=content["inputs"])

    def _loaded(self, stack: Stack) -> Ensemble:
        return stack.resumed([weights_of(self._store, recipe.key, stack.device) for recipe in stack.recipes])


def _probabilities(stack: Stack, ensemble: Ensemble) -> list[Probabilities]:
    per_model = zip(*(ensemble.logits(stack.rows(part)) for part in _PARTS), strict=True)
    with np.errstate(invalid="ignore", over="ignore"):
        return [[softmax(logits, axis=1) for logits in parts if len(logits)] for parts in per_model]
