"""The stage that computes a model's metrics from stored answers."""

import math
import traceback
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from typing import Any, Self

import numpy as np

from unlearnlab._errors import InputError
from unlearnlab.audit.arrays import Bools, Floats
from unlearnlab.audit.evaluated import Evaluated, Predictions, Relearnt
from unlearnlab.audit.fairness import usual_positive
from unlearnlab.audit.metric_settings import Asked
from unlearnlab.audit.metrics import METRICS, values_of
from unlearnlab.audit.questions import part_of, utility_of
from unlearnlab.audit.utility import row_utilities
from unlearnlab.data.tables.settings import TableData
from unlearnlab.models import code
from unlearnlab.models.rows import Index
from unlearnlab.stages.ask_for_metrics import RELEARNT
from unlearnlab.stages.groups import Groups, groups_of
from unlearnlab.stages.keys import AnswersKey, Key, SplitKey
from unlearnlab.stages.output import Output
from unlearnlab.stages.split_data import Members, SplitData, load_split
from unlearnlab.stages.stage import Stage
from unlearnlab.store.artifacts import Store, StoreError
from unlearnlab.store.keys import digest_of

_version = cache(version)


@dataclass(frozen=True, eq=False)
class MeasureModel(Stage[Key]):
    """All of a study's metrics, for one model of one seed."""

    name = "attack"
    step = verb = "measure"
    block_size = 64

    split: SplitKey
    members: Members  # Full's, which are the rows to forget
    # By model, gold and full: its logits, and then what it gave `AskForMetrics`, if it was asked.
    answers: dict[str, list[AnswersKey]]
    asked: Asked
    own: tuple[dict[str, Any], ...]  # the content of the user's metrics when the study was planned
    table: TableData | None  # where the groups are

    def settings(self) -> dict[str, Any]:
        asked = self.asked
        fitted = {"sklearn": _version("scikit-learn")} if "mia_efficacy" in asked.built_in else {}
        gaps = {"gaps_version": 2} if asked.groups else {}
        own = {"metrics": [*asked.built_in, *self.own], "groups": asked.groups, "positive": asked.positive}
        return own | fitted | gaps

    @property
    def group(self) -> Hashable:
        return digest_of([self.own, [each.function for each in self.asked.own]])

    @classmethod
    def run_together(cls, store: Store, jobs: Sequence[Self]) -> Iterator[Output]:
        if tuple(each.content() for each in jobs[0].asked.own) != jobs[0].own:
            raise InputError("metrics: the code or files of one changed while the study was running; run it again")
        load = cache(code.load)
        groups = cache(groups_of)
        return (job.measured(store, groups(store, job.split, job.table, job.asked.groups), load) for job in jobs)

    def measured(self, store: Store, groups: Groups, load: Callable[[str], Callable[..., object]]) -> Output:
        split = load_split(store, self.split)

        def evaluated() -> dict[str, Evaluated]:
            return {role: self._evaluated(store, split, groups, keys) for role, keys in self.answers.items()}

        values: dict[str, float] = {}
        models = evaluated()
        for name in self.asked.built_in:
            values |= values_of(name, METRICS[name].function, models["model"], models)
        for own in self.asked.own:
            models = evaluated()  # arrays of its own, which it may change
            try:
                values |= values_of(own.name, load(own.function), models["model"], models, **own.arguments())
            except StoreError:
                raise
            except (Exception, SystemExit) as error:
                return Output(failure=_failure(own.name, own.function, error), retry=True)
        return Output({"values": list(values.items())})  # a list, since a manifest need not keep a mapping's order

    def _evaluated(self, store: Store, split: SplitData, groups: Groups, keys: list[AnswersKey]) -> Evaluated:
        @cache
        def arrays() -> dict[str, Floats]:
            return {name: each for key in keys for name, each in key.arrays(store).items()}

        def read(part: str) -> Predictions:
            stored, chosen = self._where(split, part)
            rows = split.rows[stored][chosen]
            given = arrays().get(utility_of(stored))
            found = _predictions(split, rows, part_of(arrays(), stored)[chosen])
            found = found if given is None else replace(found, utilities=given[chosen])
            return replace(found, groups={name: values[rows] for name, values in groups.items()})

        accuracy = dict(keys[0].facts(store).get("accuracy", {}))
        for part in ("test", "forgotten_test") if accuracy and split.forgotten_classes else ():
            right = read(part).utilities
            accuracy[part] = float(right.mean()) if len(right) else math.nan
        positive = self.asked.positive
        relearnt = keys[-1].facts(store).get(RELEARNT)
        return Evaluated(
            accuracy,
            read,
            list(split.classes),
            usual_positive(split.classes) if positive is None else split.classes.index(positive),
            Relearnt(**relearnt) if relearnt else None,
        )

    def _where(self, split: SplitData, part: str) -> tuple[str, Bools]:
        """The stored part that has these rows, and which of its rows they are."""
        if part == "retain":
            return "retain_probe", np.ones(len(split.rows["retain_probe"]), bool)
        if part == "forget":
            return "candidates", np.isin(split.rows["candidates"], split.members(self.members))
        forgotten = np.isin(split.encoded.label[split.rows["test"]], split.forgotten_classes)
        return "test", ~forgotten if part == "test" else forgotten


def _predictions(split: SplitData, rows: Index, outputs: Floats) -> Predictions:
    """A regression's numbers are given in its label's own unit."""
    encoded = split.encoded
    identities = encoded.identity[rows]
    if outputs.ndim == 1:
        return Predictions(outputs, None, identities, np.full(len(rows), np.nan))
    labels = encoded.label[rows]
    utilities = row_utilities(outputs, labels).astype(np.float64)
    if target := encoded.encoder and encoded.encoder.target:
        outputs, labels = (each.astype(np.float64) * target.deviation + target.mean for each in (outputs[:, 0], labels))
    return Predictions(outputs, labels, identities, utilities)


def _failure(name: str, reference: str, error: BaseException) -> str:
    frames = [
        each for each in traceback.extract_tb(error.__traceback__) if each.filename == reference.rpartition(":")[0]
    ]
    where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"the metric {name} raised {type(error).__name__}: {error}{where}; correct it, or take it out of `metrics`"
