"""The stages of the experiments of Felps et al. (2020): ranking Full's points, Remove, and redacting chosen points."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from unlearnlab._seeds import stream
from unlearnlab._settings import Settings
from unlearnlab.methods.redactor import Redacting, Redactor
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.rows import Index, Rows
from unlearnlab.models.trainer import fit
from unlearnlab.stages.keys import Key, ModelKey, RankingKey, ShadowKey
from unlearnlab.stages.on_models import OnModel
from unlearnlab.stages.output import DIVERGED, Output
from unlearnlab.stages.stack import stacks
from unlearnlab.stages.unlearn import resumed
from unlearnlab.store.artifacts import Store, parquet

_NO_ONE_ELSE = "the points' identities hold every training row of a class; lower redaction.points"
_UNDETECTED = "the attack detects no training point, so there is nothing to redact; raise model.epochs"


class Redaction(Settings):
    """The experiments of Felps et al. (2020), in which Class Clown redacts single training rows, called points."""

    points: int = Field(
        200, ge=1, le=100_000, description="How many points to redact. They are taken evenly from the classes."
    )
    choose: Literal["random", "vulnerable"] = Field(
        "random", description="Which of the points that the attack detects to take: any, or those that it is surest of."
    )
    sequence: bool = Field(False, description="Redact them all from one model, and not each from its own copy of Full.")
    attacks: int = Field(0, ge=0, le=1_000, description="How many independent shadow attacks judge the result.")
    remove: bool = Field(
        False, description="Also train the paper's Remove model, which never sees the people whose points these are."
    )
    test_rows: int | None = Field(None, ge=1, description="Track accuracy on this many test rows, and not on all.")
    method: Redacting = Field(Redacting(), description="How each point is redacted: the settings of `class_clown`.")


@dataclass(frozen=True, eq=False)
class RankPoints(OnModel[RankingKey]):
    """The shadow attacks' mean confidence in each of Full's training points."""

    name = "attack"
    step = "vulnerability"
    verb = "rank the points of"

    full: ModelKey
    shadows: list[ShadowKey]

    def run(self, store: Store) -> Output:
        (stack,) = stacks(store, [self])
        (split,) = stack.splits
        rows = stack.rows("retain") + stack.rows("forget")
        index = rows.index[0]
        logits = stack.loaded([self.full]).logits(rows)[0]
        confidence = np.mean([shadow.attack(store)(logits, rows.labels[0]) for shadow in self.shadows], axis=0)
        columns = {"index": index, "row": split.number[index], **split.named(index), "part": split.part[index]}
        return Output(
            files={"points.parquet": parquet(pa.table(columns | {"confidence": confidence}).sort_by("index"))}
        )


@dataclass(frozen=True, eq=False)
class OnPoints(OnModel[Key]):
    vulnerability: RankingKey
    redaction: Redaction
    choice: int  # the seed that chooses the points


@dataclass(frozen=True, eq=False)
class TrainRemove(OnPoints):
    """A model trained without the points' identities, and its logits on the points."""

    name = verb = child_flow = "train"
    step = "remove"

    def settings(self) -> dict[str, Any]:
        points = self.redaction.keyed(include={"points", "choose"})
        return super().settings() | {"redaction": points, "choice": self.choice}

    def run(self, store: Store) -> Output:
        chosen = _ChosenPoints(store, self)
        if failure := chosen.obstacle(together=True):
            return Output(failure=failure)
        model = chosen.stack.fresh()
        fit(model, chosen.others(chosen.points), chosen.stack.training.epochs, chosen.stack.training)
        logits = model.logits(chosen.points)[0]
        return Output({"logits": logits.tolist()}) if np.isfinite(logits).all() else Output(failure=DIVERGED)


@dataclass(frozen=True, eq=False)
class Redact(OnPoints):
    """Class Clown on the chosen points."""

    name = "unlearn"
    step = verb = "redact"

    full: ModelKey
    shadow: ShadowKey  # the attack that it stops on
    judges: list[ShadowKey]
    remove: Key | None

    def settings(self) -> dict[str, Any]:
        own = {"redaction": self.redaction.keyed(), "method_version": self.redaction.method.redactor_version}
        return super().settings() | self.model.revision | own | {"choice": self.choice}

    def run(self, store: Store) -> Output:
        chosen = _ChosenPoints(store, self)
        if failure := chosen.obstacle(together=self.redaction.sequence):
            return Output(failure=failure)
        rows = list(_Experiment(store, self, chosen).rows())
        finite = all(np.isfinite(row["confidence_after"]) for row in rows)
        return Output({"rows": rows}) if finite else Output(failure=DIVERGED)


class _ChosenPoints:
    """The points to redact, in their order of arrival."""

    def __init__(self, store: Store, job: OnPoints) -> None:
        (self.stack,) = stacks(store, [job])
        (self.split,) = self.stack.splits
        ranked = job.vulnerability.points(store)
        self._training = ranked["index"].to_numpy()
        confidence = ranked["confidence"].to_numpy()
        rng = stream(job.choice, "points")
        order = np.argsort(-confidence) if job.redaction.choose == "vulnerable" else rng.permutation(len(confidence))
        detected = self._training[order[confidence[order] > 0]]
        labels = self.split.encoded.label[detected]
        rank = np.zeros(len(detected), np.int64)  # within its class
        for label in np.unique(labels):
            rank[labels == label] = np.arange((labels == label).sum())
        taken = detected[np.argsort(rank, kind="stable")[: job.redaction.points]]
        self.points = Rows.of(self.stack.examples, [rng.permutation(taken)])

    def others(self, points: Rows) -> Rows:
        """The training rows of everyone who has none of these points."""
        person = self.split.person
        return Rows.of(self.stack.examples, [self._training[~np.isin(person[self._training], person[points.index[0]])]])

    def obstacle(self, together: bool) -> str | None:
        """Why the points cannot leave a model, if they cannot."""
        if not self.points.sizes[0]:
            return _UNDETECTED
        if together and not np.isin(self.points.labels[0], self.others(self.points).labels[0]).all():
            return _NO_ONE_ELSE
        return None


class _Experiment:
    def __init__(self, store: Store, job: Redact, chosen: _ChosenPoints) -> None:
        self._chosen = chosen
        self._settings = job.redaction
        self._full = resumed(chosen.stack, [job.full])
        self._stop = job.shadow.attack(store)
        self._judges = [judge.attack(store) for judge in job.judges]
        self._request = chosen.stack.request([self._stop])
        test = chosen.stack.rows("test")
        self._test = test.sample(self._settings.test_rows or test.sizes, self._full.streams("test rows"))
        self._training = store.manifest(job.full)
        self._removed = np.array(job.remove.facts(store)["logits"]) if job.remove else None

    def rows(self) -> Iterator[dict[str, Any]]:
        points = self._chosen.points
        labels = points.labels[0]
        start = float(self._full.accuracy(self._test)[0])
        everyone = np.arange(points.sizes[0])
        before = self._full.logits(points)[0]
        after = before.copy()
        turns = []
        for places in [everyone] if self._settings.sequence else everyone[:, None]:
            model = self._full.copy(f"redaction {places[0]}")
            turns += [(places[own], facts) for own, facts in self._turns(model, points.picked([places]))]
            after[places] = model.logits(points.picked([places]))[0]  # in a sequence, when all is done
        columns = self._chosen.split.named(points.index[0])
        columns |= {"confidence_before": self._stop(before, labels), "confidence_after": self._stop(after, labels)}
        for name, logits in {"target": before, "remove": self._removed, "redact": after}.items():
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
        request = replace(self._request, retain=self._chosen.others(points), forget=points)
        began = time.perf_counter()
        charged = int(model.processed[0])
        for turn in Redactor(self._settings.method, model, request).work():
            facts = {
                "seconds": time.perf_counter() - began,
                "cost": (int(model.processed[0]) - charged) / self._training.facts["processed"],
                "epochs": turn.epochs,
                "returned": turn.returned if self._settings.method.rechecks else None,  # else no one looked
                "recovered": turn.recovered,
                "training_seconds": self._training.seconds,
            }
            yield turn.points, facts | {"accuracy": float(model.accuracy(self._test)[0])}
            began = time.perf_counter()
            charged = int(model.processed[0])
