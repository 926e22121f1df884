"""The stage that tunes a method: Optuna searches its ranges for the settings that come closest to Gold."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import scipy
from pydantic import Field

from unlearnlab._settings import Settings
from unlearnlab.audit.closeness import Outputs, energy_distance, gap_to_mean
from unlearnlab.methods.catalog import steps_of
from unlearnlab.methods.method import Method, Range
from unlearnlab.methods.retrain import Retrain
from unlearnlab.methods.sisa import Sisa
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.stages.keys import Key, ShadowKey, TuningKey
from unlearnlab.stages.on_models import OnModel, PlannedMethod, PlannedModel
from unlearnlab.stages.output import DIVERGED, Output
from unlearnlab.stages.stack import Stack, stacks
from unlearnlab.stages.stage import Stage, put
from unlearnlab.stages.train import Train
from unlearnlab.stages.unlearn import resumed, sisa_full
from unlearnlab.store.artifacts import Store

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

TUNING_PARTS = ("forget", "retain_probe", "validation")  # never test
_OPTUNA = "5.1.0"  # the version that format 1 pinned and did not name; a key names any other
_SHARE_OF_LEAK = 0.9  # if it has a control. The rest keeps a ruined model, which leaks nothing, from winning.
Judge = Callable[[Method], Output]  # gives the facts `distance` and `cost`


class Tune(Settings):
    """A search of each method's ranges, for the settings whose models come closest to retraining from scratch."""

    trials: int = Field(20, ge=1, le=10_000, description="How many settings to try, for each method that has ranges.")
    max_cost: float = Field(
        0.25,
        gt=0,
        description="The most rows that a method may process, as a share of those that training Gold does. A trial "
        "that costs more loses to any that does not.",
    )
    seeds: int = Field(4, ge=1, le=64, description="How many forget sets each trial is scored on.")
    objective: Literal["mean", "energy"] = Field(
        "mean",
        description="What to minimise. `mean` is one model's gap to Gold's mean output; `energy` compares "
        "distributions of outputs, which unlearns more models and sees more of a leak.",
    )

    @property
    def fulls(self) -> int:
        """The Full models of each tuning seed. It takes several to see how a method's results vary."""
        return 4 if self.objective == "energy" else 1

    def distance(
        self, ours: Sequence[Outputs], gold: Sequence[Outputs], unexposed: Sequence[Outputs] = (), exact: bool = False
    ) -> float:
        """Of one tuning seed's models. `unexposed` are what the method makes of Gold's, if it needs no forget rows.

        A method differs from Gold in harmless ways too, which would drown a leak. Its own unexposed models share those.
        """
        if self.objective == "mean":
            return gap_to_mean(ours, gold)
        overall = energy_distance(ours, gold)
        if exact:
            return overall
        leak = energy_distance(*([each[:1] for each in models] for models in (ours, unexposed or gold)))
        share = _SHARE_OF_LEAK if unexposed else 0.5
        return share * leak + (1 - share) * overall


@dataclass(frozen=True, eq=False)
class Tuning(Stage[TuningKey]):
    name = verb = "tune"
    child_flow = "unlearn"

    full: list[Any]  # `tune.fulls` jobs for each tuning seed; each subclass names their stage
    gold: list[Any]
    shadows: list[ShadowKey]  # one for each Full, if the method stops on an attack
    method: PlannedMethod
    ranges: dict[str, Range]
    tune: Tune

    @property
    def model(self) -> PlannedModel:
        model: PlannedModel = self.full[0].model
        return model

    def settings(self) -> dict[str, Any]:
        search = {"method": self.method.content, "ranges": {name: each.keyed() for name, each in self.ranges.items()}}
        sampler = {} if version("optuna") == _OPTUNA else {"optuna": version("optuna")}
        return self.model.keyed | self.model.revision | search | self.tune.keyed() | sampler

    @property
    def on_cuda(self) -> bool:
        return self.model.machine.cuda

    @property
    def longest(self) -> float:
        """The most epochs that the cap on cost could allow."""
        return math.inf

    def _most(self, setting: str) -> float:
        """No trial is spent on a longer run than the cap on cost could allow."""
        if setting == "budget" and isinstance(self.method.settings, Retrain):
            return self.tune.max_cost
        return self.longest if setting.rpartition(".")[2] == "epochs" else math.inf

    def judge(self, store: Store) -> AbstractContextManager[Judge]:
        raise NotImplementedError

    def run(self, store: Store) -> Output:
        with self.judge(store) as judge:
            return self._searched(store, judge)

    def _trial(self, store: Store, judge: Judge, chosen: dict[str, Any]) -> Key:
        trial = _Trial(self.full, self.gold, self.shadows, self.method, chosen, self.tune.objective)
        if not store.has(trial.key):
            method = self.method.ready(store)
            try:
                output = judge(method.with_settings(chosen))
            except (Exception, SystemExit) as error:
                output = Output.raised(error)
            put(store, trial, output, 0)
        return trial.key

    def _searched(self, store: Store, judge: Judge) -> Output:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        space = {name: _distribution(each, self._most(name)) for name, each in sorted(self.ranges.items())}
        # The sampler is seeded and sees the same results again, so more trials replay the cached ones first.
        search = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=6, multivariate=True))
        trials: list[dict[str, Any]] = []
        used: dict[str, list[str]] = {"trial_keys": []}  # for the record, since no plan can list them
        for _ in range(self.tune.trials):
            trial = search.ask(space)
            chosen = {name: _plain(value, self.ranges[name]) for name, value in trial.params.items()}
            if (key := self._trial(store, judge, chosen)) not in used["trial_keys"]:
                used["trial_keys"].append(key)
            result = store.manifest(key)
            if result.failure and result.retry:
                return Output(used, failure=result.failure, retry=True)
            distance = result.facts.get("distance")
            cost = result.facts.get("cost")
            outcome = "diverged" if cost is None else "over_cost" if cost > self.tune.max_cost else "ok"
            # Distances are at most 1, so any trial within the cap beats any beyond it, and those lean towards it.
            search.tell(trial, {"ok": distance, "over_cost": 1 + (cost or 0), "diverged": 1e6}[outcome])
            trials.append({"settings": chosen, "distance": distance, "cost": cost, "outcome": outcome})
        best = trials[search.best_trial.number]
        if best["outcome"] == "diverged":
            return Output(used, failure="every tuning trial diverged; lower its ranges")
        within = best["outcome"] == "ok"
        best["outcome"] = "chosen" if within else "chosen_over_cost"
        return Output({"chosen": best["settings"], "within_cost": within, "trials": trials} | used)


@dataclass(frozen=True, eq=False)
class TuneMethod(Tuning):
    step = "tune"

    full: list[Train]
    gold: list[Train]

    @property
    def longest(self) -> float:
        return self.tune.max_cost * self.model.built_in.epochs

    def judge(self, store: Store) -> AbstractContextManager[Judge]:
        return nullcontext(_StackJudge(store, self).scored)


@dataclass(frozen=True, eq=False)
class _Trial(Stage[Key]):
    """One setting's score. The search makes these as it goes."""

    name = "tune"
    step = "trial"

    full: list[OnModel[Key]]
    gold: list[OnModel[Key]]
    shadows: list[ShadowKey]
    method: PlannedMethod
    chosen: dict[str, Any]
    objective: str

    def settings(self) -> dict[str, Any]:
        newer = {} if self.objective == "mean" else {"objective": self.objective}
        return self.full[0].model.revision | {"method": self.method.content, "chosen": self.chosen} | newer


def _distribution(values: Range, most: float) -> "BaseDistribution":
    from optuna import distributions

    if values.choices is not None:
        return distributions.CategoricalDistribution(range(len(values.choices)))
    assert values.low is not None and values.high is not None
    high = max(values.low, min(values.high, most))
    if values.whole:
        return distributions.IntDistribution(int(values.low), math.floor(high), values.log)
    return distributions.FloatDistribution(values.low, high, values.log)


def _plain(value: Any, values: Range) -> Any:
    """Four digits, so that the settings in a report are exactly those that ran."""
    if values.choices is not None:
        return values.choices[value]
    assert values.low is not None and values.high is not None
    return min(max(float(f"{value:.4g}"), values.low), values.high) if isinstance(value, float) else value


class _StackJudge:
    """Scores settings on the tuning seeds' Full models, against their Gold models."""

    def __init__(self, store: Store, job: TuneMethod) -> None:
        self._store = store
        self._job = job
        self._attacks = {full.key: shadow.attack(store) for full, shadow in zip(job.full, job.shadows, strict=False)}
        self._gold = self._of_gold()
        self._gold_rows = {gold.split: gold.key.facts(store)["processed"] for gold in job.gold}

    def _of_gold(self, method: Method | None = None) -> dict[str, list[Outputs]]:
        """By split: the outputs of Gold's models, after `method` if there is one. They have nobody to forget."""
        outputs: dict[str, list[Outputs]] = {}
        for stack in stacks(self._store, self._job.gold, alone=bool(method and not method.stacks)):
            ensemble = resumed(stack, [gold.key for gold in stack.jobs])
            if method:
                method.unlearn(ensemble, stack.request())
            for gold, each in zip(stack.jobs, _probabilities(stack, ensemble), strict=True):
                outputs.setdefault(gold.split, []).append(each)
        return outputs

    def scored(self, method: Method) -> Output:
        """The distance and the cost, each averaged over the tuning seeds."""
        outputs: dict[str, list[Outputs]] = {}  # by split
        costs = []
        for stack in stacks(self._store, self._job.full, alone=not method.stacks):
            fulls = [full.key for full in stack.jobs]
            ensemble = sisa_full(method, stack) if isinstance(method, Sisa) else resumed(stack, fulls)
            ensemble.processed[:] = 0
            method.unlearn(ensemble, stack.request([self._attacks[full] for full in fulls if self._attacks]))
            processed = ensemble.processed.tolist()
            for full, rows, ours in zip(stack.jobs, processed, _probabilities(stack, ensemble), strict=True):
                outputs.setdefault(full.split, []).append(ours)
                # No setting changes what a shadow model costs, so the cap leaves that out.
                shadow = self._attacks[full.key].processed if self._attacks else 0
                costs.append((rows - shadow) / self._gold_rows[full.split])
        tune = self._job.tune
        steps = steps_of(method)
        exact = isinstance(method, Retrain | Sisa)
        controlled = tune.objective == "energy" and not exact and all(step.retain_only for step in steps)
        unexposed = self._of_gold(method) if controlled else {}
        distances = [
            tune.distance(ours, self._gold[split], unexposed.get(split, ()), exact) for split, ours in outputs.items()
        ]
        if not np.isfinite(distances).all():
            return Output(failure=DIVERGED)
        return Output({"distance": float(np.mean(distances)), "cost": float(np.mean(costs))})


def _probabilities(stack: Stack[Train], ensemble: Ensemble) -> list[Outputs]:
    """A regression gives its predictions in their place."""
    per_model = zip(*(ensemble.logits(stack.rows(part)) for part in TUNING_PARTS), strict=True)
    if stack.examples.classes == 1:
        return [[predictions for predictions in parts if len(predictions)] for parts in per_model]
    with np.errstate(invalid="ignore", over="ignore"):
        return [[scipy.special.softmax(logits, axis=1) for logits in parts if len(logits)] for parts in per_model]
