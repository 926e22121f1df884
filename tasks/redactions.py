"""The steps of a redaction experiment: the Remove model, and Class Clown on chosen points of Full."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from unlearnlab._seeds import stream
from unlearnlab.methods.redactor import Redactor
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.rows import Index, Rows
from unlearnlab.models.trainer import fit
from unlearnlab.store.artifacts import Store
from unlearnlab.study.recipe import Recipe
from unlearnlab.study.redaction import Redaction
from unlearnlab.tasks.made import Made
from unlearnlab.tasks.outputs import DIVERGED, weights_of
from unlearnlab.tasks.problem import problem_of
from unlearnlab.tasks.shadows import attack_of
from unlearnlab.tasks.stack import Stack

_NO_ONE_ELSE = "the points' identities hold every training row of a class; lower redaction.points"
_UNDETECTED = "the attack detects no training point, so there is nothing to redact; raise model.epochs"


def remove(store: Store, recipe: Recipe) -> Made:
    """A model trained without the points' identities, and its logits on the points."""
    bench = _Bench(store, recipe)
    model, others = bench.stack.fresh(), bench.others(bench.points)
    if not bench.points.sizes[0] or not np.isin(bench.points.labels[0], others.labels[0]).all():
        return Made(failure=_NO_ONE_ELSE if bench.points.sizes[0] else _UNDETECTED)
    fit(model, others, bench.stack.training.epochs, bench.stack.training)
    logits = model.logits(bench.points)[0]
    return Made({"logits": logits.tolist()}) if np.isfinite(logits).all() else Made(failure=DIVERGED)


def redact(store: Store, recipe: Recipe) -> Made:
    bench = _Bench(store, recipe)
    if not bench.points.sizes[0]:
        return Made(failure=_UNDETECTED)
    if bench.settings.sequence and not np.isin(bench.points.labels[0], bench.others(bench.points).labels[0]).all():
        return Made(failure=_NO_ONE_ELSE)
    rows = list(_Experiment(store, recipe, bench).rows())
    if not all(np.isfinite(row["confidence_after"]) for row in rows):
        return Made(failure=DIVERGED)
    return Made({"rows": rows})


class _Bench:
    """The chosen points, in their order of arrival."""

    def __init__(self, store: Store, recipe: Recipe) -> None:
        self.problem = problem = problem_of(store, recipe.inputs["split"])
        self.stack = Stack([recipe], [problem])
        self.settings = Redaction.model_validate(recipe.settings["redaction"])
        ranked = store.table(recipe.inputs["vulnerability"], "points.parquet")
        self._training, rng = ranked["index"].to_numpy(), stream(recipe.settings["choice"], "points")
        self.points = Rows.of(self.stack.examples, [self._chosen(self._training, ranked["confidence"].to_numpy(), rng)])

    def others(self, points: Rows) -> Rows:
        """The training rows of everyone who has none of these points."""
        person = self.problem.person
        return Rows.of(self.stack.examples, [self._training[~np.isin(person[self._training], person[points.index[0]])]])

    def _chosen(self, rows: Index, confidence: np.ndarray, rng: np.random.Generator) -> Index:
        order = np.argsort(-confidence) if self.settings.choose == "vulnerable" else rng.permutation(len(rows))
        detected = rows[order[confidence[order] > 0]]
        labels, rank = self.problem.encoded.label[detected], np.zeros(len(detected), np.int64)
        for label in np.unique(labels):
            rank[labels == label] = np.arange((labels == label).sum())
        return rng.permutation(detected[np.argsort(rank, kind="stable")[: self.settings.points]])


class _Experiment:
    def __init__(self, store: Store, recipe: Recipe, bench: _Bench) -> None:
        self._bench, self._settings, stack = bench, bench.settings, bench.stack
        self._full = stack.resumed([weights_of(store, recipe.inputs["full"], stack.device)])
        self._stop = attack_of(store, recipe.inputs["shadow"])
        self._judges = [attack_of(store, key) for key in recipe.inputs["judges"]]
        self._request = stack.request([self._stop])
        test = stack.rows("test")
        self._test = test.sample(self._settings.test_rows or test.sizes, self._full.streams("test rows"))
        self._training = store.manifest(recipe.inputs["full"])
        self._removed = store.manifest(recipe.inputs["remove"]).facts["logits"] if "remove" in recipe.inputs else None

    def rows(self) -> Iterator[dict[str, Any]]:
        points, start = self._bench.points, float(self._full.accuracy(self._test)[0])
        everyone, labels, before = np.arange(points.sizes[0]), points.labels[0], self._full.logits(points)[0]
        after, turns = before.copy(), []
        for places in [everyone] if self._settings.sequence else everyone[:, None]:
            model = self._full.copy(f"redaction {places[0]}")
            turns += [(places[own], facts) for own, facts in self._turns(model, points.picked([places]))]
            after[places] = model.logits(points.picked([places]))[0]  # in a sequence, when all is done
        models = {"target": before, "remove": self._removed and np.array(self._removed), "redact": after}
        columns = self._bench.problem.named(points.index[0])
        columns |= {"confidence_before": self._stop(before, labels), "confidence_after": self._stop(after, labels)}
        for name, logits in models.items():
            if self._judges and logits is not None:
                judged = np.stack([judge(logits, labels) for judge in self._judges])
                columns |= {name: judged.mean(0), f"{name}_in": (judged > 0).mean(0)}
        lists = {name: values.tolist() for name, values in columns.items()}
        for turn, (places, facts) in enumerate(turns, start=1):
            for place in places:
                own = {name: values[place] for name, values in lists.items()}
                yield {"turn": turn, **own, "redacted": own["confidence_after"] < 0, "accuracy_before": start, **facts}

    def _turns(self, model: Ensemble, points: Rows) -> Iterator[tuple[Index, dict[str, Any]]]:
        """Tracking test accuracy is no part of the method, so it is neither timed nor charged."""
        request = replace(self._request, retain=self._bench.others(points), forget=points)
        start, charged = time.perf_counter(), int(model.processed[0])
        for turn in Redactor(self._settings.method, model, request).work():
            seconds, rows = time.perf_counter() - start, int(model.processed[0]) - charged
            returned = turn.returned if self._settings.method.rechecks else None  # with no re-check, no one looked
            facts = {"epochs": turn.epochs, "returned": returned, "recovered": turn.recovered, "seconds": seconds}
            facts |= {"training_seconds": self._training.seconds, "cost": rows / self._training.facts["processed"]}
            yield turn.points, facts | {"accuracy": float(model.accuracy(self._test)[0])}
            start, charged = time.perf_counter(), int(model.processed[0])
