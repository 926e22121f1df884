"""The ε that DP-SGD or a certified method promises for a forgotten row, as a metric and as notes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unlearnlab.audit.judging import CONTROLS
from unlearnlab.audit.one_run import EPSILON
from unlearnlab.audit.reason import listed
from unlearnlab.methods.catalog import steps_of
from unlearnlab.methods.custom import Custom
from unlearnlab.methods.method import Method
from unlearnlab.methods.noisy_finetune import NoisyFinetune
from unlearnlab.methods.retrain import Retrain
from unlearnlab.methods.sisa import Sisa
from unlearnlab.models.accounting import Promise
from unlearnlab.models.external import ExternalModel
from unlearnlab.models.private import Private
from unlearnlab.stages.keys import SplitKey
from unlearnlab.stages.split_data import load_split
from unlearnlab.store.artifacts import Store
from unlearnlab.study.plan import CellPlan
from unlearnlab.study.settings import Study

_CONDITIONS = (
    "A promised ε is a theorem's bound, not a measurement. It takes the data's classes, categories and columns with "
    "gaps as public, and the seed of the noise as secret, which in a study it is not."
)


@dataclass(frozen=True)
class _Guarantee:
    promise: Promise
    trained: float | None = None  # DP-SGD's epochs. Without them it is noisy_finetune's, for the whole forget set.

    def for_person(self, rows: int) -> Promise:
        return self.promise.for_group(rows) if self.trained else self.promise


def promised(store: Store, cell: CellPlan, method: str) -> dict[str, float]:
    """Where two theorems hold, it is the smaller ε."""
    epsilons = [each.promise.epsilon for each in _guarantees(store, cell, method)]
    return {"epsilon": min(epsilons)} if epsilons else {}


def guarantee_notes(store: Store, cell: CellPlan, rows: dict[str, list[dict[str, Any]]]) -> Iterator[str]:
    """`rows` are those of the cell's views."""
    study = cell.cell.study
    standing = list(dict.fromkeys(row["method"] for row in rows.get("metrics", ())))
    covered: dict[_Guarantee, list[str]] = defaultdict(list)
    for name in standing:
        for guarantee in _guarantees(store, cell, name):
            covered[guarantee].append(name)
    most = _most_rows(store, cell) if any(each.trained for each in covered) else 1
    for guarantee, names in covered.items():
        yield _of_training(study, guarantee, names, most) if guarantee.trained else _of_noisy_steps(guarantee, names)
    promising = {name for names in covered.values() for name in names}
    yield from _exceptions(study, [name for name in standing if name not in promising])
    if covered:
        tuned = " It does not count what tuning learnt from the data." * bool(promising & cell.tuned.keys())
        yield _CONDITIONS + tuned
    audited_rows = 1 if study.split.unit == "row" else most  # of one candidate
    for row in rows.get("audits", ()):
        if row["metric"] == EPSILON:
            promises = [each.for_person(audited_rows) for each, names in covered.items() if row["method"] in names]
            yield from _contradiction(row["method"], row["value"], promises)


def _guarantees(store: Store, cell: CellPlan, name: str) -> list[_Guarantee]:
    study = cell.cell.study
    method = next((each for each in study.methods if each.label == name), None)
    if method and name in cell.tuned and (_private(study) or _has_noisy_steps(method)):
        method = method.with_settings(cell.tuned[name].chosen(store))
    steps = steps_of(method) if method else []
    found = []
    if (private := _private(study)) and (name in CONTROLS or (method and not _voids_training(study, steps))):
        assert not isinstance(study.model, ExternalModel)
        epochs = (method.epochs if isinstance(method, Retrain) else None) or study.model.epochs
        found.append(_Guarantee(private.promise(epochs), epochs))
    # A user's step may have put the forget rows where no noise reaches, such as in a frozen layer.
    for step in () if any(isinstance(each, Custom) for each in steps) else reversed(steps):
        if isinstance(step, NoisyFinetune):
            found.append(_Guarantee(step.promise()))
        if not step.retain_only:
            break
    return found


def _voids_training(study: Study, steps: Sequence[Method]) -> str | None:
    """Why what these steps make of a private model is not just a function of that model and of other people's rows."""
    if any(isinstance(step, Sisa) for step in steps):
        return "shards scale their inputs without noise, and train on a row in several slices"
    if not all(step.retain_only for step in steps):
        return "the forget rows may be read without noise"
    if study.split.requests > 1 and not all(isinstance(step, Retrain) for step in steps):
        return "in a sequence of requests, people are read without noise until their own turn"
    return None


def _of_training(study: Study, guarantee: _Guarantee, names: Sequence[str], most: int) -> str:
    private = _private(study)
    epochs = guarantee.trained
    assert private and epochs
    note = (
        f"DP-SGD bounds the effect of any one forgotten row on {listed(names)} by {_quoted(guarantee.promise)}, from "
        f"{private.steps(epochs):,} steps at a noise multiplier of {private.multiplier(epochs):g}."
    )
    if most == 1:
        return f"{note} Each forgotten person has one row, so that is their bound too."
    person = guarantee.for_person(most)
    if person.delta >= 1:
        return f"{note} For a person with {most:,} rows, the most that one has here, it promises nothing."
    return f"{note} For a person with {most:,} rows, the most that one has here, that becomes {_quoted(person)}."


def _of_noisy_steps(guarantee: _Guarantee, names: Sequence[str]) -> str:
    return (
        f"Noisy fine-tuning bounds the effect of the whole forget set, and so of any person in it, on {listed(names)} "
        f"by {_quoted(guarantee.promise)}. That compares with the same method on a model that never saw them, and not "
        "with Gold itself."
    )


def _exceptions(study: Study, names: Sequence[str]) -> Iterator[str]:
    """On the models without a promise, where a reader might expect one."""
    voided: dict[str, list[str]] = defaultdict(list)
    for method in study.methods:
        if method.label not in names:
            continue
        if _has_noisy_steps(method):
            yield f"{method.label} promises no ε: a step is your own, or reads the forget rows after the noise."
        elif _private(study) and (reason := _voids_training(study, steps_of(method))):
            voided[reason] += [each for each in (f"{method.label}_full", method.label) if each in names]
    for reason, labels in voided.items():
        yield f"DP-SGD promises nothing for {listed(labels)}: {reason}."


def _contradiction(method: str, bound: float, promises: Iterable[Promise]) -> Iterator[str]:
    """The audit's bound is for one person, so `promises` must be too."""
    if broken := [each for each in promises if each.delta < 1 and bound > each.epsilon]:
        promise = min(broken, key=lambda each: each.epsilon)
        yield (
            f"The audit finds that {method} has ε of at least {math.floor(bound * 100) / 100:.2f} for a person, above "
            f"the promised {_quoted(promise)}. A kept promise allows that in 5% of audits, or more often unless δ is "
            "far below one over the number of candidates, since the audit takes δ as 0. Repeat it with another seed: "
            "if it recurs, do not rely on the promise."
        )


def _most_rows(store: Store, cell: CellPlan) -> int:
    """Of any person who is forgotten, or a candidate for it. Under `unit: row`, only their chosen rows count."""

    def most(key: SplitKey) -> int:
        split = load_split.__wrapped__(store, key)  # its cache would keep the inputs
        names = split.encoded.identity[split.rows["candidates" if key == audited else "forget"]]
        return int(np.unique(names.astype(str), return_counts=True)[1].max(initial=1))

    audited = cell.audit.data.split if cell.audit else None
    return max(map(most, {*filter(None, [audited]), *(seed.data.split for seed in cell.seeds)}))


def _private(study: Study) -> Private | None:
    return None if isinstance(study.model, ExternalModel) else study.model.private


def _has_noisy_steps(method: Method) -> bool:
    return any(isinstance(step, NoisyFinetune) for step in steps_of(method))


def _quoted(promise: Promise) -> str:
    """A bound is rounded up."""
    unit = 10 ** (math.floor(math.log10(promise.delta)) - 1)
    delta = math.ceil(promise.delta / unit - 1e-9) * unit
    return f"ε = {math.ceil(promise.epsilon * 100 - 1e-9) / 100:,.2f} at δ = {delta:.2g}"
